"""Imputing, one-hot encoding and scaling, fitted on a fold's training rows alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from siruos.automl.arrays import Floats, Indexes, Matrix

ONE_HOT_CATEGORIES = 32
_SAMPLE_ROWS = 20_000
_BLOCK_ROWS = 4096
_LINEAR_RANGE = 3.0
_LARGEST = 1e100


@dataclass
class Encoding:
    """Turns numbers and category codes, with NaN for what is missing, into a `Matrix`."""

    numbers: Indexes
    """The numeric columns that vary."""
    medians: Floats
    centres: Floats
    scales: Floats
    gaps: Indexes
    """The columns that get a flag for "missing"."""
    hot_columns: Indexes
    hot_codes: Floats
    """With `hot_columns`, the categories that get a flag."""
    counted: Indexes
    """The columns with more categories than flags. Each also gives its category's frequency."""
    frequencies: Matrix
    """Counted columns by codes, on a log scale. The last entry is for missing and unseen."""

    @classmethod
    def fit(cls, values: Floats, categorical: NDArray[np.bool_]) -> "Encoding":
        numbers, statistics = [], []
        for column in np.flatnonzero(~categorical):
            present = values[np.isfinite(values[:, column]), column].clip(-_LARGEST, _LARGEST)
            if len(present) and present.min() < present.max():
                numbers.append(column)
                statistics.append(_describe(present))
        hot: list[tuple[np.intp, np.intp]] = []
        counted = {}
        for column in np.flatnonzero(categorical):
            counts = np.bincount(values[np.isfinite(values[:, column]), column].astype(np.intp))
            common = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts > 1)]
            hot += [(column, code) for code in common[:ONE_HOT_CATEGORIES]]
            if len(common) > ONE_HOT_CATEGORIES:
                # Leaving one row out makes a value seen once look like one never seen.
                counted[column] = 2 * np.log(counts.clip(1)) / np.log(counts.max())
        frequencies = np.zeros((len(counted), max(map(len, counted.values()), default=0) + 1))
        for row, logs in zip(frequencies, counted.values(), strict=True):
            row[: len(logs)] = logs
        medians, centres, scales = np.reshape(statistics, (-1, 3)).T
        hot_columns, hot_codes = np.array(hot, np.intp).reshape(-1, 2).T
        return cls(
            np.array(numbers, np.intp), medians, centres, scales,
            np.flatnonzero(~np.isfinite(values).all(axis=0)),
            hot_columns, hot_codes.astype(np.float64),
            np.array(list(counted), np.intp), frequencies.astype(np.float32),
        )  # fmt: skip

    @property
    def width(self) -> int:
        """The number of encoded columns. A table that says nothing gets one of zeros."""
        return max(1, sum(map(len, (self.numbers, self.gaps, self.hot_columns, self.counted))))

    def encode(self, values: Floats) -> Matrix:
        rows = np.zeros((len(values), self.width), np.float32)
        for start in range(0, len(values), _BLOCK_ROWS):
            block = self._encode_block(values[start : start + _BLOCK_ROWS])
            rows[start : start + len(block), : block.shape[1]] = block
        return rows

    def _encode_block(self, values: Floats) -> Matrix:
        numbers = values[:, self.numbers]
        numbers = np.where(np.isfinite(numbers), numbers.clip(-_LARGEST, _LARGEST), self.medians)
        scaled = ((numbers - self.centres) / (self.scales * _LINEAR_RANGE)).clip(-1e15, 1e15)
        unseen = self.frequencies.shape[1] - 1
        codes = np.fmin(values[:, self.counted], unseen).astype(np.intp)
        parts = [
            # Nearly linear in the bulk and logarithmic in the tails, so outliers keep their order.
            np.float32(_LINEAR_RANGE) * np.arcsinh(scaled.astype(np.float32)),
            np.float32(2) * ~np.isfinite(values[:, self.gaps]),
            np.float32(2) * (values[:, self.hot_columns] == self.hot_codes),
            self.frequencies[np.arange(len(self.counted)), codes],
        ]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _describe(present: Floats) -> tuple[float, float, float]:
    """A column's median, and a centre and scale that a few wild values cannot move."""
    sample = np.sort(present[:: 1 + len(present) // _SAMPLE_ROWS])
    trim = 1 + len(sample) // 200
    bulk = sample.clip(sample[trim], sample[-1 - trim]) if len(sample) > 2 * trim + 1 else sample
    low, high = present.min(), present.max()
    scale = bulk.std()
    if bulk[0] == bulk[-1] or np.all((sample == low) | (sample == high)):
        scale = (high - low) / 2  # By its deviation, a rare flag would dwarf every other column.
    return sample[len(sample) // 2], bulk.mean(), max(scale, 1 / _LARGEST)
