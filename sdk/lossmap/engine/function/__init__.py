"""A Python function as the model or the objective, which only `compute` takes."""
