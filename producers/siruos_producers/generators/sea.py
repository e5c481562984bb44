"""SEA concepts (Street and Kim, 2001)."""

import numpy as np

from siruos_producers.generators.concept import Columns, Family, Mask

THRESHOLDS = (8.0, 9.0, 7.0, 9.5)


def _draw(rng: np.random.Generator, function: int, size: int) -> tuple[Columns, Mask]:
    first, second, third = rng.uniform(0, 10, (3, size)).round(5)
    return {"x1": first, "x2": second, "x3": third}, first + second > THRESHOLDS[function - 1]


SEA = Family(_draw, functions=len(THRESHOLDS), noise=0.1)
