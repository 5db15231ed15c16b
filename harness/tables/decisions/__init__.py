"""What harness decides about a table by itself, so that the score holds with no flags."""
