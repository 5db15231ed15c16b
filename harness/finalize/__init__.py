"""Turns the ranking into fitted models and submissions."""
