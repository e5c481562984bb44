"""Ranks of learners over streams, with the Friedman and Nemenyi tests (Demšar, 2006)."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import stats

ALPHA = 0.05


@dataclass(frozen=True)
class Ranking:
    """Rank 1 is the best. The tests need two streams and two learners, and are None without."""

    mean_ranks: list[float]
    chi_square: float | None = None
    p_value: float | None = None
    critical_distance: float | None = None
    """Two learners differ at ALPHA if their mean ranks are further apart than this."""

    @property
    def significant(self) -> bool:
        """Whether the Friedman test finds a difference. Only then does Nemenyi's apply."""
        return self.p_value is not None and self.p_value < ALPHA

    def cliques(self) -> list[tuple[float, float]]:
        """The first and last rank of each largest group that the tests cannot tell apart."""
        ranks = sorted(self.mean_ranks)
        reach = self.critical_distance if self.significant and self.critical_distance else math.inf
        groups: list[tuple[float, float]] = []
        for index, first in enumerate(ranks):
            near = [rank for rank in ranks[index + 1 :] if rank - first <= reach]
            if near and (not groups or near[-1] > groups[-1][1]):
                groups.append((first, near[-1]))
        return groups


def rank(costs: NDArray[np.float64]) -> Ranking:
    """Rank a table of streams by learners in which less is better, and NaN is the worst."""
    streams, learners = costs.shape
    ranks = stats.rankdata(np.where(np.isnan(costs), np.inf, costs), axis=1)
    means = ranks.mean(axis=0)
    if streams < 2 or learners < 2:
        return Ranking(means.tolist())
    # This form allows for ties and, unlike SciPy's function, for two learners.
    middle = (learners + 1) / 2
    between = streams**2 * np.sum((means - middle) ** 2)
    within = np.sum((ranks - middle) ** 2) / (learners - 1)
    chi_square = float(between / within) if within else 0.0
    distance = _studentized(learners) * math.sqrt(learners * (learners + 1) / (12 * streams))
    p_value = float(stats.chi2.sf(chi_square, learners - 1))
    return Ranking(means.tolist(), chi_square, p_value, distance)


@cache
def _studentized(learners: int) -> float:
    return float(stats.studentized_range.ppf(1 - ALPHA, learners, np.inf))
