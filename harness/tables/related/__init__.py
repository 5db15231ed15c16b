"""Turns related tables into columns of the main one. A row sees only what was recorded before its time."""
