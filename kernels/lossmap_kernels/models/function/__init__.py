"""A Python function as the model."""
