"""From typed columns to a checked dataset: the target, the roles and the features."""
