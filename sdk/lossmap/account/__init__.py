"""A landscape in words, for `print`, the command, a notebook and the exported page."""
