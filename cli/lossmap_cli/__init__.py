"""The `lossmap` command."""
