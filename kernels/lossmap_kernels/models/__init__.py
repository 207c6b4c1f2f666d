"""Each kind of model as an `Objective`, with whatever is faster for that kind."""
