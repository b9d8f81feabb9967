"""Shapley values on the columns of X.

A *mix* is a row that takes some columns from the row that is explained, and the rest from a background row.
"""
