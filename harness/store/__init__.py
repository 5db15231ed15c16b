"""A run's folder. Only the coordinator writes it."""
