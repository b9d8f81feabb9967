"""The public estimators: their parameters, their fitting and their saved form.

A *voting* estimator has a given rule and weights. A *CV* estimator chooses them, and predicts with the
voting estimator that it chose.
"""
