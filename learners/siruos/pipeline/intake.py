"""The first half of the pipeline: messages are checked, joined and encoded. No learner runs."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import compress, count
from operator import not_
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.adapters.record_learner import Record
from siruos.engine.contract import NO_CLASS, Layout, Rows, State
from siruos.entities.memory import EntityMemory
from siruos.errors import RefusalError
from siruos.labels.books import EVENT, Log
from siruos.labels.join import Join, Plan
from siruos.labels.queue import NO_KEY, NOWHERE
from siruos.labels.shapes import Shapes
from siruos.labels.tenure import Naming, Tenure
from siruos.options import MAX_CLASSES, Options
from siruos.pipeline.columns import Columns
from siruos.pipeline.mail import Mail, Rejection, sort_mail
from siruos.pipeline.segments import Prepared
from siruos.pipeline.sharing import read_rows, read_traces
from siruos.reading.alike import Alike
from siruos.reading.columns import Column, Indexed, field_name, from_arrow, paths_of
from siruos.reading.encoder import Encoder
from siruos.reading.messages import Message, Messages, pluck_fields, select
from siruos.reading.times import read_times
from siruos.reading.values import Label

_CHUNK_VALUES = 50_000
"""About so many values are flattened together. More would fall out of the CPU's cache."""

Times = NDArray[np.float64]


