"""The models of an ensemble, before and after fitting.

An *entry* is a member as the user listed it: a name and a *spec*, which is a class name, a class, an instance
or "drop". A *member* is a named estimator with its weight. A *wrapper*, such as a pipeline or a search,
passes X on to an estimator inside it. The *parts* of an estimator are itself and all the estimators in it.
"""
