"""Merge events and late labels into one topic, by time, with a partition for each model.

Two topics interleave differently each time that they are read, and a model must see the same
order on every replay. The merged topic fixes one order for good.
"""

import math
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from operator import methodcaller
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.catalogue import Place
from siruos_worker.kafka.decoding import Decoder
from siruos_worker.kafka.feed import POLL_BYTES, Feed
from siruos_worker.kafka.outputs import Parcel
from siruos_worker.kafka.records import slices, timestamps_of
from siruos_worker.kafka.routing import Router
from siruos_worker.state.checkpoints import Checkpoint

STEP = 8192
SLICE_BYTES = 1 << 20
HELD_BYTES = 64 << 20
LEAD = 2048
"""How far the merge runs ahead of a model that shares rows, since those join the log at its end."""
_MESSAGE_OVERHEAD = 300
_offset = methodcaller("offset")
_BACKFILL_SECONDS, _HOLD_SECONDS = 30, 3
"""A producer's batches reach their partitions at slightly different moments, and in a backfill
those can be days of the stream. So a message this old waits that long for the idle sides."""
_LONGEST_TICK = 0.25
"""No more of the time between two steps counts as waiting, since nothing is read during a stall."""


def merge_order(
    timestamps: Sequence[NDArray[np.int64]],
    caught_up: Sequence[bool],
    limit: int,
    overdue: float = math.inf,
) -> NDArray[np.intp]:
    """Which side each of the next messages comes from, as far as that can be known yet.

    A side that has more to read holds the others back to its last timestamp, and any other holds
    back what is later than `overdue`. A message counts as no later than those behind it, so that
    one from the future cannot hold up its own side.
    """
    times = [np.minimum.accumulate(side[::-1])[::-1] for side in timestamps]
    lasts = [side[-1] if len(side) else -math.inf for side in times]
    horizon = min(
        max(last, overdue) if done else last for last, done in zip(lasts, caught_up, strict=True)
    )
    times = [_spread(side[: side.searchsorted(horizon, "right")], limit) for side in times]
    sides = np.repeat(np.arange(len(times)), list(map(len, times)))
    return sides[np.concatenate(times).argsort(kind="stable")[:limit]]


def _spread(times: NDArray[np.int64], limit: int) -> NDArray[np.float64]:
    """The first times, spaced evenly over their milliseconds, so that sides take turns in each."""
    head = times[:limit]
    first, stop = times.searchsorted(head, "left"), times.searchsorted(head, "right")
    spread: NDArray[np.float64] = head + (np.arange(len(head)) - first + 0.5) / (stop - first)
    return spread


class Side:
    """A partition of the user's, and its messages that are read but not merged yet."""

    def __init__(self, stored: Checkpoint | None, start: Checkpoint) -> None:
        self.committed, self.start = stored, start
        self.messages: list[Any] = []
        self.timestamps = np.empty(0, np.int64)
        self.bytes = 0
        self.paused = False
        self._ends: deque[tuple[float, int]] = deque()
        """When the partition was seen to end at which offset, lately."""
        self._settled = 0
        """The messages before this offset have waited long enough."""

    def add(self, messages: list[Any]) -> None:
        self.messages += messages
        self.timestamps = np.append(self.timestamps, np.array(timestamps_of(messages), np.int64))
        self.bytes += _size(messages)

    def note_end(self, end: int, now: float) -> None:
        if end > (self._ends[-1][1] if self._ends else self._settled):
            self._ends.append((now, end))
        while self._ends and self._ends[0][0] + _HOLD_SECONDS <= now:
            self._settled = self._ends.popleft()[1]

    def overdue(self) -> float:
        """The latest timestamp of a message that need not wait for idle sides."""
        timestamps = self.timestamps
        if timestamps.max(initial=0) < 1000 * (time.time() - _BACKFILL_SECONDS):
            timestamps = timestamps[: bisect_left(self.messages, self._settled, key=_offset)]
        return float(timestamps.max()) if len(timestamps) else -math.inf

    def remove(self, count: int) -> None:
        self.bytes -= _size(self.messages[:count])
        del self.messages[:count]
        self.timestamps = self.timestamps[count:]


def _size(messages: list[Any]) -> int:
    return sum(map(len, messages)) + _MESSAGE_OVERHEAD * len(messages)


