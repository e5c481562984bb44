"""What is kept of each value of an entity, and the kernel that reads and updates it.

An event's features are read before the event is added, and a label is added when it arrives. A
feature is the logarithm of a quantity, in steps of 1/64, which a float16 holds exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from siruos.engine.compiler import Array, Record, inline
from siruos.engine.contract import NO_CLASS

SECONDS = (1.0, 60.0, 3_600.0, 86_400.0, 7 * 86_400.0, 30 * 86_400.0)
EVENTS = (10.0, 100.0, 1e3, 1e4, 1e5, 1e6)
"""The horizons over which counts decay, in a stream with a clock and in one without."""
HORIZONS = len(SECONDS)
REPORT_HORIZONS = (3, 4, 5)
PARTNER_HORIZONS = (2, 5)
MEASURES, PARTNERS = 4, 3
"""The most numeric fields that have a habit, and the most entities that one is paired with."""

INSTANT, NEVER = 1e-3, 1e9
"""What is added to a span of time, and the span since what has not happened."""
STRAY = 45 * 86_400.0
"""A time that is further from the last event's is in doubt."""
STEPS, LARGEST = 64, 31.0
HABIT_EVENTS = 200
"""A habit is a plain mean of so many values, and then a moving one."""
FEW, SEVERAL = 3, 12
"""The events or labels that the quicker and the slower moving means cover."""
OUTLIER = 3.0
"""A value moves a habit as if it were at most so many deviations off."""

VALUE = np.dtype(
    [
        ("key", np.uint64),
        ("seen", np.uint32),
        ("count", np.float32),
        ("first", np.float64),
        ("last", np.float64),
        ("recent", np.float32, HORIZONS),
        ("gap", np.float32),
        ("measured", np.uint8, MEASURES),
        ("mean", np.float32, MEASURES),
        ("deviation", np.float32, MEASURES),
        ("lately", np.float32, 3),
        ("partners", np.float32, (PARTNERS, len(PARTNER_HORIZONS))),
        ("labelled", np.float32),
        ("positives", np.float32),
        ("shares", np.float32, 2),
        ("reports", np.float32, len(REPORT_HORIZONS)),
        ("run", np.float32),
        ("run_span", np.float32),
        ("last_positive", np.float64),
        ("reported", np.float64),
    ]
)
PAIRING = np.dtype(
    [("key", np.uint64), ("seen", np.uint32), ("count", np.float32), ("last", np.float64)]
)
HEAD = np.dtype(
    [
        ("now", np.float64),
        ("strays", np.int64),
        ("ordinary", np.int64),
        ("labelled", np.float64),
        ("positives", np.float64),
    ]
)

COUNT, RECENT = 0, 1
PACE, SINCE_LAST, AGE, RATIO, LATELY = range(RECENT + HORIZONS, RECENT + HORIZONS + 5)
DISTANCE = LATELY + 3
POSITIVES, RATE, SHARES = range(DISTANCE + MEASURES, DISTANCE + MEASURES + 3)
REPORTS = SHARES + 2
RUN, SINCE_POSITIVE, SINCE_RUN, VALUE_FEATURES = range(REPORTS + 3, REPORTS + 7)
TOGETHER, SINCE_TOGETHER, DISTINCT = range(3)
PAIRING_FEATURES = DISTINCT + 2 * len(PARTNER_HORIZONS)


class Wiring(NamedTuple):
    """What is remembered, and the column that each feature goes to, or -1."""

    horizons: Array
    floors: Array
    """For each measure, a size that is next to nothing."""
    sides: Array
    """For each pairing and each of its sides, the entity or -1, and its place among `partners`."""
    value_columns: Array
    pairing_columns: Array


class Turns(NamedTuple):
    """Consecutive steps. Five arrays have a row for each step, and the rest for each event."""

    is_event: Array
    labels: Array
    retracted: Array
    times: Array
    values: Array
    """The record of each entity's value, or -1."""
    pairings: Array
    measures: Array
    out: Array


@inline
def steady(head: Record, time: float, frozen: bool) -> float:
    """Give a missing or stray time the stream's own. Three strays in a row move the stream's."""
    now, strays = head.now, head.strays
    if abs(time) < 1e15:
        strays += 1
        if strays >= 3 or not abs(time - now) > STRAY:
            now, strays = time, 0
    if not frozen:
        head.now, head.strays = now, strays
    return 0.0 if math.isnan(now) else now


