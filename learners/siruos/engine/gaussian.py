"""Eight weighted Gaussians side by side: the numeric half of Naive Bayes.

The lanes are eight fields in a tree's leaf, and eight models in a bank.
"""

import numpy as np

from siruos.engine.compiler import Record, inline
from siruos.engine.lanes import LANES, Lanes, double, load, maximum, minimum, single, store, where

# Three cache lines, of which scoring reads two. The mean alone needs double precision.
GAUSSIANS = np.dtype(
    [("mean", "f8", LANES)]
    + [(name, "f4", LANES) for name in ("weight", "variance", "low", "high")]
)

MAX_WEIGHT = 2.0**22
"""Weights are halved beyond this, well before float32 stops counting at 2**24."""


@inline
def observe(gaussians: Record, value: Lanes, weight: Lanes) -> None:
    """Add finite float64 values with float32 weights. A lane of weight 0 stays as it is."""
    before = load(gaussians.weight, 0)
    after = before + weight
    share = where(weight > 0.0, weight / after, 0.0)
    mean = load(gaussians.mean, 0)
    gap = value - mean
    # Welford's update of the sample variance, ordered so that no product overflows.
    inverse = 1.0 / maximum(after - 1.0, 1.0)
    kept = where(weight > 0.0, maximum(before - 1.0, 1.0) * inverse, 1.0)
    added = single(gap) * (single(gap) * (before * share * inverse))
    store(gaussians.variance, 0, load(gaussians.variance, 0) * kept + added)
    store(gaussians.mean, 0, mean + gap * double(share))
    store(gaussians.weight, 0, after)


@inline
def widen_range(gaussians: Record, value: Lanes) -> None:
    """Track the least and greatest of float32 values, but for NaN. Call it before `observe`."""
    begun, first = has_weight(gaussians), where(value == value, value, 0.0)
    store(gaussians.low, 0, minimum(value, where(begun, load(gaussians.low, 0), first)))
    store(gaussians.high, 0, maximum(value, where(begun, load(gaussians.high, 0), first)))


@inline
def deviation(gaussians: Record, value: Lanes, floor: Lanes) -> tuple[Lanes, Lanes]:
    """The squared z-score and the variance. Minus twice the log density is z² + log(variance)."""
    variance = maximum(load(gaussians.variance, 0), floor)
    gap = single(value - load(gaussians.mean, 0))
    return minimum(gap * gap / variance, 1e30), variance


@inline
def has_weight(gaussians: Record) -> Lanes:
    """A mask of the lanes that have seen a value."""
    return load(gaussians.weight, 0) > 0.0


@inline
def halve(gaussians: Record) -> None:
    """Halve the weights and keep the shapes."""
    store(gaussians.weight, 0, load(gaussians.weight, 0) * 0.5)
