"""Chains of dense layers, as batched matrix products on NumPy or CuPy."""
