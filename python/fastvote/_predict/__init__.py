"""Running the graph on X.

A *predictor* holds an ensemble's members and settings, and keeps their graph current. A *batch* is some
rows of X with what own code has computed for them. A *route* says which models run natively on one kind of
input, and is *linked* into one `Model` in the extension. A member is *private* while nothing outside its
ensemble holds it, and else *shared*.
"""