@inline
def advance(
    head: Array, wiring: Wiring, values: Array, pairings: Array, work: Turns, now: float, seen: int
) -> float:
    """Write each event's features, and take in the events and labels.

    `now` is the time of the event before, and the result is that of the last.
    """
    event, stream = 0, head[0]
    for step in range(len(work.is_event)):
        time, rows = work.times[step], work.values[step]
        if work.is_event[step]:
            out = work.out[event]
            rate = (stream.positives + 0.5) / (stream.labelled + 50)
            for entity in range(len(rows)):
                if rows[entity] >= 0:
                    value, columns = values[rows[entity]], wiring.value_columns[entity]
                    value.seen = seen
                    _activity(value, time, wiring.horizons, out, columns)
                    value.last = _latest(value.last, time, now, value.count > 1)
                    _habits(value, work.measures[event], wiring.floors, out, columns)
                    _label_history(value, time, rate, wiring.horizons, out, columns)
            for number in range(len(wiring.sides)):
                row = work.pairings[event, number]
                if row >= 0:
                    pairing = pairings[row]
                    _pairing(pairing, time, wiring, number, values, rows, out)
                    pairing.last = _latest(pairing.last, time, now, pairing.count > 1)
                    pairing.seen = seen
            event, now = event + 1, time
        label, retracted = work.labels[step], work.retracted[step]
        if label == NO_CLASS:
            continue
        positive, fresh = label != stream.ordinary, retracted == NO_CLASS
        if not fresh and positive == (retracted != stream.ordinary):
            continue
        stream.labelled += fresh
        stream.positives = max(0.0, stream.positives + (1 if positive else 0 if fresh else -1))
        for row in rows:
            if row >= 0:
                _learn(values[row], positive, fresh, time, now, wiring.horizons)
                if positive:
                    values[row]["seen"] = seen
    return now


@inline
def forget_labels(value: Record) -> None:
    value.labelled = value.positives = value.run = value.run_span = value.last_positive = 0
    value.shares[:] = value.reports[:] = 0


@inline
def _put(out: Array, column: int, quantity: float) -> None:
    if column >= 0:
        logarithm = min(max(math.log(max(quantity, 1e-30)), -LARGEST), LARGEST)
        out[column] = np.floor(logarithm * STEPS + 0.5) / STEPS


@inline
def _fade(span: float, horizon: float) -> float:
    """What is left of 1 after a span. Time that runs backwards takes nothing."""
    return 0.0 if span > 16 * horizon else math.exp(-max(span, 0.0) / horizon)


@inline
def _latest(last: float, time: float, now: float, known: bool) -> float:
    """An event that is late leaves the last time, unless that was ahead of the stream's."""
    return last if known and time < last <= now else time


@inline
def _activity(value: Record, time: float, horizons: Array, out: Array, columns: Array) -> None:
    known, gap = value.count > 0, time - value.last
    if not known or time < value.first:
        value.first = time
    _put(out, columns[COUNT], 1.0 + value.count)
    _put(out, columns[SINCE_LAST], INSTANT + abs(gap) if known else NEVER)
    _put(out, columns[AGE], INSTANT + (time - value.first))
    for number in range(HORIZONS):
        left = _fade(gap, horizons[number])
        recent = value.recent[number] * left
        _put(out, columns[RECENT + number], 1.0 + recent)
        value.recent[number] = recent + 1.0
        for place in range(len(PARTNER_HORIZONS)):
            if PARTNER_HORIZONS[place] == number:
                for partner in range(PARTNERS):
                    faded = value.partners[partner, place] * left
                    value.partners[partner, place] = faded if faded > 1e-6 else 0.0
    pace = 1.0
    if known:
        value.gap += (math.log(INSTANT + abs(gap)) - value.gap) / min(value.count, FEW)
        pace = (INSTANT + (time - value.first) / value.count) / math.exp(value.gap)
    _put(out, columns[PACE], pace)
    value.count += 1


