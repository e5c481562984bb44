"""Names for the arrays that the search passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]
"""Encoded rows: finite, scaled and C-contiguous."""
Indexes = NDArray[np.intp]
Settings = dict[str, Any]
