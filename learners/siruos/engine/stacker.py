"""Softmax regression on the members' log scores, learned by the online Newton step.

Each input has one weight, which all classes share. Members are near copies of each other, so plain
gradient steps would crawl; a full covariance of the weights (Hazan et al., 2007) sorts them out
within a few hundred rows. Errors add a little noise to it, as in a Kalman filter, so that the
weights never stop moving.
"""

import math
from typing import NamedTuple

import numpy as np

from siruos.engine.arrays import zeros
from siruos.engine.compiler import Array, inline
from siruos.engine.lanes import LANES, double, load, store, total

_PRIOR_VARIANCE = 0.01
_NOISE = 5e-7
_BIAS_RATE, _BIAS_DECAY, _BIAS_DAMPING = 0.3, 0.9999, 5.0
_LEAST_LOGIT = -30.0


class Stacker(NamedTuple):
    weights: Array
    covariance: Array
    biases: Array
    curvatures: Array
    """Per class, the recent sum of p(1 - p), which scales its bias's steps."""
    gradient: Array
    step: Array


def make_stacker(weights: Array, classes: int) -> Stacker:
    """A stacker that starts from these weights, whose number is a multiple of LANES."""
    size = len(weights)
    stacker = Stacker(
        weights=zeros("f8", size),
        covariance=zeros("f8", size, size),
        biases=zeros("f8", classes),
        curvatures=zeros("f8", classes),
        gradient=zeros("f8", size),
        step=zeros("f8", size),
    )
    stacker.weights[:] = weights
    np.fill_diagonal(stacker.covariance, _PRIOR_VARIANCE)
    return stacker


@inline
def stack(stacker: Stacker, inputs: Array, seen: Array, probabilities: Array) -> None:
    """The probability of each class that has been seen, from inputs per class and member."""
    highest = -np.inf
    for label in range(len(seen)):
        logit = double(0)
        for first in range(0, len(stacker.weights), LANES):
            logit += load(stacker.weights, first) * double(load(inputs, (label, first)))
        probabilities[label] = total(logit) + stacker.biases[label] if seen[label] else -np.inf
        highest = max(highest, probabilities[label])
    mass = 0.0
    for label in range(len(seen)):
        gap = max(probabilities[label] - highest, _LEAST_LOGIT)
        probabilities[label] = math.exp(gap) if seen[label] else 0.0
        mass += probabilities[label]
    for label in range(len(seen)):
        probabilities[label] = probabilities[label] / mass if mass else 0.0


@inline
def learn_stack(
    stacker: Stacker, inputs: Array, probabilities: Array, label: int, weight: float
) -> None:
    """One step down the log loss of what `stack` gave for these inputs."""
    size, covariance = len(stacker.weights), stacker.covariance
    for other, chance in enumerate(probabilities):
        curvature = _BIAS_DECAY * stacker.curvatures[other] + weight * chance * (1 - chance)
        error = weight * ((other == label) - chance)
        stacker.biases[other] += _BIAS_RATE * error / (curvature + _BIAS_DAMPING + weight)
        stacker.curvatures[other] = curvature
    for first in range(0, size, LANES):
        gradient = double(load(inputs, (label, first)))
        for other, chance in enumerate(probabilities):
            gradient -= chance * double(load(inputs, (other, first)))
        store(stacker.gradient, first, gradient)
    reach = double(0)
    for index in range(size):
        step = double(0)
        for first in range(0, size, LANES):
            step += load(covariance, (index, first)) * load(stacker.gradient, first)
        stacker.step[index] = total(step)
    for first in range(0, size, LANES):
        reach += load(stacker.step, first) * load(stacker.gradient, first)
    # The Sherman-Morrison formula adds the gradient's outer product to the inverse covariance.
    scale = weight / (1 + weight * total(reach))
    for index in range(size):
        move = scale * stacker.step[index]
        stacker.weights[index] += move
        for first in range(0, size, LANES):
            shrunk = load(covariance, (index, first)) - move * load(stacker.step, first)
            store(covariance, (index, first), shrunk)
    noise = _NOISE * (1 - probabilities[label])
    for index in range(size):
        covariance[index, index] += noise * (covariance[index, index] < _PRIOR_VARIANCE)