class Intake:
    def __init__(
        self,
        options: Options,
        encoder: Encoder,
        entities: EntityMemory,
        corrections: bool,
        peers: int,
    ) -> None:
        self.encoder, self.entities = encoder, entities
        self.learning = True
        self._columns = Columns(encoder, [], [])
        self._columns_of: tuple[int, list[str]] = 0, []
        self.join = Join(options)
        self.with_records = False
        self.time_field: str | None = None
        self.counts_events = False
        """Whether the stream is known to have no clock, whatever its records' timestamps say."""
        self._tenure = Tenure(encoder.classes)
        self._special = (options.id_field, options.label_field)
        self._shapes = Shapes(self._special)
        self.class_counts = np.zeros(MAX_CLASSES, np.int64)
        """How many events of each class have become known."""
        self._options = options
        self.configure(options, corrections, peers)

    def configure(self, options: Options, corrections: bool, peers: int) -> None:
        if options.ignore != self._options.ignore:
            ignored = self.encoder.rules["ignore"].patterns
            inherited = [pattern for pattern in ignored if pattern not in self._options.ignore]
            self.encoder.ignore([*inherited, *options.ignore])
        self.entities.options = replace(options, no_entities=self.entities.options.no_entities)
        self.default = self._tenure.reserve(options.default_label)
        self.join.configure(options, self.default, corrections, peers)
        self.time_field = options.time_field or self.time_field
        self._options = options

    def history(self) -> State:
        """How common each class has been. With a default label, it has all that is not reported."""
        labels = self.class_counts[: len(self.encoder.classes)].tolist()
        events = sum(labels) if self.default == NO_CLASS else self.join.counts.events
        return {"events": events, "labels": labels}

    def start_trained(self, history: State | None) -> None:
        labels = history["labels"] if history else []
        positives = sum(count for number, count in enumerate(labels) if number != self.default)
        self.join.start_trained(history["events"] / positives if history and positives else None)

    def numeric_paths(self) -> Container[str]:
        """Where `parse_alike` may give floats."""
        times = paths_of(field_name(self.time_field)) if self.time_field else ()
        special = (*self._special, *times)
        return () if self.with_records else self.encoder.plain_paths.keys() - special

    def read_shared(self, letters: list[Message]) -> Rows:
        """Take in other models' rare rows, and give them for the learners."""
        labels = self._tenure.take([letter["label"] for letter in letters])[0]
        self.entities.take_in(self.encoder, read_traces(letters), labels)
        values, everyone = read_rows(letters, self.columns()), np.ones(len(letters), bool)
        return Rows(self._layout(), values, labels, late=everyone, foreign=everyone)

    def know(self, labels: Sequence[Label]) -> list[Label]:
        """Make classes of these labels, and give all classes."""
        new = [label for label in labels if self.encoder.classes.find(label) == NO_CLASS]
        return self._tenure.take(new * 2)[1][-1].labels

    def read_messages(
        self,
        messages: Messages,
        keys: Sequence[str | None] | None,
        timestamps: Sequence[int] | None,
        from_label_topic: Sequence[bool] | None,
    ) -> Iterator[Prepared | Rejection]:
        """Rows and rejections in order. A message that gives no row has changed nothing."""
        mail = sort_mail(messages, keys, from_label_topic, self._options, self._tenure.spelled)
        times, start = self._times(messages, timestamps), 0
        while start < len(messages):
            columns = len(self.encoder.names)
            size = max(256, _CHUNK_VALUES // (columns + 8)) if columns else 256
            yield from self._read(mail, times, start, start := min(start + size, len(messages)))

    def _read(
        self, whole: Mail, times: Times | None, start: int, stop: int
    ) -> Iterator[Prepared | Rejection]:
        """Check many messages at once, and halve the range until the ones at fault are found."""
        mail = whole.part(start, stop)
        candidates = mail.messages
        if any(mail.only_label):
            candidates = select(candidates, list(compress(count(), map(not_, mail.only_label))))
        try:
            mail.check()
            columns = self._flatten(candidates)
        except RefusalError as error:
            if stop - start > 1:
                yield from self._read(whole, times, start, (start + stop) // 2)
                yield from self._read(whole, times, (start + stop) // 2, stop)
                return
            yield start, error
            if whole.drop_bad_label(start):
                self.join.count_refused(1)
                yield from (one for one in self._read(whole, times, start, stop) if _is_rows(one))
            return
        labels, namings = self._tenure.take(mail.labels)
        labelled, kinds = labels != NO_CLASS, np.zeros(len(labels), np.uint8)
        keys = np.full(len(labels), NO_KEY)
        instant = labelled.all() and not any(mail.only_label)
        if self.join.needs_ids or not instant or self._shapes.has_seen_waiting:
            digests = mail.digests()
            kinds = self._shapes.kinds(mail.outlines, labelled, digests != NO_KEY, mail.only_label)
            keys = digests if self.join.needs_ids or not instant or kinds.any() else keys
        times = None if times is None else times[start:stop]
        plan = self._plan(keys, labels, kinds, times)
        is_event, ids = plan.steps["is_event"], mail.ids
        # An event that has no label and cannot get one is only scored.
        teaches = plan.steps["slot"][is_event] != NOWHERE
        if len(teaches) < len(ids):
            positions = plan.steps["position"][is_event]
            ids = list(map(ids.__getitem__, positions.tolist()))
            times = None if times is None else times[positions]
            if len(ids) < len(candidates):
                columns = self._flatten(select(mail.messages, positions.tolist()))
        learn = bool(teaches.all()) or teaches.tolist()
        yield self._prepare(plan, namings, start, ids, columns, times, learn)

    def read_table(
        self, features: Any, keys: NDArray[np.int64], labels: Indexed, kinds: NDArray[Any]
    ) -> Prepared:
        """Take messages as arrays, with a row of an Arrow batch for each event among them."""
        flattener = self.encoder.flattener(raw=self.with_records)
        flattener.add_arrow(features)
        times = all_times = None
        if self.time_field:
            times, all_times = self._read_times(features), np.full(len(keys), np.nan)
            all_times[kinds == EVENT] = times
        numbers, namings = self._tenure.take(labels)
        plan = self._plan(keys, numbers, kinds, all_times)
        return self._prepare(plan, namings, 0, [None] * len(features), flattener.columns, times)

    def _read_times(self, features: Any) -> Times:
        assert self.time_field is not None
        return read_times(
            from_arrow(features.column(self.time_field)), self.encoder.dates(self.time_field)
        )

    def _times(self, messages: Messages, timestamps: Sequence[int] | None) -> Times | None:
        if not self.time_field:
            if timestamps is None or self.counts_events:
                return None
            stamps = np.array(timestamps, float)
            return np.where(stamps > 0, stamps / 1000, np.nan)
        values = pluck_fields(messages, field_name(self.time_field))
        return read_times(values, self.encoder.dates(self.time_field))

    def _plan(
        self, keys: NDArray[Any], labels: NDArray[Any], kinds: NDArray[Any], times: Times | None
    ) -> Plan:
        plan = self.join.plan(Log(keys, labels, kinds, np.empty(0) if times is None else times))
        self.class_counts += np.bincount(plan.steps["truth"] + 1, minlength=MAX_CLASSES + 1)[1:]
        return plan

    def _flatten(self, events: Messages) -> dict[str, Column]:
        flattener = self.encoder.flattener(self._special, raw=self.with_records)
        if not isinstance(events, Alike):
            flattener.add_events(events)
        elif events:
            flattener.add_tree(events.tree)
        self.encoder.check_room(flattener.columns)
        return flattener.columns

    def _prepare(
        self,
        plan: Plan,
        namings: list[Naming],
        start: int,
        ids: Sequence[Any],
        columns: dict[str, Column],
        times: Times | None,
        learn: bool | list[bool] = True,
    ) -> Prepared:
        encoder, records = self.encoder, None
        if self.with_records:
            records = encoder.records(columns, len(ids))
        encoded = encoder.encode(columns, len(ids), learn=learn)
        if not self.learning:
            plan.steps["lesson"] = plan.steps["truth"] = plan.steps["retracted"] = NO_CLASS
        if not self.entities.options.no_entities:
            encoded = self.entities.enrich(encoder, columns, encoded, times, plan.truths())
            self.entities.waiting.drop_before(self.join.oldest)
            self.entities.waiting.thin(self.join.needed)
        if records:
            self._describe(records, encoded.values)
        return Prepared(plan, namings, start, ids, encoded, self.columns(), records)

    def _describe(self, records: list[Record], values: NDArray[np.float64]) -> None:
        if self.entities.revision:
            for record, row in zip(records, values, strict=False):
                record |= self.entities.described(row.tolist())

    def _layout(self) -> Layout:
        return self.encoder.layout._replace(categories=self.entities.categories(self.encoder))

    def columns(self) -> Columns:
        encoder, entities = self.encoder, self.entities
        if self._columns_of != (entities.revision, encoder.names):
            self._columns_of = entities.revision, list(encoder.names)
            self._columns = Columns(encoder, entities.names(encoder), entities.sources(encoder))
        return self._columns

    def peek(self, events: Messages, timestamps: Sequence[int] | None) -> tuple[Rows, list[Record]]:
        """The row that each event would get if it came next. Nothing changes."""
        encoder, size, records = self.encoder, len(events), []
        columns = self._flatten(events)
        if self.with_records:
            records = encoder.records(columns, size)
        values = encoder.encode(columns, size, learn=False).values
        values = self.entities.peek(encoder, columns, values, self._times(events, timestamps))
        self._describe(records, values)
        return Rows(self._layout(), values, np.full(size, NO_CLASS, np.int32), dry=True), records

    def get_state(self) -> State:
        return {
            "join": self.join.get_state(),
            "tenure": self._tenure.get_state(),
            "shapes": self._shapes.get_state(),
            "traces": self.entities.waiting.get_state(),
            "learning": self.learning,
            "counts_events": self.counts_events,
            "labels": self.class_counts.tolist(),
        }

    def set_state(self, state: State) -> None:
        self.join.set_state(state["join"])
        self._shapes.set_state(state["shapes"])
        self.counts_events = state["counts_events"]
        self.class_counts[: len(state["labels"])] = state["labels"]
        self.learning = state["learning"]
        if state["tenure"]:
            self.entities.waiting.set_state(state["traces"])
            self._tenure.set_state(state["tenure"])


def _is_rows(item: Prepared | Rejection) -> bool:
    return isinstance(item, Prepared)
