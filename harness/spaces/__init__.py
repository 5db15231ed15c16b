"""Model families, each declared by one search-space file."""
