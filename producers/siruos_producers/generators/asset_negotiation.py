"""Offers that a negotiating agent is interested in (class 0) or not (class 1)."""

import math

import numpy as np

from siruos_producers.generators.concept import Columns, Family, Mask

_SCALE = ["very_low", "low", "normal", "high", "very_high"]
CATEGORIES = {
    "color": ["black", "blue", "cyan", "brown", "red", "green", "yellow", "magenta"],
    "price": [*_SCALE, "quite_high", "enormous", "not_for_sale"],
    "payment": [f"net_{days}" for days in range(0, 241, 30)],
    "amount": [*_SCALE, "quite_high", "enormous", "not_ensured"],
    "delay": _SCALE,
}

# Each rule lists the kinds of offer that are of interest.
RULES = (
    [
        {"price": "normal", "amount": "high"},
        {"color": "brown", "price": "very_low", "delay": "high"},
    ],
    [{"price": "high", "amount": "very_high", "delay": "high"}],
    [
        {"price": "very_low", "payment": "net_0", "amount": "high"},
        {"color": "red", "price": "low", "payment": "net_30"},
    ],
    [
        {"color": "black", "payment": "net_90", "delay": "very_low"},
        {"color": "magenta", "price": "high", "delay": "very_low"},
    ],
    [
        {"color": "cyan", "amount": "low", "delay": "normal"},
        {"color": "blue", "payment": "net_60", "amount": "low", "delay": "normal"},
    ],
)


def _draw(rng: np.random.Generator, function: int, size: int) -> tuple[Columns, Mask]:
    kinds = [
        {name: CATEGORIES[name].index(value) for name, value in kind.items()}
        for kind in RULES[function - 1]
    ]
    row: Columns = {name: rng.integers(len(names), size=size) for name, names in CATEGORIES.items()}

    # Few random offers are of interest, so make it half, keeping the odds between the kinds.
    odds = np.array([1 / math.prod(len(CATEGORIES[name]) for name in kind) for kind in kinds])
    matches = [np.all([row[name] == kind[name] for name in kind], axis=0) for kind in kinds]
    natural = np.any(matches, axis=0)
    forced = ~natural & (rng.random(size) < (0.5 - odds.sum()) / (1 - odds.sum()))
    chosen = rng.choice(len(kinds), size, p=odds / odds.sum())
    for index, kind in enumerate(kinds):
        for name, code in kind.items():
            row[name][forced & (chosen == index)] = code
    return row, ~(natural | forced)


ASSET_NEGOTIATION = Family(_draw, functions=len(RULES), noise=0.05, categories=CATEGORIES)
