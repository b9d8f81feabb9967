"""Choosing weights and rules from predictions on held-out rows.

A *fold* is the rows to fit on and the rows held out. A member's *answer* is its outputs and labels for some
rows. A *metric* is a scorer with its rows. A *candidate* is a rule with weights, to be scored.
"""
