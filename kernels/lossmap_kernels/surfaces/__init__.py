"""The sweeps that any objective gets, and the planner that picks the one with the least work."""
