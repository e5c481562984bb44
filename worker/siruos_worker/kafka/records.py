"""Kafka messages by column, with where each came from."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from operator import itemgetter
from typing import Any, Self

import numpy as np
from confluent_kafka import Message

from siruos.errors import RefusalError
from siruos.options import MAX_NAME_LENGTH
from siruos_schemas.topics import TIME_FIELD_HEADER
from siruos_worker.kafka.bundles import COPY, LABEL_TOPIC, SHARED, unpack

MAX_MESSAGE_BYTES = 900_000
"""Leaves room under Kafka's default of 1 MiB for what the worker adds to a message."""
MAX_KEY_BYTES = 16_384
EXCERPT_BYTES = 16_384
REASON_CHARACTERS = 1000


@dataclass(slots=True)
class Records:
    """Messages by column. Partitions, offsets and timestamps are those in the user's topics."""

    values: list[Any]
    keys: list[Any]
    partitions: list[Any]
    offsets: list[Any]
    timestamps: list[int]
    from_label_topic: list[bool] | None = None
    refusals: dict[int, RefusalError] = field(default_factory=dict)
    """Why the message at an index cannot be used."""
    skipped: set[int] = field(default_factory=set)
    """The messages that are neither events nor errors, such as deletes in a change log."""
    shared: list[bool] | None = None
    """Which messages are rows from the application's other models."""
    copies: set[int] = field(default_factory=set)
    """The messages that another model counts, and makes the dead letter of."""

    @classmethod
    def direct(cls, messages: list[Any]) -> Self:
        """From messages of the user's own topics."""
        return cls(
            list(map(Message.value, messages)),
            list(map(Message.key, messages)),
            list(map(Message.partition, messages)),
            list(map(Message.offset, messages)),
            timestamps_of(messages),
        )

    @classmethod
    def merged(cls, messages: list[Any]) -> Self:
        """From messages of the merged topic."""
        table, keys, values, refusals = unpack(messages)
        flags = table["flags"]
        return cls(
            values,
            keys,
            table["partition"].tolist(),
            table["offset"].tolist(),
            table["timestamp"].tolist(),
            (flags & LABEL_TOPIC > 0).tolist(),
            dict(refusals),
            shared=(flags & SHARED > 0).tolist() if (flags & SHARED).any() else None,
            copies=set(np.flatnonzero(flags & COPY).tolist()),
        )

    def drop_copied_refusals(self) -> None:
        for index in self.copies & self.refusals.keys():
            del self.refusals[index]

    def usable(self) -> list[int] | range:
        """The indices of the messages that the decoder gave objects for."""
        indices, unused = range(len(self.values)), self.refusals.keys() | self.skipped
        return [index for index in indices if index not in unused] if unused else indices

    def key_texts(self) -> list[str | None]:
        return [(key and key.decode(errors="backslashreplace")) or None for key in self.keys]


def slices(messages: list[Any], size: int) -> Iterator[list[Any]]:
    """Consecutive parts whose values have at most `size` bytes, or that are one message."""
    if sum(map(len, messages)) <= size:
        yield from filter(None, [messages])
        return
    start, ends = 0, [0, *accumulate(map(len, messages))]
    while start < len(messages):
        stop = max(bisect_right(ends, ends[start] + size) - 1, start + 1)
        yield messages[start:stop]
        start = stop


def timestamps_of(messages: list[Any]) -> list[int]:
    return list(map(itemgetter(1), map(Message.timestamp, messages)))


def first_event(messages: list[Any], merged: bool) -> int | None:
    """The index of the first message that is, or holds, one of the event topic for this model."""
    for index, message in enumerate(messages):
        if not merged or not (unpack([message]).origins["flags"] & (LABEL_TOPIC | COPY)).all():
            return index
    return None


def time_field_header(message: Any) -> bytes | None:
    """The field that `siruos replay` says holds the time. Empty if its source has none."""
    found = [value or b"" for name, value in message.headers() or () if name == TIME_FIELD_HEADER]
    return found[0][:MAX_NAME_LENGTH] if found else None
