"""Readings from the sensors ("motes") of the Intel Berkeley Research lab."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from siruos.errors import SiruosError
from siruos_producers.datasets.download import Download, fetch
from siruos_producers.files import named_errors
from siruos_producers.files.lines import TextFile
from siruos_producers.source import BATCH_ROWS, Source

INTEL_LAB = Download(
    "intel-lab.txt.gz",
    "https://db.csail.mit.edu/labdata/data.txt.gz",
    "d99288c8f406ca6604d359ceaa0d8adfffa79e7095061a1e27dc4399f48c7225",
)
MOTES = 58
_FEATURES = ("epoch", "temperature", "humidity", "light", "voltage")
_NUMBERS = ("epoch", "mote", "temperature", "humidity", "light", "voltage")
"""What follows the date and the time on each line."""
_READING = np.dtype([("time", np.int64), *((name, np.float64) for name in _NUMBERS)])


def intel_lab(
    motes: int | None = None, order: Literal["time", "file"] = "time", download: bool = True
) -> Source:
    """The label is the mote or, with `motes`, 1 for the motes up to that one and 0 for the rest."""
    if motes is not None and not 1 <= motes < MOTES:
        raise SiruosError(f"motes={motes} must be from 1 to {MOTES - 1}.")
    path = fetch(INTEL_LAB, download)

    def read() -> Iterator[pa.RecordBatch]:
        for readings in _by_time(_readings(path)) if order == "time" else _readings(path):
            label = readings["mote"] if motes is None else readings["mote"] <= motes
            columns = {name: pa.array(readings[name], from_pandas=True) for name in _FEATURES}
            yield pa.record_batch(columns | {"mote": label.astype(np.int64)})

    return named_errors(path, Source(read, "mote"))


def _readings(path: Path) -> Iterator[NDArray[np.void]]:
    for _, chunk in TextFile(lambda: pa.input_stream(path, "gzip")).chunks():
        # Each single space ends a value, so a missing one is empty. Short lines are padded.
        lines = pa.array(chunk.replace("\n", " " * 7 + "\n").splitlines())
        cells = pc.split_pattern(lines, " ")
        cells = cells.filter(pc.not_equal(pc.list_element(cells, 3), ""))
        date, time, *numbers = (pc.list_element(cells, index) for index in range(8))
        readings = np.empty(len(cells), _READING)
        stamps = pc.binary_join_element_wise(date, time, " ").cast(pa.timestamp("ns"))
        readings["time"] = stamps.cast(pa.int64())
        for name, texts in zip(_NUMBERS, numbers, strict=True):
            readings[name] = pc.if_else(pc.equal(texts, ""), "nan", texts).cast(pa.float64())
        yield readings[(readings["mote"] >= 1) & (readings["mote"] <= MOTES)]


def _by_time(chunks: Iterator[NDArray[np.void]]) -> Iterator[NDArray[np.void]]:
    """The file is grouped by mote, which is the label. Only the sort order is kept in memory."""
    with tempfile.TemporaryFile() as spool:
        spool.writelines(chunk.tobytes() for chunk in chunks)
        if not spool.tell():
            return
        spool.flush()
        readings = np.memmap(spool, _READING, mode="r")
        order = np.argsort(readings["time"], kind="stable")
        for start in range(0, len(order), BATCH_ROWS):
            yield np.asarray(readings[order[start : start + BATCH_ROWS]])