class Merge:
    """Reads every partition of both topics, since only one reader can keep them all in step.

    The worker that has partition 0 of the merged topic runs it, and commits its output in the
    same transactions as that partition's.
    """

    def __init__(
        self,
        config: WorkerConfig,
        decoder: Decoder,
        starts: Mapping[Place, tuple[Checkpoint | None, Checkpoint]],
        merger: Checkpoint,
    ) -> None:
        """`merger` is that of the merged topic's first partition."""
        by_key = all(start.routing == "key" for _, start in starts.values())
        starts = {
            place: (stored, replace(start, routing="key" if by_key else "id"))
            for place, (stored, start) in starts.items()
        }
        self._router = Router(config, decoder, merger.models, merger.partitions, by_key)
        self._sharing = merger.models if by_key and merger.models > 1 else 0
        self._of_labels = np.array([place.topic != config.topic for place in starts])
        self.sides = {place: Side(*pair) for place, pair in starts.items()}
        self.outbox: list[Parcel] = []
        self._outbox_bytes = self._unsent = 0
        self._stepped, self._listened = time.monotonic(), 0.0
        self.feed = Feed(config.cluster, config.topics.group)
        self.feed.assign(list(starts))
        for place, side in self.sides.items():
            self.feed.start(place, side.start.offset)

    @property
    def full(self) -> bool:
        """Whether it waits for a commit."""
        return self._outbox_bytes > POLL_BYTES

    def checkpoints(self) -> list[Checkpoint]:
        """Those to commit along with the outbox."""
        current = [replace(side.start, offset=self._position(p)) for p, side in self.sides.items()]
        return [new for new in current if new != self.sides[new.place].committed]

    def confirm(self, checkpoints: list[Checkpoint]) -> None:
        """The outbox has been committed with these checkpoints."""
        self.outbox, self._outbox_bytes, self._unsent = [], 0, 0
        for checkpoint in checkpoints:
            self.sides[checkpoint.place].committed = checkpoint

    def lag(self) -> int:
        return sum(self.feed.lag(place, self._position(place)) for place in self.sides)

    def step(self, unread: int) -> int:
        """Read what has arrived and merge what can be. Gives the messages read or merged.

        `unread` is how much of the merged topic a model has yet to read.
        """
        if self.full or (self._sharing and unread + self._unsent / self._sharing > LEAD):
            return 0
        runs = self.feed.poll(STEP, 0)
        for run in runs:
            self.sides[run.place].add(run.messages)
        sides = list(self.sides.values())
        try:
            caught_up = list(map(self.feed.caught_up, self.sides))
            times = [side.timestamps for side in sides]
            order = merge_order(times, caught_up, STEP, self._overdue())
            if len(order):
                queues = [iter(side.messages) for side in sides]
                merged = list(map(next, map(queues.__getitem__, order.tolist())))
                self.outbox += (parcels := list(self._route(merged, self._of_labels[order])))
                self._unsent += len(merged)
                self._outbox_bytes += sum(
                    len(one or b"") for each in parcels for one in each.values
                )
                for side, count in zip(sides, np.bincount(order).tolist(), strict=False):
                    side.remove(count)
        finally:
            self._hold_back()
        return max(len(order), sum(len(run.messages) for run in runs))

    def _overdue(self) -> float:
        before, self._stepped = self._stepped, time.monotonic()
        self._listened += min(self._stepped - before, _LONGEST_TICK)
        for place, side in self.sides.items():
            side.note_end(self.feed.end(place), self._listened)
        return max(side.overdue() for side in self.sides.values())

    def _route(self, messages: list[Any], of_labels: NDArray[np.bool_]) -> Iterator[Parcel]:
        start = 0
        for part in slices(messages, SLICE_BYTES):
            yield from self._router.route(part, of_labels[start : start + len(part)])
            start += len(part)

    def _position(self, place: Place) -> int:
        """The offset of the first message that is not merged."""
        messages = self.sides[place].messages
        return int(messages[0].offset()) if messages else self.feed.positions[place]

    def _hold_back(self) -> None:
        """Stop fetching the sides that are far ahead."""
        share = max(HELD_BYTES // len(self.sides), 1 << 20)
        for place, side in self.sides.items():
            full = side.bytes > (share // 2 if side.paused else share)
            if full != side.paused:
                (self.feed.pause if full else self.feed.resume)(place)
                side.paused = full
