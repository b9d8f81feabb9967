"""Running the graph on X.

A *predictor* holds an ensemble's members and settings, and keeps their graph current. A *batch* is some
rows of X with the host nodes' values for them. A *program* is the part of the graph that one call into the
extension runs. A member is *private* while nothing outside its ensemble holds it, and else *shared*.
"""
