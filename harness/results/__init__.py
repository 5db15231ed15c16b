"""What is done with a stored run: report, predict, explain, export and diff."""