@inline
def _habits(value: Record, measures: Array, floors: Array, out: Array, columns: Array) -> None:
    for number in range(len(measures)):
        size, floor, before = measures[number], floors[number], value.measured[number]
        if not abs(size) < 1e30:
            continue
        mean = np.float64(value.mean[number]) if before else size
        # Until there are a few values, their deviation says little, so a guess stands beside it.
        guess = (floor + 0.5 * abs(mean)) / (1 + before) ** 2 + 0.01 * floor
        spread = 1.25 * value.deviation[number] + guess
        distance = (size - mean) / spread
        _put(out, columns[DISTANCE + number], 1 + distance if distance > 0 else 1 / (1 - distance))
        if number == 0:
            usual = floor + abs(mean)
            _put(out, columns[RATIO], (floor + abs(size)) / usual)
            for place, events in enumerate((1, FEW, SEVERAL)):
                lately = value.lately[place] if before else abs(size)
                _put(out, columns[LATELY + place], (floor + lately) / usual)
                value.lately[place] = lately + (abs(size) - lately) / min(before + 1, events)
        change = min(max(distance, -OUTLIER), OUTLIER) * spread if before >= FEW else size - mean
        value.measured[number] = min(before + 1, HABIT_EVENTS)
        value.mean[number] = mean + change / value.measured[number]
        if before:
            value.deviation[number] += (abs(change) - value.deviation[number]) / before


@inline
def _label_history(
    value: Record, time: float, rate: float, horizons: Array, out: Array, columns: Array
) -> None:
    _put(out, columns[RATE], (value.positives + rate) / (value.labelled + 1.0))
    if value.positives == 0:
        for feature in (POSITIVES, RUN, SHARES, SHARES + 1, REPORTS, REPORTS + 1, REPORTS + 2):
            out[columns[feature]] = 0.0
        _put(out, columns[SINCE_POSITIVE], NEVER)
        _put(out, columns[SINCE_RUN], NEVER)
        return
    _put(out, columns[POSITIVES], 1.0 + value.positives)
    _put(out, columns[RUN], 1.0 + value.run)
    for place in range(2):
        _put(out, columns[SHARES + place], 1.0 + 100 * value.shares[place])
    for place, number in enumerate(REPORT_HORIZONS):
        left = _fade(time - value.reported, horizons[number])
        _put(out, columns[REPORTS + place], 1.0 + value.reports[place] * left)
    since = INSTANT + abs(time - value.last_positive)
    _put(out, columns[SINCE_POSITIVE], since)
    _put(out, columns[SINCE_RUN], since + value.run_span)


@inline
def _pairing(
    pairing: Record, time: float, wiring: Wiring, number: int, values: Array, rows: Array, out: Any
) -> None:
    """A partner counts as distinct as far as its last visit has faded."""
    columns, sides = wiring.pairing_columns[number], wiring.sides[number]
    known, gap = pairing.count > 0, time - pairing.last
    _put(out, columns[TOGETHER], (pairing.count + 0.1) / (values[rows[sides[0, 0]]].count - 0.9))
    _put(out, columns[SINCE_TOGETHER], INSTANT + abs(gap) if known else NEVER)
    if sides[1, 0] >= 0:
        for place, horizon in enumerate(PARTNER_HORIZONS):
            new = 1.0 - _fade(gap, wiring.horizons[horizon]) if known else 1.0
            for side in range(2):
                partners = values[rows[sides[side, 0]]].partners[sides[side, 1]]
                partners[place] += new
                _put(out, columns[DISTINCT + 2 * side + place], max(1.0, partners[place]))
    pairing.count += 1


@inline
def _learn(
    value: Record, positive: bool, fresh: bool, time: float, now: float, horizons: Array
) -> None:
    """Take in a label of an event of that `time`. One that is not `fresh` reverses another."""
    change = 1.0 if positive else 0.0 if fresh else -1.0
    value.labelled = max(value.labelled + fresh, 1.0)
    for place, labels in enumerate((FEW, SEVERAL)):
        share = value.shares[place]
        share += (change - share * fresh) / min(value.labelled, labels)
        value.shares[place] = min(share, 1.0) if share > 1e-6 else 0.0
    if change:
        for place, number in enumerate(REPORT_HORIZONS):
            left = _fade(now - value.reported, horizons[number])
            value.reports[place] = max(0.0, value.reports[place] * left + change)
        value.reported = now
    if positive:
        later = time - value.last_positive
        if value.positives == 0 or (value.run == 0 and later > 0):
            value.run_span, value.last_positive = 0.0, time
        elif later > 0:
            value.run_span, value.last_positive = value.run_span + later, time
        value.run += 1
    elif not fresh:
        value.run = max(0.0, value.run - 1)
    elif time >= value.last_positive:  # An older event's label says nothing of a run since.
        value.run = 0.0
    value.positives = max(0.0, value.positives + change)
