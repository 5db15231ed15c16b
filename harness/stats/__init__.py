"""Estimates, intervals and ties, from stored predictions alone."""
