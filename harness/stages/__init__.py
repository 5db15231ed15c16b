"""The stages of a run, shared by the command line and Python."""
