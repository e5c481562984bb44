"""Events as rows of numbers. The rows are the same however the events are batched."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np

from siruos.engine.contract import Layout, State
from siruos.errors import SiruosError
from siruos.options import MAX_FIELDS, MAX_NAME_LENGTH
from siruos.reading.batch import Batch, Encoded, joined
from siruos.reading.bulk import Floats, Mask
from siruos.reading.classes import Classes
from siruos.reading.columns import (
    CONTAINERS,
    Column,
    Flattener,
    as_list,
    cells,
    cut,
    field_name,
    paths_of,
    too_many_fields,
)
from siruos.reading.field import GAP, Field, Kind
from siruos.reading.migration import from_format_1
from siruos.reading.patterns import Patterns
from siruos.reading.places import REVIEW, Places
from siruos.reading.row import finish_row
from siruos.reading.slots import Slots
from siruos.reading.spelling import Spelling, resolved, spellings_in
from siruos.reading.times import Dates, dates_of
from siruos.reading.values import is_missing

__all__ = ["Encoded", "Encoder"]

Meaning = tuple[str, str, list[int]]
"""A column's field, its part ("number", "code" or "gap"), and the hash behind each code."""

_FORMAT = 2


class Encoder:
    """The fields and classes of one stream."""

    def __init__(
        self,
        categorical: Iterable[str] = (),
        numeric: Iterable[str] = (),
        ignore: Iterable[str] = (),
    ) -> None:
        self.classes = Classes()
        self.rules = {
            "categorical": Patterns(categorical),
            "numeric": Patterns(numeric),
            "ignore": Patterns(ignore),
        }
        self._layout = Layout()
        self._fields: dict[str, Field] = {}
        self._dropped: list[str] = []
        self.plain_paths: dict[str, str] = {}
        """The field at each path whose values need only be turned into floats."""
        self.revision = 0
        """Rises whenever a batch may have changed how a field is read."""
        self._places = Places()
        self._slots = Slots()
        self._spellings: dict[str, Spelling] = {}
        """What a file's survey has decided, also of fields that have no place yet."""
        self._adopted: Any = None

    def __contains__(self, name: str) -> bool:
        """Whether a key has earned a place as a field."""
        return name in self._fields

    @property
    def names(self) -> list[str]:
        """The field behind each column."""
        return self._slots.names

    @property
    def categories(self) -> tuple[int, ...]:
        return self._slots.categories

    @property
    def layout(self) -> Layout:
        """The same object for as long as nothing grows."""
        layout, categories, indexes = self._layout, self._slots.categories, self.classes.indexes
        if layout.categories is not categories or layout.indexes is not indexes:
            layout = self._layout = Layout(categories, len(indexes), indexes)
        return layout

    @property
    def is_blank(self) -> bool:
        return not self.classes and not any(rule.patterns for rule in self.rules.values())

    def readings(self) -> dict[str, str]:
        """How each field is being read."""
        readings = {name: self._fields[name].reading for name in sorted(self._fields)}
        return readings | dict.fromkeys(self._dropped, "ignored")

    def lacking(self) -> list[str]:
        """The model's usual fields that none of the last 100 learned events has had."""
        return [name for name in self._places.lacking() if name not in self._dropped]

    def text_of(self, column: int, code: float) -> str | None:
        """The category that a value of a column stands for, unless only its hash is kept."""
        name = self.names[column]
        if self._slots.of["code"].get(name) != column or math.isnan(code):
            return None
        return self._fields[name].texts.get(int(code))

    def meanings(self) -> list[Meaning]:
        """What each column holds, in terms that another encoder can `translate`."""
        meanings: list[Meaning] = [(name, "", []) for name in self.names]
        for part, columns in self._slots.of.items():
            for name, column in columns.items():
                codes = self._fields[name].categories.codes if part == "code" else ()
                meanings[column] = name, part, list(codes)
        return meanings

    def translate(self, values: Floats, meanings: Iterable[Meaning]) -> Floats:
        """Another encoder's rows in this one's columns. What it does not know is missing."""
        rows = np.tile(self._slots.blank, (len(values), 1))
        for theirs, (name, part, keys) in zip(values.T, meanings, strict=False):
            if (column := self._slots.of.get(part, {}).get(name)) is None:
                continue
            if part == "code":
                codes = self._fields[name].categories.codes
                table = np.array([*(codes.get(key, math.nan) for key in keys), math.nan])
                theirs = table[np.fmin(theirs, len(keys)).astype(np.intp)]
            np.copyto(rows[:, column], theirs, where=~np.isnan(theirs))
        return rows

    def spelling(self, name: str) -> Spelling:
        """How a field writes its numbers."""
        field = self._fields.get(name)
        return field.spelling if field else self._spellings.get(name, Spelling())

    def dates(self, name: str) -> Dates:
        """How a field writes its dates, for `read_times`."""
        return dates_of(name, self.spelling(field_name(name)).day_first)

    def adopt(self, schema: Any) -> None:
        """`spell` as the metadata of an Arrow schema says."""
        if self._adopted is not None and schema.equals(self._adopted, check_metadata=True):
            return
        self._adopted = schema
        self.spell(spellings_in(schema))

    def spell(self, spellings: Mapping[str, Spelling]) -> None:
        """Keep these spellings, for the fields that have none yet."""
        for path, spelling in spellings.items():
            if spelling == Spelling():
                continue
            self._spellings.setdefault(name := field_name(path), spelling)
            if name in self._fields and self._fields[name].spelling == Spelling():
                self._fields[name].spelling = spelling

    def ignore(self, patterns: Iterable[str]) -> None:
        """Replace the patterns of fields to ignore. A field that has columns keeps them, empty."""
        rule = self.rules["ignore"] = Patterns(patterns)
        self._dropped = list(filter(rule.match, self._fields))
        self.plain_paths.clear()
        self._note_plain(self._fields.values())
        self.revision += 1

    def flattener(self, special: Collection[str] = (), *, raw: bool = False) -> Flattener:
        """A collector of columns for `encode`. With `raw`, it keeps all values as they are."""
        plain = None if raw else self.plain_paths
        return Flattener(self.rules["ignore"].match, plain, special, self.adopt)

    def check_room(self, columns: Mapping[str, Column]) -> None:
        """Raise if one row has more fields than a model can."""
        if len(columns) > MAX_FIELDS:
            filled = chain.from_iterable(map(cells, columns.values()))
            widths = Counter(row for row, value in filled if value is not None)
            if max(widths.values(), default=0) > MAX_FIELDS:
                raise too_many_fields(max(columns))

    def check_rules(self) -> None:
        """Raise if an override names a field that is already being read another way."""
        for name, field in self._fields.items():
            if (kind := self._declared_kind(name)) not in ("unknown", field.kind):
                raise SiruosError(
                    f"--{kind} fits the field {name!r}, but the saved model reads it another "
                    "way. Leave the option out, or train the model with it."
                )

    def encode(
        self, columns: Mapping[str, Column], rows: int, *, learn: bool | list[bool] = True
    ) -> Encoded:
        """Encode a batch. `learn` says, of all rows or of each, if they may change anything."""
        if not rows:
            return Encoded(np.zeros((0, len(self.names))), self.categories, {})
        if learn:
            self.check_room(columns)
        learning = np.array(learn) if isinstance(learn, list) else np.full(rows, learn)
        places = self._places
        if not places.may_dismiss(int(np.count_nonzero(learning)), len(columns)):
            return self._encode(columns, learning)
        reviews = learning & ((places.rows + np.cumsum(learning)) % REVIEW == 0)
        parts, start = [], 0
        for stop in sorted({*(np.flatnonzero(reviews) + 1).tolist(), rows}):
            part = {name: cut(column, start, stop) for name, column in columns.items()}
            parts.append(self._encode(part, learning[start:stop]))
            if reviews[stop - 1]:
                self._review()
            start = stop
        return joined(parts)

    def _encode(self, columns: Mapping[str, Column], learning: Mask) -> Encoded:
        batch = Batch(self._fields, self._places, self._slots, learning)
        if not columns.keys() <= self._fields.keys() and learning.any():
            asking = {name: columns[name] for name in columns.keys() - self._fields.keys()}
            batch.admit(asking, self._add_field)
        batch.read(columns)
        batch.attend(columns, self._dropped)
        if batch.changed:
            self.revision += 1
            self._note_plain(batch.changed)
        return batch.write(columns)

    def encode_one(self, event: Mapping[Any, Any], *, learn: bool) -> list[float]:
        """Encode one event as `encode` does, without the cost of making columns."""
        if self._dropped or len(event) > MAX_FIELDS:
            return self._encode_as_batch(event, learn)
        fields, slots = self._fields, self._slots
        row, numbers, codes = slots.blank.copy(), slots.of["number"], slots.of["code"]
        unread: dict[str, Any] = {}
        for name, value in event.items():
            kind = type(value)
            field = fields.get(name) or fields.get(name := str(name))
            if field is None:
                odd = len(name) > MAX_NAME_LENGTH or name != field_name(name)
                if (odd or isinstance(value, CONTAINERS)) and not self.rules["ignore"].match(name):
                    return self._encode_as_batch(event, learn)
                unread[name] = value
            elif field.plain and (kind is float or (kind is int and value.bit_length() < 1000)):
                row[numbers[name]] = value
            elif kind is not str and kind is not bool and isinstance(value, CONTAINERS):
                return self._encode_as_batch(event, learn)
            elif (code := field.known.get(value, GAP)) == GAP:
                unread[name] = value
            else:
                row[codes[name]] = code
        if not math.isfinite(sum(row)):
            for name, value in event.items():
                if type(value) is float and not math.isfinite(value) and str(name) in numbers:
                    column = numbers[str(name)]
                    unread[str(name)], row[column] = value, slots.blank[column]
        places = self._places
        places.rows += learn
        if unread or len(event) != len(fields):
            if learn and not unread.keys() <= fields.keys():
                self._admit(unread)
            finish_row(row, event, unread, learn, fields, places, slots)
        elif learn:
            places.all_seen = places.rows
        if learn and not places.rows % REVIEW:
            self._review()
        return row

    def _admit(self, values: dict[str, Any]) -> None:
        ignored = self.rules["ignore"].match
        new = [name for name in values if name not in self._fields and not ignored(name)]
        if asking := [name for name in new if not is_missing(values[name])]:
            for name in self._places.admit(asking, self._places.rows):
                self._add_field(name)

    def records(self, columns: Mapping[str, Column], rows: int) -> list[dict[str, Any]]:
        """The rows without their missing values, and with spelled numbers as numbers."""
        records: list[dict[str, Any]] = [{} for _ in range(rows)]
        for name in sorted(columns):
            verbatim, spelling = self.rules["categorical"].match(name), self.spelling(name)
            for record, value in zip(records, as_list(columns[name]), strict=True):
                if isinstance(value, str) and not verbatim:
                    value = resolved(value, spelling)
                if value is not None and (not isinstance(value, float) or math.isfinite(value)):
                    record[name] = value
        return records

    def _encode_as_batch(self, event: Mapping[Any, Any], learn: bool) -> list[float]:
        flattener = self.flattener()
        flattener.add_events([dict(event)])
        row: list[float] = self.encode(flattener.columns, 1, learn=learn).values[0].tolist()
        return row

    def _declared_kind(self, name: str) -> Kind:
        if self.rules["categorical"].match(name):
            return "categorical"
        return "numeric" if self.rules["numeric"].match(name) else "unknown"

    def _add_field(self, name: str) -> None:
        self._fields[name] = Field(name, self._declared_kind(name), self._spellings.get(name))
        self.revision += 1

    def _review(self) -> None:
        if gone := self._places.review():
            for name in gone:
                del self._fields[name]
                self._slots.give_back(name)
            self.ignore(self.rules["ignore"].patterns)

    def _note_plain(self, fields: Iterable[Field]) -> None:
        for field in fields:
            if field.plain and field.name not in self._dropped:
                paths = paths_of(field.name)
                self.plain_paths |= {p: field.name for p in paths if field_name(p) == field.name}

    def get_state(self) -> State:
        return self._slots.get_state() | {
            "format": _FORMAT,
            "rules": {name: list(rule.patterns) for name, rule in self.rules.items()},
            "classes": list(self.classes.labels),
            "fields": [self._fields[name].get_state() for name in sorted(self._fields)],
            "places": self._places.get_state(),
            "spellings": [[name, *self._spellings[name]] for name in sorted(self._spellings)],
        }

    @classmethod
    def from_state(cls, state: State) -> "Encoder":
        if "format" not in state:
            state = from_format_1(state)
        elif state["format"] != _FORMAT:
            raise SiruosError(
                f"The model's fields have format {state['format']}, and this siruos reads up to "
                f"{_FORMAT}. Use the siruos that wrote it."
            )
        self = cls(**state["rules"])
        self.classes = Classes(state["classes"])
        self._fields = {field["name"]: Field.from_state(field) for field in state["fields"]}
        self._places, self._slots = Places.from_state(state["places"]), Slots.from_state(state)
        self._spellings = {name: Spelling(*spelling) for name, *spelling in state["spellings"]}
        self.ignore(state["rules"]["ignore"])
        self._check_state()
        return self

    def _check_state(self) -> None:
        """Kernels trust that a code is below its column's room."""
        numbers, codes = self._slots.of["number"], self._slots.of["code"]
        for name in self._fields.keys() | self._places.held.keys():
            field, room = self._fields.get(name), name in codes and self.categories[codes[name]]
            if not (
                field
                and name in self._places.held
                and field.shows_numbers == (name in numbers)
                and len(field.categories.codes) <= field.categories.room <= room
            ):
                raise SiruosError(f"The stored field {name!r} is damaged.")
