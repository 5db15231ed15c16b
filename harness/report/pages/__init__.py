"""Whole pages, and the files that a run or a command writes."""
