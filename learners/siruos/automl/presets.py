"""The models that a table search may try, and the two ways to search among them."""

from collections.abc import Callable
from typing import NamedTuple

from siruos.automl import ensembles, libraries
from siruos.automl.arrays import Settings
from siruos.automl.members import Member
from siruos.automl.search import Candidate, Range, Space

_SMALL_CELLS = 150_000
_LARGE_CELLS = 5_000_000

# A class's cost is the largest class's size over its own, to the power `cost_power`.
_COST = {"cost_power": Range(0.0, 1.0)}
_BOOSTER = _COST | {
    "trees": Range(20, 150, log=True),
    "rate": Range(0.03, 1.0, log=True),
    "depth": Range(1, 6),
    "column_power": Range(0.5, 1.0),
}
_BALANCED = {"ratio": Range(1.0, 10.0, log=True), "leaf_rows": Range(1, 10, log=True)}
_KERNEL = _COST | {
    "c": Range(0.1, 50.0, log=True),
    "gamma": Range(0.1, 5.0, log=True),
    "focus": Range(0.0, 1.0),
}


class Family(NamedTuple):
    fit: Callable[[ensembles.Training, Settings, int], Member]
    space: Space


FAMILIES = {
    "ada-u-boost": Family(ensembles.ada_u_boost, _BOOSTER),
    "ada-cost": Family(ensembles.ada_cost, _BOOSTER),
    "asym-boost": Family(ensembles.asym_boost, _BOOSTER),
    "balanced-forest": Family(
        ensembles.balanced_forest,
        _BALANCED | {"trees": Range(50, 200, log=True), "column_power": Range(0.3, 0.8)},
    ),
    "balanced-bagging": Family(
        ensembles.balanced_bagging,
        _BALANCED | {"trees": Range(20, 100, log=True), "column_share": Range(0.2, 1.0)},
    ),
    "extra-trees": Family(
        ensembles.extra_trees,
        _COST | {"trees": [80], "column_power": Range(0.4, 0.8), "leaf_rows": Range(1, 10, True)},
    ),
    "lightgbm": Family(
        libraries.gradient_boosting,
        _COST
        | {
            "trees": Range(80, 250, log=True),
            "rate": Range(0.02, 0.2, log=True),
            "leaves": Range(3, 40, log=True),
            "leaf_rows": Range(3, 40, log=True),
            "column_share": Range(0.2, 1.0),
            "l2": Range(0.1, 30.0, log=True),
        },
    ),
    "logistic": Family(
        libraries.logistic, _COST | {"c": Range(0.001, 100.0, log=True), "focus": Range(0.0, 1.0)}
    ),
    "svm": Family(libraries.support_vectors, _KERNEL),
    "kernel-logistic": Family(
        libraries.kernel_logistic, {**_KERNEL, "kernel": ["gaussian", "laplace"]}
    ),
}


class Preset(NamedTuple):
    models: tuple[str, ...]
    portfolio: tuple[Candidate, ...]
    trials: tuple[int, int, int]
    """For a small, a medium and a large table."""
    folds: int
    stacks: bool
    """Whether to thin large tables, drop poor trials, stack the best and set a threshold."""

    def trials_for(self, cells: int) -> int:
        return self.trials[(cells > _SMALL_CELLS) + (cells > _LARGE_CELLS)]


def _start(model: str, **settings: float | str) -> Candidate:
    return Candidate(model, settings)


# The order matters under a short time budget: each adds the most to those before it.
_PORTFOLIO = (
    _start("lightgbm", trees=150, rate=0.07, leaves=20, leaf_rows=10,
           column_share=0.5, l2=1.0, cost_power=0.5),
    _start("logistic", c=0.02, focus=0.5, cost_power=0.5),
    _start("svm", c=3.0, gamma=1.0, focus=0.5, cost_power=0.5),
    _start("balanced-forest", trees=150, column_power=0.6, leaf_rows=1, ratio=2.0),
    _start("extra-trees", trees=80, column_power=0.6, leaf_rows=1, cost_power=0.5),
    _start("lightgbm", trees=120, rate=0.06, leaves=4, leaf_rows=10,
           column_share=0.4, l2=5.0, cost_power=0.5),
    _start("logistic", c=1.0, focus=0.0, cost_power=0.5),
    _start("svm", c=5.0, gamma=1.0, focus=0.0, cost_power=0.5),
    _start("kernel-logistic", kernel="laplace", c=5.0, gamma=1.0, focus=0.3, cost_power=0.5),
    _start("kernel-logistic", kernel="gaussian", c=3.0, gamma=0.5, focus=0.3, cost_power=0.5),
    _start("svm", c=0.3, gamma=0.3, focus=0.25, cost_power=1.0),
)  # fmt: skip

PRESETS = {
    "default": Preset(
        models=("lightgbm", "logistic", "svm", "kernel-logistic", "balanced-forest", "extra-trees"),
        portfolio=_PORTFOLIO,
        trials=(36, 24, 12),
        folds=5,
        stacks=True,
    ),
    "paper": Preset(
        models=("ada-u-boost", "ada-cost", "asym-boost", "balanced-forest", "balanced-bagging"),
        portfolio=(),
        trials=(70, 70, 35),
        folds=8,
        stacks=False,
    ),
}
