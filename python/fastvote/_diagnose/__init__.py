"""Why an ensemble helps or does not.

A *diagnosis* is the tables that `diagnose` returns. *Diversity* is how differently two members behave.
"""
