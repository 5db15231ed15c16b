"""From a file or a DataFrame to cells."""
