"""From a command to checked inputs: the request, the tables, the folds and the families. It fits nothing."""
