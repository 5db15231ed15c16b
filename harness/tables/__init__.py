"""Reads tables, decides what their cells mean, and validates them."""
