"""Formulas, and the linear and logistic models that are written out as formulas."""
