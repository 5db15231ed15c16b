"""Reads a table in three steps: `files` gives cells, `typed` gives columns, `dataset` gives features."""
