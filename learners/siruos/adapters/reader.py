"""Dictionaries and tables as learners' rows: the pipeline's reading and entity memory."""

import dataclasses
import datetime
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.adapters import arguments
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.entities.features import Feature
from siruos.entities.hints import names_another_time
from siruos.entities.memory import EntityMemory
from siruos.entities.one_by_one import OneByOne
from siruos.errors import SiruosError
from siruos.labels.join import Steps
from siruos.options import Options
from siruos.reading.columns import WRAPPER, Column, Flattener, as_list, field_name
from siruos.reading.encoder import Encoded, Encoder
from siruos.reading.hashes import Hashes
from siruos.reading.messages import pluck_field
from siruos.reading.patterns import Patterns
from siruos.reading.times import is_time, read_time, read_times

FRAME_ROWS = 4_096

Event = Mapping[Any, Any]
Moment = float | str | datetime.datetime | None


class Sighted(NamedTuple):
    """An event that the memory has taken in."""

    values: list[float]
    trace: Hashes | None


class Reader:
    """One stream's encoder, entity memory and time field."""

    def __init__(self, options: Options | None = None, state: State | None = None) -> None:
        """`state` is a saved model, or what `get_state` gave."""
        self.options = options = options or Options()
        if state is None:
            self.encoder = Encoder(options.categorical, options.numeric, options.ignore)
            self._memory, self.time_field = EntityMemory(options), options.time_field
        else:
            self.encoder = Encoder.from_state(state["encoder"])
            self._memory = EntityMemory.from_state(state.get("entities"), options, self.encoder)
            self.time_field = state.get("time_field")
        self.single = OneByOne(self._memory, self.encoder)
        self._layouts = (Layout(), 0, Layout())

    @classmethod
    def of(cls, **given: Any) -> "Reader":
        """From the arguments of `with_fields`."""
        for name in ("categorical", "numeric", "ignore", "entity"):
            given[name] = arguments.names(name, given.get(name, ()))
        if not isinstance(given.get("time_field"), str | None):
            raise SiruosError(f"time_field must be a field's name, not {given['time_field']!r}.")
        if not isinstance(given.get("entity_mb", 1), int | float):
            raise SiruosError(f"entity_mb must be a number, not {given['entity_mb']!r}.")
        return cls(Options(**given))

    @property
    def memory(self) -> EntityMemory:
        self.single.flush()
        return self._memory

    @property
    def is_blank(self) -> bool:
        return self.encoder.is_blank and self.options == Options() and not self.memory.survey.events

    @property
    def layout(self) -> Layout:
        """The same object for as long as nothing grows."""
        own, added = self.encoder.layout, self._memory.plan.stage.added
        if not added:
            return own
        if self._layouts[0] is not own or self._layouts[1] != added:
            categories = self._memory.categories(self.encoder)
            self._layouts = own, added, own._replace(categories=categories)
        return self._layouts[2]

    @property
    def features(self) -> dict[int, Feature]:
        """By their column in a row."""
        return self._memory.plan.features

    def described(self, row: list[float]) -> dict[str, float]:
        return self._memory.described(row)

    def names(self) -> list[str]:
        return self._memory.names(self.encoder)

    def readings(self) -> dict[str, str]:
        clock = {self.time_field: "time"} if self.time_field and self._memory.revision else {}
        return self.encoder.readings() | self._memory.readings() | clock

    def peek_one(self, x: Event, t: Moment = None) -> list[float]:
        """An event's row, if it came next. Nothing changes."""
        values = self.encoder.encode_one(x, learn=False)
        if not self._memory.plan.stage.added:
            return values
        return self.single.peek(x, values, self._time(x, t))

    def take_one(self, x: Event, t: Moment, label: Any = None) -> tuple[Sighted, int]:
        """Remember an event, and its label if it has one. Also gives the label's class."""
        values = self.encoder.encode_one(x, learn=True)
        number = NO_CLASS if label is None else self.encoder.classes.add(label)
        if self.single.spare:
            self.single.spare -= 1
            return Sighted(values, None), number
        if self.single.is_new:
            self._choose_time_field(self.single.flatten([x]))
            self.single.begin(t is not None or self.time_field is not None)
        time = self._time(x, t) if self._memory.plan.stage.added else np.nan
        return Sighted(*self.single.take(x, values, time, number)), number

    def take_late(self, sighted: Sighted, label: int) -> list[float]:
        """Remember an earlier event's label. Gives the row that it had, in today's layout."""
        self.single.take_late(sighted.trace, label)
        return sighted.values + [np.nan] * (len(self.layout.categories) - len(sighted.values))

    def peek_many(self, frame: Any) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Parts of a Narwhals frame, each after its offset. No row knows of the others."""
        for offset in range(0, len(frame), FRAME_ROWS):
            columns = self._columns(part := frame[offset : offset + FRAME_ROWS])
            values = self.encoder.encode(columns, len(part), learn=False).values
            yield offset, self._memory.peek(self.encoder, columns, values, self._times(part))

    def take_many(self, part: Any, steps: Steps) -> Encoded:
        """Remember a frame's rows, which are the new events among the steps."""
        columns, memory = self._columns(part), self.memory
        encoded = self.encoder.encode(columns, len(part))
        if self.single.is_new and len(part):
            self._choose_time_field(self.single.flatten(part[:1].rows(named=True)))
        times = None if memory.options.no_entities else self._times(part)
        enriched = memory.enrich(self.encoder, columns, encoded, times, steps)
        self.single.flush()
        return enriched

    def find_times(self, frame: Any) -> NDArray[np.float64] | None:
        """The times of a whole table that is yet to be taken."""
        self._choose_time_field(self.single.flatten(frame[:1].rows(named=True)))
        return self._times(frame)

    def _columns(self, part: Any) -> dict[str, Column]:
        flattener = self.encoder.flattener()
        if len(part):
            flattener.add_frame(part)
        return flattener.columns

    def _choose_time_field(self, first: Mapping[str, Column]) -> None:
        self.time_field = self.time_field or time_field_of(first)

    def _time(self, x: Event, t: Moment) -> float:
        if t is not None or self.time_field is None:
            return read_time(t)
        name = field_name(self.time_field)
        value = pluck_field(x if type(x) is dict else dict(x), name)
        return read_time(value, self.encoder.dates(name))

    def _times(self, part: Any) -> NDArray[np.float64] | None:
        if self.time_field is None:
            return None
        name = field_name(self.time_field)
        top = Patterns([name.partition(".")[0], name]).match
        holders = [one for one in part.columns if top(field_name(str(one))) or one == WRAPPER]
        flattener = Flattener(lambda _: False)  # A time counts even if it is ignored as a feature.
        if holders and len(part):
            flattener.add_frame(part[holders])
        return read_times(flattener.columns.get(name, [None] * len(part)), self.encoder.dates(name))

    def get_state(self) -> State:
        return {
            "encoder": self.encoder.get_state(),
            "entities": self.memory.get_state(),
            "time_field": self.time_field,
        }

    def blank(self) -> "Reader":
        """A reader with the same options and overrides that has seen nothing."""
        rules: Any = {name: tuple(rule.patterns) for name, rule in self.encoder.rules.items()}
        return Reader(dataclasses.replace(self.options, **rules))


def time_field_of(first: Mapping[str, Column]) -> str | None:
    """The field of the first event that says when it happened.

    One event shows no order, so of several it is the latest with a time of day.
    """
    values = {name: as_list(column)[0] for name, column in first.items()}
    times = {
        name: read_time(value)
        for name, value in values.items()
        if is_time(name, value) and not names_another_time(name)
    }
    return max(
        sorted(times), key=lambda name: (times[name] % 86_400 > 0, times[name]), default=None
    )


def steps_at_once(labels: NDArray[np.int32]) -> Steps:
    """Events that bring their labels with them."""
    size = len(labels)
    return Steps(
        np.ones(size, bool), np.zeros(size, np.int64), labels, np.full_like(labels, NO_CLASS)
    )
