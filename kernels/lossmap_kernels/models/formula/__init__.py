"""Formulas, as sums of graphs over the rows on any back end."""
