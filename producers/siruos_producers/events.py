"""Rows as JSON messages. They are put together column by column, with no object per value."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from siruos.errors import SiruosError
from siruos_producers.source import Source

_VALUES = 1 << 19
"""Between this and twice this many values are encoded at a time."""


class Encoded(NamedTuple):
    """Consecutive rows."""

    ids: range
    events: list[bytes]
    labels: Sequence[bytes | None]
    """Each label as a message of its own, if that was asked for and the row has one."""


def encode(source: Source, labels_apart: bool) -> Iterator[Encoded]:
    """Columns of the null type, which are the ignored ones, are left out."""
    first = 0
    for batch in source:
        batch = batch.drop_columns([each.name for each in batch.schema if each.type == pa.null()])
        if batch.num_columns == 1:
            raise SiruosError("--ignore leaves no feature to send.")
        parts = max(1, len(batch) * batch.num_columns // _VALUES)
        size = math.ceil(len(batch) / parts)
        for start in range(0, len(batch), size):
            yield _encode(batch.slice(start, size), first + start, labels_apart)
        first += len(batch)


def _encode(batch: pa.RecordBatch, first: int, labels_apart: bool) -> Encoded:
    ids = range(first, first + len(batch))
    *features, label = map(_json, batch.columns)
    opening = [b'{"id":', _json(pa.array(np.arange(ids.start, ids.stop)))]
    body: list[bytes | pa.Array] = []
    for name, values in zip(batch.schema.names, features, strict=False):
        body += [(b"," if body else b',"features":{') + orjson.dumps(name) + b":", values]
    if not labels_apart:
        return Encoded(ids, _join(*opening, *body, b'},"label":', label, b"}"), [])
    known = pc.if_else(batch.columns[-1].is_valid(), label, None)
    return Encoded(ids, _join(*opening, *body, b"}}"), _join(*opening, b',"label":', known, b"}"))


def _join(*parts: bytes | pa.Array) -> list[bytes]:
    typed = (_scalar(part) if isinstance(part, bytes) else part for part in parts)
    return list(pc.binary_join_element_wise(*typed, b"").to_pylist())


@lru_cache(maxsize=8192)
def _scalar(text: bytes) -> pa.Scalar:
    return pa.scalar(text, pa.binary())


def _json(column: pa.Array) -> pa.Array:
    """Each value's JSON. NaN and the infinities become null."""
    if pa.types.is_floating(column.type):
        array = orjson.dumps(column.to_numpy(False), option=orjson.OPT_SERIALIZE_NUMPY)
        return pc.split_pattern(pa.array([array[1:-1]], pa.binary()), b",").values
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column.cast(pa.string()).fill_null("null").view(pa.binary())
    if pa.types.is_string(column.type):
        coded = column.dictionary_encode(null_encoding="encode")
        return _each(coded.dictionary).take(coded.indices)
    return _each(column)


def _each(column: pa.Array) -> pa.Array:
    return pa.array(map(orjson.dumps, column.to_pylist()), pa.binary(), size=len(column))
