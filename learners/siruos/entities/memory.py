"""Adds to each encoded row what is remembered of the entities that it names."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.engine.contract import NO_CLASS, State
from siruos.entities.plan import MAX_ENTITIES, Addition, Plan, Stage
from siruos.entities.recall import Recall
from siruos.entities.survey import Survey, number_columns, width_at
from siruos.entities.work import COMMONEST, Scheme, Work, make_scheme, make_work
from siruos.errors import SiruosError
from siruos.labels.join import Steps
from siruos.labels.packing import Slots
from siruos.labels.queue import NOWHERE
from siruos.labels.shelf import Shelf
from siruos.options import Options
from siruos.reading.columns import Column, field_name
from siruos.reading.encoder import Encoded, Encoder
from siruos.reading.hashes import Hashes, hash_values

VERSION = 1

Floats = NDArray[np.float64]


class EntityMemory:
    """Its state and its features follow from the steps alone, however they are batched."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.named = list(dict.fromkeys(map(_entity_name, options.entity)))
        if len(self.named) > MAX_ENTITIES:
            raise SiruosError(f"--entity can be given {MAX_ENTITIES} times at most.")
        self._default_label: str | None = None
        """That of the saved model."""
        self._scheme: tuple[Stage, list[str], Scheme] | None = None
        self.plan = Plan(timed=False)
        self.survey = Survey(bool(self.named))
        self.recall = Recall(options.entity_mb)
        self.waiting = Shelf(np.uint64, 0)
        """The trace of each event that waits for its label."""
        self.traces: Hashes = np.zeros((0, 1), np.uint64)
        """For each step of the last batch: its event's time, then the key of each entity."""

    @property
    def revision(self) -> int:
        """Rises whenever `readings` may have changed. It is 0 while there are no entities."""
        return len(self.plan.additions) and self.survey.review

    @property
    def nbytes(self) -> int:
        return self.recall.nbytes

    def names(self, encoder: Encoder) -> list[str]:
        """What each column of the enriched rows is called."""
        return self.plan.names(encoder.names)

    def sources(self, encoder: Encoder) -> list[int]:
        """For each column of the enriched rows, the encoder's column that it is, or -1."""
        sources = np.full(len(encoder.names) + self.plan.stage.added, -1)
        sources[self.plan.places(len(encoder.names))] = np.arange(len(encoder.names))
        return list(sources.tolist())

    def readings(self) -> dict[str, str]:
        """How the fields that the memory uses are being read, in place of the encoder's words."""
        stage = self.plan.stage
        return (
            dict.fromkeys(stage.measures, "number, compared with each entity's habit")
            | dict.fromkeys(stage.contexts, "category, compared with an entity's habit")
            | dict.fromkeys(stage.entities, "entity")
            | dict.fromkeys(self.survey.absent, "entity, but missing from the latest events")
        )

    def described(self, row: Sequence[float]) -> dict[str, float]:
        """The features that an enriched row knows, by name."""
        features = self.plan.features.items()
        return {one.name: row[at] for at, one in features if at < len(row) and row[at] == row[at]}

    def word(self, encoder: Encoder, column: int, row: Floats) -> str | None:
        """A feature's value in an enriched row, in words. None if the column is the encoder's."""
        if (feature := self.plan.features.get(column)) is None:
            return None
        (own,) = number_columns(encoder, [feature.measure])
        measure = math.nan if own < 0 else row[self.plan.places(own + 1)[own]]
        return feature.word(row[column], self.plan.timed, measure)

    def enrich(
        self,
        encoder: Encoder,
        columns: Mapping[str, Column],
        encoded: Encoded,
        times: Floats | None,
        steps: Steps,
    ) -> Encoded:
        """The new events' rows in the learners' layout. It takes in the events and the labels.

        `times` are the events' seconds. If the first events have none, the memory counts events.
        """
        self.traces = np.zeros((len(steps.labels), 1), np.uint64)
        if self.options.no_entities:
            return encoded
        size, hashes_of = len(encoded.values), hasher(columns, len(encoded.values))
        added, first, width = self.plan.stage.added, self.survey.events, width_at(encoded, 0)
        grown = {0: self.plan.stage} if size and self.begin(times is not None, width) else {}
        stages = {0: self.plan.stage}
        for row in self.survey.observe(self.plan, encoder, columns, encoded, hashes_of):
            grown[row] = stages[row + 1] = self.plan.stage
        if not self.plan.additions:
            return encoded
        out = np.empty((size, encoded.values.shape[1] + self.plan.stage.added))
        times = self._times(times, first, size)
        self.traces = np.zeros((len(steps.labels), 1 + len(self.plan.stage.entities)), np.uint64)
        # A stage begins with the step after the event that brought it.
        begins = [np.flatnonzero(steps.is_event)[row - 1] + 1 for row in stages if row]
        for stage, rows, part in zip(
            stages.values(),
            starmap(slice, pairwise([*stages, size])),
            starmap(slice, pairwise([0, *begins, len(steps.labels)])),
            strict=True,
        ):
            work = make_work(
                self.scheme(encoder, stage),
                (steps.is_event[part], steps.labels[part], steps.retracted[part]),
                self.traces[part],
                encoded.values[rows],
                _hashes(stage, hashes_of, size)[rows],
                times[rows],
                out[rows],
            )
            self.recall.prepare(work)
            if stage.entities:
                self._keep_traces(work, steps.slots[part], 1 + len(stage.entities))
                self.advance(work, encoder)
        before, own, growth = (
            self.plan.categories(encoded.categories, added),
            encoded.categories,
            {},
        )
        for row in sorted({*encoded.growth, *grown}):
            own, added = encoded.growth.get(row, own), grown[row].added if row in grown else added
            growth[row] = self.plan.categories(own, added)
        return Encoded(out, before, growth)

    def peek(
        self, encoder: Encoder, columns: Mapping[str, Column], values: Floats, times: Floats | None
    ) -> Floats:
        """The row that `enrich` would give each event if it came next. Nothing changes."""
        stage = self.plan.stage
        if not stage.entities:
            return values
        times = self._times(times, self.survey.events, 1) + np.zeros(len(values))
        size, out = len(values), np.empty((len(values), values.shape[1] + stage.added))
        traces = np.zeros((size, 1 + len(stage.entities)), np.uint64)
        hashes = _hashes(stage, hasher(columns, size), size)
        work = make_work(self.scheme(encoder, stage), None, traces, values, hashes, times, out)
        self.recall.prepare(work)
        self.advance(work, encoder)
        return out

    def advance(self, work: Work, encoder: Encoder) -> None:
        """Finish the rows that `recall` has prepared, and take in the steps."""
        label = self.options.default_label or self._default_label
        work.ordinary[0] = COMMONEST if label is None else encoder.classes.find(label)
        self.recall.advance(work)

    def categories(self, encoder: Encoder) -> tuple[int, ...]:
        """`Layout.categories` of the enriched rows as things stand."""
        return self.plan.categories(encoder.categories, self.plan.stage.added)

    def take_in(self, encoder: Encoder, traces: Hashes, labels: NDArray[np.int32]) -> None:
        """Add labels that another model has joined, with their rows of its `traces`.

        Keys go by their entity's name, so they need not be in this memory's order.
        """
        if (stage := self.plan.stage).entities:
            steps = np.zeros(len(labels)), labels, np.full_like(labels, NO_CLASS)
            scheme, rows = self.scheme(encoder, stage), np.zeros((0, 0))
            traces, hashes = np.array(traces, order="C"), rows.view(np.uint64)
            self.advance(make_work(scheme, steps, traces, rows, hashes, np.zeros(0), rows), encoder)

    def begin(self, timed: bool, width: int) -> bool:
        """At the first event, settle the clock and add named entities. True if there are any."""
        if self.survey.events or self.plan.additions:
            return False
        self.plan = Plan(timed)
        for name in self.named:
            self.plan.add(Addition("entity", name), width)
        return bool(self.named)

    def _times(self, times: Floats | None, first: int, size: int) -> Floats:
        if not self.plan.timed:
            return np.arange(first, first + size, dtype=float)
        return np.full(size, np.nan) if times is None else np.array(times, float)

    def scheme(self, encoder: Encoder, stage: Stage) -> Scheme:
        """The same object for as long as nothing grows."""
        if not (self._scheme and self._scheme[0] is stage and self._scheme[1] == encoder.names):
            own = self.plan.places(len(encoder.names))
            ids = [name in stage.hidden and part != "gap" for name, part, _ in encoder.meanings()]
            columns = own, own[np.array(ids, bool)], number_columns(encoder, stage.measures)
            self._scheme = stage, list(encoder.names), make_scheme(stage, *columns)
        return self._scheme[2]

    def _keep_traces(self, work: Work, slots: Slots, width: int) -> None:
        """Keep the traces of the events that will wait, and fetch those of the late labels."""
        if len(waits := np.flatnonzero(work.is_event & (slots != NOWHERE))):
            self.waiting.put(slots[waits], work.traces.take(waits, axis=0)[:, :width])
        if len(work.times) < len(slots):
            self.waiting.fill(work.traces, slots, ~work.is_event)

    def get_state(self) -> State | None:
        """All but `waiting`, which belongs with the events that wait. None if it is turned off."""
        if self.options.no_entities:
            return None
        return {
            "version": VERSION,
            "named": list(self.named),
            "default_label": self.options.default_label or self._default_label,
            "plan": self.plan.get_state(),
            "survey": self.survey.get_state(),
            "recall": self.recall.get_state(),
        }

    @classmethod
    def from_state(cls, state: State | None, options: Options, encoder: Encoder) -> "EntityMemory":
        """Go on with what a model remembers. One that has no memory goes on without."""
        wanted = cls(options)
        if state is None:
            if wanted.named:
                raise SiruosError(
                    "--entity is given, but the saved model was trained without entity memory. "
                    "Leave the option out, or train a new model."
                )
            return cls(dataclasses.replace(options, no_entities=True))
        if state["version"] != VERSION:
            raise SiruosError(
                f"The entity memory has format version {state['version']}, and this siruos reads "
                f"{VERSION}. Use the siruos that wrote it."
            )
        plan = Plan.from_state(state["plan"], len(encoder.names))
        held = plan.stage.entities or state["named"]
        if (options.no_entities and held) or (wanted.named and {*wanted.named} != {*held}):
            raise SiruosError(
                f"The saved model remembers {', '.join(held) or 'no entities'}, which "
                f"{'--no-entities' if options.no_entities else '--entity'} cannot change. "
                "Leave the option out, or train a new model."
            )
        wanted.named, wanted.plan = list(state["named"]), plan
        wanted._default_label = state["default_label"]
        wanted.survey = Survey.from_state(state["survey"])
        wanted.recall.set_state(state["recall"])
        return wanted


def _entity_name(text: Any) -> str:
    parts = [part.strip() for part in text.split("+")] if isinstance(text, str) else [""]
    if not all(parts):
        raise SiruosError(f"--entity takes a field's name, or several joined by +, not {text!r}.")
    return "+".join(map(field_name, parts))


def hasher(columns: Mapping[str, Column], size: int) -> Callable[[str], Hashes]:
    known: dict[str, Hashes] = {}

    def hashes_of(name: str) -> Hashes:
        if name not in known:
            there = name in columns
            known[name] = hash_values(columns[name]) if there else np.zeros(size, np.uint64)
        return known[name]

    return hashes_of


def _hashes(stage: Stage, hashes_of: Callable[[str], Hashes], size: int) -> Hashes:
    hashes = np.empty((size, len(stage.fields)), np.uint64)
    for column, name in enumerate(stage.fields):
        hashes[:, column] = hashes_of(name)
    return hashes
