"""Cuts a batch into the segments that learners take, and keeps the features of waiting events."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import orjson

from siruos.adapters.record_learner import Record
from siruos.engine.compiler import Array
from siruos.engine.contract import NO_CLASS, Layout, Rows, State
from siruos.labels.join import Closing, Join, Plan
from siruos.labels.shelf import Shelf
from siruos.labels.tenure import Naming
from siruos.pipeline.columns import Columns
from siruos.reading.encoder import Encoded
from siruos.reading.values import Label

_LONGEST = 16_384
_MOST_VALUES = 1 << 22


@dataclass
class Prepared:
    """Rows that are ready for the learners."""

    plan: Plan
    namings: list[Naming]
    start: int
    """Positions in the plan count from this message."""
    ids: Sequence[Any]
    """Like `encoded` and `records`, it has an entry for each new event among the steps."""
    encoded: Encoded
    columns: Columns
    records: list[Record] | None


class Segment(NamedTuple):
    """Consecutive steps that share a layout and their classes."""

    steps: Array
    new: slice
    """The batch's events that are among them."""
    rows: Rows
    records: list[Record]
    classes: list[Label]
    shown: list[Label]
    """The classes that its predictions name."""


class Publication(NamedTuple):
    """A metrics window, at its place among the segments."""

    closing: Closing
    classes: list[Label]


class Segmenter:
    def __init__(self) -> None:
        self.keep_records = False
        self.shown: list[Label] = []
        self.values = Shelf(np.float64, np.nan)
        self._records: dict[int, str] = {}
        self._records_kept = 0

    def cut(self, batch: Prepared) -> Iterator[Segment | Publication]:
        """The segments and windows, in order.

        A step that brings a new class stands alone. It is published with the classes of the step
        before, or its prediction would give its own label away.
        """
        steps, (values, categories, growth) = batch.plan.steps, batch.encoded
        taken = events = np.arange(len(steps))
        if len(values) < len(steps):
            taken = np.flatnonzero(steps["is_event"] | (steps["lesson"] != NO_CLASS))
            steps = steps.take(taken)
            events = np.flatnonzero(steps["is_event"])
        size, changes = len(steps), [naming.position for naming in batch.namings[1:]]
        widenings = {int(events[row]): layout for row, layout in growth.items()}
        closings: dict[int, list[Publication]] = {}
        for closing in batch.plan.closings:
            classes = batch.namings[bisect_right(changes, closing.position)].labels
            place = int(taken.searchsorted(closing.after))
            closings.setdefault(place, []).append(Publication(closing, classes))
        news = steps["position"].searchsorted(changes).tolist() if changes else []
        news += [0] * (self.shown != batch.namings[0].labels)
        longest = min(_LONGEST, _MOST_VALUES // (values.shape[1] + 1))
        cuts = {*range(0, size, longest), size, *widenings, *closings, *news}
        yield from closings.get(0, ())
        for start, stop in pairwise(sorted(cuts | {min(new + 1, size) for new in news})):
            categories = widenings.get(start, categories)
            naming = batch.namings[bisect_right(changes, steps["position"][start])]
            layout = Layout(categories, len(naming.labels), naming.indexes)
            part, new = steps[start:stop], slice(*events.searchsorted([start, stop]).tolist())
            rows = self._rows(part, values[new, : len(categories)], layout)
            records = [] if batch.records is None else self._join(iter(batch.records[new]), part)
            yield Segment(part, new, rows, records, naming.labels, self.shown)
            self.shown = naming.labels
            yield from closings.get(stop, ())

    def tidy(self, join: Join) -> None:
        """Let go of what no later step needs. Every plan so far must have been cut."""
        self.values.drop_before(join.oldest)
        self.values.thin(join.needed)
        if len(self._records) > 2 * self._records_kept + 1000:
            slots = np.fromiter(self._records, np.int64)
            needed = slots[join.needed(slots)].tolist()
            self._records = {slot: self._records[slot] for slot in needed}
            self._records_kept = len(needed)

    def _rows(self, steps: Array, new: Array, layout: Layout) -> Rows:
        rows = Rows(layout, np.ascontiguousarray(new), steps["lesson"].copy())
        if (waits := steps["held"]).any():
            slots = steps["slot"][waits]
            held = new if len(slots) == len(new) else new[waits[steps["is_event"]]]
            if steps["crowded"].any():  # Half the bytes, for seven digits.
                with np.errstate(over="ignore"):
                    rounded = held.astype(np.float32)
                held = np.where(steps["crowded"][waits, None], rounded, held)
            self.values.put(slots, held)
        if len(new) < len(steps):
            late = rows.late = ~steps["is_event"]
            rows.values = np.empty((len(steps), new.shape[1]))
            rows.values[~late] = new
            self.values.fill(rows.values, steps["slot"], late)
        return rows

    def _join(self, new: Iterator[Record], steps: Array) -> list[Record]:
        records = []
        for is_event, held, slot in steps[["is_event", "held", "slot"]].tolist():
            records.append(next(new) if is_event else orjson.loads(self._records.get(slot, "{}")))
            if held and self.keep_records:
                self._records[slot] = orjson.dumps(records[-1], default=str).decode()
        return records

    def get_state(self) -> State:
        return {
            "shown": list(self.shown),
            "values": self.values.get_state(),
            "records": list(self._records.items()),
        }

    def set_state(self, state: State) -> None:
        self.shown, self._records = state["shown"], dict(state["records"])
        self.values.set_state(state["values"])
