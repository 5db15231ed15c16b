"""What a run is asked: what is predicted, how that is scored, and what each row counts for."""
