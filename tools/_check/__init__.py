"""Runs a model before and after a pipeline, and compares what it does."""
