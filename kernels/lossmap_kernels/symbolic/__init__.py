"""Formulas as expression graphs: operators, parsing, derivatives and losses."""
