"""The files of predictions that a competition takes."""
