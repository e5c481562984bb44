"""The messages of the merged topic. Each is a bundle of the user's messages and their origins.

Kafka's clients take longer to write and read a message than the merge takes for all else, and with
several models each label would be written for every one.
"""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from siruos.errors import Cause, RefusalError

LABEL_TOPIC, COPY, SHARED = 1, 2, 4
"""The flags. A copy is for one of several models, of which another answers for the message."""
ORIGIN = np.dtype([("flags", "u1"), ("partition", ">i4"), ("offset", ">i8"), ("timestamp", ">i8")])

_MOST, _MOST_BYTES = 64, 256 << 10
_KEYS = [b"\xffsiruos.bundle.2/%d" % size for size in range(_MOST + 1)]
_SIZES: dict[bytes | None, int] = {key: size for size, key in enumerate(_KEYS) if size}
_FIRST_HEADER = "siruos.origin.1"
"""Version 1 is a single message, with its origin and then any refusal in this header."""
_REASON_CHARACTERS = 1000

_Column = list[bytes | None]
_Stored = tuple[bytes, _Column, _Column, dict[int, bytes]]
"""The fields of `Contents`. A refusal is the name of its cause, then a line with the reason."""
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Stored).decode


class Contents(NamedTuple):
    origins: NDArray[Any]
    keys: _Column
    values: _Column
    refusals: Mapping[int, RefusalError]
    """Why the merge could not read the message at an index."""


def origins_of(size: int, *columns: Any) -> NDArray[Any]:
    """From the fields of ORIGIN. Each may be one value for all."""
    origins = np.empty(size, ORIGIN)
    for name, column in zip(ORIGIN.names or (), columns, strict=True):
        origins[name] = column
    return origins


def pack(contents: Contents, largest: int) -> Iterator[tuple[bytes, bytes]]:
    """The key and value of each bundle. No message has more than `largest` bytes."""
    origins, keys, values, refusals = contents
    step = min(max(_MOST_BYTES // max(largest, 1), 1), _MOST)
    reasons: dict[int, dict[int, bytes]] = {}
    for index, refusal in refusals.items():
        text = str(refusal)[:_REASON_CHARACTERS].replace("\n", " ")
        reason = f"{refusal.cause.name}\n{text}".encode(errors="replace")
        reasons.setdefault(index // step, {})[index % step] = reason
    table, width = origins.tobytes(), step * ORIGIN.itemsize
    for number, start in enumerate(range(0, len(keys), step)):
        own, part = table[number * width : (number + 1) * width], keys[start : start + step]
        stored = own, part, values[start : start + step], reasons.get(number, {})
        yield _KEYS[len(part)], _encode(stored)


def unpack(messages: list[Any]) -> Contents:
    """All that these messages of the merged topic hold."""
    bundles, refusals, start = list(map(_open, messages)), {}, 0
    for _, keys, _, reasons in bundles:
        for index, reason in reasons.items():
            name, _, text = reason.decode(errors="replace").rpartition("\n")
            refusals[start + index] = RefusalError(text, Cause.__members__.get(name, Cause.FORMAT))
        start += len(keys)
    origins = np.frombuffer(b"".join(bundle[0] for bundle in bundles), ORIGIN)
    keys = list(chain.from_iterable(bundle[1] for bundle in bundles))
    values = list(chain.from_iterable(bundle[2] for bundle in bundles))
    return Contents(origins, keys, values, refusals)


def count_bundled(messages: list[Any]) -> int:
    """How many messages `unpack` would give."""
    return sum(_SIZES.get(key, 1) for key in map(Message.key, messages))


def singles(bundle: Any) -> list[Any]:
    """A bundle for each message of this one, all at its offset."""
    place = {"topic": bundle.topic(), "partition": bundle.partition(), "offset": bundle.offset()}
    return [
        Message(key=key, value=value, headers=bundle.headers(), **place)
        for key, value in pack(unpack([bundle]), _MOST_BYTES)
    ]


def _open(message: Any) -> _Stored:
    key, value = message.key(), message.value()
    if size := _SIZES.get(key):
        try:
            table, keys, values, reasons = stored = _decode(value or b"")
        except msgspec.DecodeError:
            pass
        else:
            whole = len(table) / ORIGIN.itemsize == len(keys) == len(values) == size
            if whole and all(0 <= index < size for index in reasons):
                return stored
    header = dict(message.headers() or ()).get(_FIRST_HEADER) or b""
    origin, reason = header[: ORIGIN.itemsize], header[ORIGIN.itemsize :]
    if len(origin) < ORIGIN.itemsize:
        place = message.partition(), message.offset(), message.timestamp()[1]
        origin = origins_of(1, 0, *place).tobytes()
        reason = f"Another program wrote this message to {message.topic()}.".encode()
    return origin, [key], [value], {0: reason} if reason else {}
