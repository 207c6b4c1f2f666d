"""Landscapes of formulas and of linear and logistic models: from a request to its reply."""
