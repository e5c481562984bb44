"""Tells from the events' own times which of them have waited long enough.

The time is the median of the last nine, so stray times move nothing. A jump of the median is
believed only once it has lasted, the longer the larger it is. One that is too large to be a pause
is taken for a clock that was set wrongly: it counts as no time at all, forwards or back. A lagging
partition's events come in a run, and must not date the others back, so going back takes a majority.
"""

from typing import NamedTuple

import numpy as np

from siruos.engine.compiler import Array, inline

LAG = 4
_RECENT = 2 * LAG + 1
_GRAINS = 1000
"""A wait is measured to this fraction of it."""
_MARKS = 4 * _GRAINS
_JUMP = 1 / 16
"""Of the wait. Any smaller step is taken at once if it is forwards, and ignored if it is not."""
_SHORTEST_DOUBT, _LONGEST_DOUBT = 6, 200
_MAJORITY = 12
"""Times the events that would be dated back. Even most of a topic's partitions may lag."""
_LONGEST_PAUSE_WAITS, _LONGEST_PAUSE_SECONDS = 4, 7 * 86_400

MARK = np.dtype([("time", "f8"), ("event", "i8"), ("label", "i8")])
"""A time, and the slots of the event and of the early label that came next."""
_HEAD = np.dtype(
    [
        ("seen", "i8"),
        ("offset", "f8"),
        ("doubted", "i8"),  # Events since a jump, below 0 if it went back.
        ("patience", "f8"),
        ("first_mark", "i8"),
        ("next_mark", "i8"),
    ]
)


class Clock(NamedTuple):
    head: Array
    recent: Array
    now: Array
    """Its slots are the first that may be later than its time."""
    marks: Array
    """A ring of earlier values of `now`."""
    due: Array
    """Slots before these have waited long enough."""


def make_clock() -> Clock:
    return Clock(np.zeros(1, _HEAD), *(np.zeros(size, MARK) for size in (_RECENT, 1, _MARKS, 1)))


@inline
def _median(recent: Array) -> float:
    for one in recent:
        below = same = 0
        for other in recent:
            below += other.time < one.time
            same += other.time == one.time
        if below <= LAG < below + same:
            return one.time  # type: ignore[no-any-return]
    return np.nan


@inline
def _events_since(clock: Clock, time: float) -> int:
    """How many of the waiting events came after the clock had passed this time."""
    head, first = clock.head[0], clock.due[0].event
    for number in range(head.next_mark - 1, head.first_mark - 1, -1):
        if clock.marks[number % _MARKS].time <= time:
            first = clock.marks[number % _MARKS].event
            break
    return clock.now[0].event - first  # type: ignore[no-any-return]


@inline
def _believes(clock: Clock, jump: float, wait: float) -> bool:
    head = clock.head[0]
    if abs(jump) > max(_LONGEST_PAUSE_WAITS * wait, _LONGEST_PAUSE_SECONDS):
        head.offset += jump
    elif abs(jump) > _JUMP * wait:
        if head.doubted * jump <= 0:
            head.doubted = 0
            head.patience = min(_SHORTEST_DOUBT + 2 * max(abs(jump) / wait - 2, 0), _LONGEST_DOUBT)
            if jump < 0:
                head.patience += _MAJORITY * _events_since(clock, clock.now[0].time + jump)
        head.doubted += 1 if jump > 0 else -1
        if abs(head.doubted) < head.patience:
            return False
    elif jump < 0:
        head.doubted = 0
        return False
    head.doubted = 0
    return True


@inline
def advance(clock: Clock, time: float, event: int, label: int, wait: float) -> None:
    """Take an event's time, with the slots that the next event and early label will get."""
    head, now = clock.head[0], clock.now[0]
    if not abs(time) < np.inf:
        return
    newest = clock.recent[head.seen % _RECENT]
    newest.time, newest.event, newest.label = time, event, label
    head.seen += 1
    if head.seen < _RECENT:
        return
    median = _median(clock.recent)
    if head.seen == _RECENT:
        now.time = median
    if not _believes(clock, median - head.offset - now.time, wait):
        return
    time, grain = median - head.offset, wait / _GRAINS
    if time < now.time - grain:
        for mark in clock.marks:
            mark.time = min(mark.time, time)
    elif time // grain > now.time // grain and head.next_mark - head.first_mark < _MARKS:
        clock.marks[head.next_mark % _MARKS] = now
        head.next_mark += 1
    middle = clock.recent[(head.seen - 1 - LAG) % _RECENT]
    now.time, now.event, now.label = time, middle.event, middle.label
    while head.first_mark < head.next_mark:
        if clock.marks[head.first_mark % _MARKS].time + wait > time:
            break
        clock.due[0] = clock.marks[head.first_mark % _MARKS]
        head.first_mark += 1
