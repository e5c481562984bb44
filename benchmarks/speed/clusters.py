"""Streams of any width and number of classes, which no tuning has used."""

import atexit
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

_FOLDER = tempfile.TemporaryDirectory()
atexit.register(_FOLDER.cleanup)


@cache
def clusters(*, fields: int, classes: int, rows: int) -> str:
    """A CSV file of Gaussian clusters. The commonest class is 20 times the rarest."""
    rng = np.random.default_rng(0)
    shares = 20.0 ** -np.linspace(0, 1, classes)
    labels = rng.choice(classes, rows, p=shares / shares.sum())
    centres = rng.normal(scale=3 / np.sqrt(fields), size=(fields, classes))
    values = (centres[:, labels] + rng.normal(size=(fields, rows))).round(4)
    columns = {f"f{index}": column for index, column in enumerate(values)}
    path = Path(_FOLDER.name, f"{fields}-{classes}-{rows}.csv")
    pyarrow.csv.write_csv(pa.table(columns | {"label": labels}), path)
    return str(path)
