"""From cells to columns of numbers, dates and categories."""
