"""Turns stored runs and pickles into today's, as they are opened."""
