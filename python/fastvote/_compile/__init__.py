"""Fitted members as a graph that the extension can run.

A *node* is one operation on the values of other nodes. A *native* node is plain data for an op in Rust; a
*host* node calls an estimator's own code. An *importer* adds the nodes for one class of estimator. A
*native model* is a model's import, checked against the model, which can stand in for its host nodes. A
*table* is X, or a step's output, in the form that native nodes read.
"""
