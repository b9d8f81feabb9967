"""From a fitted estimator to the bytes of a compiled file."""
