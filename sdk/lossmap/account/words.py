"""Counts and probabilities as people write them."""

from math import ceil, log10


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def percent(probability: float) -> str:
    """With the digits that tell 2σ, which is 95.45%, from 95%, and 5σ from certainty."""
    decimals = max(2, 1 + ceil(-log10(100 * min(probability, 1 - probability))))
    return f"{100 * probability:.{decimals}f}".rstrip("0").rstrip(".") + "%"
