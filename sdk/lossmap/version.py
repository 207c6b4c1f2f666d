"""The version, which both pyproject.toml files read."""

__version__ = "0.1.0"
