"""Where a merged message comes from. That is written before its key, as headers are slow."""

from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from confluent_kafka import Message
from numpy.typing import NDArray

from siruos.errors import Cause, RefusalError

LABEL_TOPIC, COPY, SHARED, _KEYLESS, REFUSED = 1, 2, 4, 8, 16
"""The flags. A copy is for one of several models, of which another answers for the message."""

_MARK = b"\xffsiruos2"
_FIELDS = [("flags", "u1"), ("partition", ">i4"), ("offset", ">i8"), ("timestamp", ">i8")]
_ORIGIN = np.dtype([("mark", f"S{len(_MARK)}"), *_FIELDS])
_REFUSAL_HEADER = "siruos.refusal"
"""Why the merge could not read the message: the name of the cause, then a line with the reason."""
_FIRST_HEADER, _FIRST_SIZE = "siruos.origin.1", np.dtype(_FIELDS).itemsize
"""Version 1 is a header with the fields and then any refusal. It has only the first flag."""
_REASON_CHARACTERS = 1000


class Origins(NamedTuple):
    table: NDArray[Any]
    """Each message's `flags`, and its `partition`, `offset` and `timestamp` in the user's topic."""
    keys: list[bytes | None]
    refusals: dict[int, RefusalError]


def merged_keys(
    keys: list[Any], flags: Any, partitions: Any, offsets: Any, timestamps: Any
) -> list[bytes]:
    """The keys with their origins. All but `keys` may be one value for all."""
    table = np.empty(len(keys), _ORIGIN)
    table["mark"], table["flags"], table["partition"] = _MARK, flags, partitions
    table["offset"], table["timestamp"] = offsets, timestamps
    if not all(keys):
        table["flags"][[key is None for key in keys]] |= _KEYLESS
        keys = [key or b"" for key in keys]
    return list(map(bytes.__add__, table.view(f"V{_ORIGIN.itemsize}").tolist(), keys))


def refusal_header(refusal: RefusalError) -> tuple[str, bytes]:
    """It goes with the flag REFUSED."""
    text = str(refusal)[:_REASON_CHARACTERS].replace("\n", " ")
    return _REFUSAL_HEADER, f"{refusal.cause.name}\n{text}".encode(errors="replace")


def read_origins(messages: list[Any]) -> Origins:
    keys: list[Any] = list(map(Message.key, messages))
    table, refusals = _table(keys), {}
    for index in np.flatnonzero(table["flags"] & REFUSED * (table["mark"] == _MARK)).tolist():
        refusals[index] = _refusal(_header(messages[index], _REFUSAL_HEADER))
    if unmarked := np.flatnonzero(table["mark"] != _MARK).tolist():
        for index in unmarked:
            keys[index], reason = _from_header(messages[index])
            refusals |= {index: _refusal(reason)} if reason else {}
        table = _table(keys)
    keys = list(map(itemgetter(slice(_ORIGIN.itemsize, None)), keys))
    for index in np.flatnonzero(table["flags"] & _KEYLESS).tolist():
        keys[index] = None
    return Origins(table, keys, refusals)


def _table(keys: list[Any]) -> NDArray[Any]:
    return np.array(keys, f"S{_ORIGIN.itemsize}").view(_ORIGIN)


def _from_header(message: Any) -> tuple[bytes, bytes]:
    """The key that a message without the mark would have now, and any reason to refuse it."""
    header = _header(message, _FIRST_HEADER)
    if len(header) >= _FIRST_SIZE:
        origin, reason = np.frombuffer(header, _FIELDS, 1).item(), header[_FIRST_SIZE:]
    else:
        origin = 0, message.partition(), message.offset(), message.timestamp()[1]
        reason = f"Another program wrote this message to {message.topic()}.".encode()
    return merged_keys([message.key()], *origin)[0], reason


def _header(message: Any, name: str) -> bytes:
    return dict(message.headers() or ()).get(name) or b""


def _refusal(reason: bytes) -> RefusalError:
    name, _, text = reason.decode(errors="replace").rpartition("\n")
    return RefusalError(text, Cause.__members__.get(name, Cause.FORMAT))
