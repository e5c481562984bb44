"""Logarithms, exponentials and the normal distribution over float32 lanes, good to about 1e-6."""

import math

from siruos.engine.compiler import inline
from siruos.engine.lanes import Lanes, maximum, nearest_power, split_power, where

TINY = 1e-30
"""Stands in for 0 under a logarithm or a fraction bar."""
LN2 = math.log(2)


@inline
def times(product: tuple[Lanes, Lanes], factor: Lanes) -> tuple[Lanes, Lanes]:
    """Multiply a product that is kept as m and e, for m * 2**e, and so cannot overflow."""
    mantissa, power = split_power(product[0] * factor)
    return mantissa, product[1] + power


@inline
def log_of(product: tuple[Lanes, Lanes]) -> Lanes:
    """The natural logarithm of such a product."""
    mantissa, power = product
    rest = mantissa - 1.0
    square = rest * rest
    # A least-squares fit of log(1 + rest) / rest, in halves that the CPU can overlap.
    low = (0.99999938 - 0.50003716 * rest) + square * (0.3334149 - 0.24798779 * rest)
    high = (0.19730513 - 0.19684929 * rest) + square * 0.17447378
    return power * LN2 + rest * (low + square * square * high)


@inline
def log(value: Lanes) -> Lanes:
    """The natural logarithm of positive lanes."""
    return log_of(split_power(value))


@inline
def exp(value: Lanes) -> Lanes:
    """e to the power of lanes up to 80. Below -50 it is 0, which keeps products normal floats."""
    exponent = maximum(value, -50.0) * (1 / LN2)
    power, raised = nearest_power(exponent)
    rest = exponent - power
    series = 0.24022235 + rest * (0.0555033 + rest * (0.0096718683 + rest * 0.0013399619))
    return where(value > -50.0, raised * (1.0 + rest * (0.6931472 + rest * series)), 0.0)


@inline
def x_log_x(value: Lanes) -> Lanes:
    """The term that entropies are sums of. It is 0 for lanes of 0 or less."""
    return maximum(value, 0.0) * log(maximum(value, TINY))


@inline
def normal_cdf(z: Lanes) -> Lanes:
    """The share of a standard normal below `z` (Abramowitz and Stegun, 26.2.17)."""
    t = 1.0 / (1.0 + 0.2316419 * maximum(z, 0.0 - z))
    series = -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))
    tail = exp(-0.5 * z * z) * 0.39894228 * t * (0.31938153 + t * series)
    return where(z > 0.0, 1.0 - tail, tail)
