"""Declared preprocessing, compiled to a ColumnTransformer."""
