"""The methods that evaluate a tile of a grid, and the planner that picks one."""
