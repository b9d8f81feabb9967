"""The importers of models and wrappers, one file a family. The registry names the one for each class.

An importer is a function `(estimator, builder, x) -> Prediction`; that of a classifier of several labels
gives a list. It raises NotNative for every option, attribute and key that it has not been verified with.
"""
