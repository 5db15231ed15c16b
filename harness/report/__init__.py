"""Summarises a stored run, then renders it."""
