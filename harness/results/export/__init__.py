"""Writes a fitted model as an MLflow model folder, which needs neither harness nor the run."""
