"""Networks, on a line or a plane through their weights."""
