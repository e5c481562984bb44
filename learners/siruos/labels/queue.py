"""Entries that are numbered in order of arrival and found by the hash of their id.

It is a ring of arrays with a chained hash table. A chain leads from newer entries to older ones,
so nothing is ever unlinked: a search stops where the entries are too old.
"""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.engine.compiler import Array, inline, kernel, signed
from siruos.engine.contract import State

NOWHERE = 0
"""Slots count from 1."""
NO_KEY = -1
_FARTHEST_LINK = 2**32 - 1


def digests(keys: list[str]) -> NDArray[np.int64]:
    """Each id as 63 bits, the same in every process. An empty id is none."""
    blank, hashed = hashlib.blake2s(digest_size=8), []
    for key in keys:
        blake = blank.copy()  # Far quicker than making one.
        blake.update(key.encode("utf-8", "surrogatepass"))
        hashed.append(blake.digest())
    found = (np.frombuffer(b"".join(hashed), ">u8") >> 1).astype(np.int64)
    return found if all(keys) else np.where(list(map(bool, keys)), found, NO_KEY)


class Queue(NamedTuple):
    ends: Array
    """The `oldest` slot that is not closed, and the `next` one to give out."""
    keys: Array
    labels: Array
    flags: Array
    links: Array
    """How many slots earlier the same bucket was last used, or 0."""
    buckets: Array


def make_queue(room: int = 1024, start: int = 1) -> Queue:
    return Queue(
        np.array([(start, start)], [("oldest", "i8"), ("next", "i8")]),
        np.zeros(room, np.int64),
        np.zeros(room, np.int8),
        np.zeros(room, np.uint8),
        np.zeros(room, np.uint32),
        np.zeros(1 << (room // 4).bit_length(), np.int64),
    )


@inline
def place_of(queue: Queue, slot: int) -> int:
    return slot % len(queue.keys)


@inline
def add(queue: Queue, key: int, label: int, flags: int) -> int:
    """Give the next slot to an entry. There must be room for it."""
    slot: int = queue.ends[0].next
    queue.ends[0].next += 1
    place = place_of(queue, slot)
    queue.keys[place], queue.labels[place], queue.flags[place] = key, label, flags
    if key != NO_KEY:
        bucket = key & (len(queue.buckets) - 1)
        link = slot - queue.buckets[bucket]
        queue.links[place], queue.buckets[bucket] = link if link < _FARTHEST_LINK else 0, slot
    return slot


@inline
def find(queue: Queue, key: int, earliest: int) -> int:
    """The newest slot with this key, from `earliest` on, or NOWHERE."""
    slot: int = queue.buckets[key & (len(queue.buckets) - 1)]
    while slot >= max(earliest, 1):
        place = place_of(queue, slot)
        if queue.keys[place] == key:
            return slot
        if not queue.links[place]:
            break
        slot -= signed(queue.links[place])
    return NOWHERE


@kernel
def _add_all(queue: Queue, keys: Array, labels: Array, flags: Array) -> None:
    for index in range(len(keys)):
        add(queue, keys[index], labels[index], flags[index])


def stretch(column: Array, start: int, stop: int) -> Array:
    """A copy of one of a queue's columns, for a range of slots."""
    end = (first := start % len(column)) + stop - start
    if end <= len(column):
        return column[first:end].copy()
    return np.concatenate([column[first:], column[: end - len(column)]])


def queue_state(queue: Queue, earliest: int, names: Sequence[str] = Queue._fields[1:4]) -> State:
    """A copy of the entries from slot `earliest` on."""
    oldest, stop = queue.ends[0].item()
    start = max(earliest, 1)
    columns = {name: stretch(getattr(queue, name), start, stop) for name in names}
    return {"start": start, "oldest": oldest, **columns}


def restore_queue(state: State, most: int, more: int = 0) -> Queue:
    """The queue that `queue_state` copied, with room for `more`. It seldom holds over `most`."""
    size = len(state["keys"]) + more
    queue = make_queue(max(min(3 * size, most), size + size // 16 + 1024), state["start"])
    _add_all(queue, state["keys"], state["labels"], state["flags"])
    queue.ends["oldest"] = state["oldest"]
    return queue


def with_room(queue: Queue, earliest: int, most: int, more: int) -> Queue:
    """A queue that can take `more` entries and still keep those from slot `earliest` on."""
    if int(queue.ends[0]["next"]) - max(earliest, 1) + more <= len(queue.keys):
        return queue
    return restore_queue(queue_state(queue, earliest), most, more)
