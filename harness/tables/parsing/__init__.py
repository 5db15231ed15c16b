"""Turns cells into features, the same way in training and for new rows."""
