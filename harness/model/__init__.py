"""The fitted model that users keep. It imports nothing of the search, the store or the report."""
