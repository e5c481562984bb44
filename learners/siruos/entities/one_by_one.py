"""Feeds a memory one event at a time, with the results of a batch but not its fixed costs."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from siruos.engine.contract import NO_CLASS
from siruos.entities.memory import EntityMemory, hasher
from siruos.entities.plan import Stage
from siruos.entities.work import Work, make_work
from siruos.reading.columns import CONTAINERS, Column, as_list
from siruos.reading.encoder import Encoded, Encoder
from siruos.reading.hashes import Hashes, hash_value

_BACKLOG = 512

Event = Mapping[Any, Any]


class OneByOne:
    """The survey gets its events in batches, which end where it decides."""

    def __init__(self, memory: EntityMemory, encoder: Encoder) -> None:
        self._memory, self._encoder = memory, encoder
        self._events: list[Event] = []
        self._rows: list[list[float]] = []
        self._work: Work | None = None
        """It has one step, and is used again and again."""
        self.spare = self._granted = 0
        """So many of the next events need only be counted, which is done by lowering this."""
        self.flush()

    @property
    def is_new(self) -> bool:
        return not (self._memory.survey.events or self._events)

    def begin(self, timed: bool) -> None:
        self._memory.begin(timed, len(self._encoder.names))

    def take(
        self, event: Event, values: list[float], time: float, label: int
    ) -> tuple[list[float], Hashes | None]:
        """Remember an event. Gives its enriched row and its trace."""
        memory, time = self._memory, self._clock(time)
        stage, survey = memory.plan.stage, memory.survey
        if self._granted:
            self.flush()
        if survey.sketches or not 0 < survey.events < survey.start:
            self._events.append(_copy(event))
            self._rows.append(values)
            due = survey.events + len(self._events) in (1, survey.review)
            if due or len(self._events) == _BACKLOG:
                self.flush()
        else:
            survey.events += 1
        row, trace = values, None
        if stage.entities:
            work = self._run(stage, event, values, time, label, dry=False)
            row, trace = work.out[0].tolist(), work.traces.copy()
        if memory.plan.stage is not stage:  # The features that this event has brought come last.
            row = row + [math.nan] * (memory.plan.stage.added - stage.added)
        return row, trace

    def peek(self, event: Event, values: list[float], time: float) -> list[float]:
        stage, time = self._memory.plan.stage, self._clock(time)
        row: list[float] = self._run(stage, event, values, time, NO_CLASS, True).out[0].tolist()
        return row

    def take_late(self, trace: Hashes | None, label: int) -> None:
        """Remember the label of an event that `take` has given this trace."""
        if (stage := self._memory.plan.stage).entities:
            work = self._work_for(stage)
            work.traces.fill(0)
            if trace is not None:
                work.traces[:, : trace.shape[1]] = trace[:, : work.traces.shape[1]]
            work.is_event[0], work.dry[0], work.labels[0] = False, False, label
            self._memory.advance(work, self._encoder)

    def _run(
        self, stage: Stage, event: Event, values: list[float], time: float, label: int, dry: bool
    ) -> Work:
        work = self._work_for(stage)
        work.is_event[0], work.dry[0], work.labels[0], work.times[0] = True, dry, label, time
        work.values[0] = values
        for column, name in enumerate(stage.fields):
            work.hashes[0, column] = hash_value(self._value(event, name))
        self._memory.recall.prepare(work)
        self._memory.advance(work, self._encoder)
        return work

    def _work_for(self, stage: Stage) -> Work:
        scheme = self._memory.scheme(self._encoder, stage)
        if self._work is None or self._work.scheme is not scheme:
            traces = np.zeros((1, 1 + len(stage.entities)), np.uint64)
            values, out = (np.empty((1, len(scheme.own) + more)) for more in (0, stage.added))
            hashes = np.empty((1, len(stage.fields)), np.uint64)
            self._work = make_work(scheme, None, traces, values, hashes, np.empty(1), out)
        return self._work

    def flush(self) -> None:
        """Bring the memory up to date. Call it before and after anything else changes that."""
        memory, survey = self._memory, self._memory.survey
        survey.events += self._granted - self.spare
        if self._events:
            self._survey()
        idle = survey.events and not (survey.sketches or memory.plan.additions)
        spare = max(0, survey.start - survey.events) if idle else 0
        self.spare = self._granted = sys.maxsize if memory.options.no_entities else spare

    def _survey(self) -> None:
        events, rows, self._events, self._rows = self._events, self._rows, [], []
        values = np.full((len(rows), len(self._encoder.names)), np.nan)
        for number, row in enumerate(rows):
            values[number, : len(row)] = row
        columns, memory = self.flatten(events), self._memory
        encoded, hashes_of = (
            Encoded(values, self._encoder.categories, {}),
            hasher(columns, len(rows)),
        )
        list(memory.survey.observe(memory.plan, self._encoder, columns, encoded, hashes_of))

    def flatten(self, events: Sequence[Event]) -> dict[str, Column]:
        flattener = self._encoder.flattener(raw=True)
        flattener.add_events([dict(event) for event in events])
        return flattener.columns

    def _value(self, event: Event, name: str) -> Any:
        """A field's value, however the event nests it."""
        value = event.get(name)
        if value is None or isinstance(value, CONTAINERS):
            return as_list(self.flatten([event]).get(name, [None]))[0]
        return None if self._encoder.rules["ignore"].match(name) else value

    def _clock(self, time: float) -> float:
        return (
            time
            if self._memory.plan.timed
            else self._memory.survey.events + len(self._events) + 0.0
        )


def _copy(event: Event) -> dict[Any, Any]:
    """The caller may change its dictionary before the survey has seen it."""
    return {key: _copy(one) if type(one) is dict else one for key, one in event.items()}
