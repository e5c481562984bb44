"""What a generator has to define."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Family:
    """Concepts that share their fields, and are numbered from 1."""

    draw: Callable[[np.random.Generator, int, int], tuple[Columns, Mask]]
    """Given a concept's number and a size: random rows, and which of them are of class 1."""
    functions: int
    noise: float = 0.0
    """The share of labels that are flipped, unless the user sets another."""
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of each categorical field's values. `draw` gives indexes into these."""
