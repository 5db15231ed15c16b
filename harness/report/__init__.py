"""Renders what the stages decided. It ranks, fits and scores no model."""
