"""Two studies of method: reproducing the published Titanic table, and auditing leaks across folds."""
