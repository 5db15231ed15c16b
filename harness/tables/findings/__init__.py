"""Warnings about a table that could save a user from a wrong conclusion."""
