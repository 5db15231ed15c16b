"""From checked inputs to a stored run: the search, the final models and their diagnosis."""
