"""Reads a table: `files` gives cells, `typed` columns, `parsing` features, and `dataset` a training table."""
