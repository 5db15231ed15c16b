"""Decides what to try next, and keeps the workers busy."""
