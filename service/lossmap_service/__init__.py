"""The lossmap HTTP service."""
