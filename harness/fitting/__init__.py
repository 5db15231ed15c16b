"""What a worker does: one trial, or one final fit."""
