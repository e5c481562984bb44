"""What a stream's memory keeps, and where its features stand among the encoder's columns."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.entities import features, history
from siruos.entities.features import Feature
from siruos.entities.hints import names_an_actor, noun_of
from siruos.errors import SiruosError

MAX_ENTITIES = 24
MAX_CONTEXTS = 3
"""The most categories whose pairing with the actor is remembered."""


class Addition(NamedTuple):
    kind: str
    """An "entity", a "measure", a "context", or a "hidden" field, whose own columns stay empty."""
    name: str
    floor: float = 0.0


class Stage(NamedTuple):
    """The plan between two additions."""

    entities: tuple[str, ...]
    measures: tuple[str, ...]
    contexts: tuple[str, ...]
    hidden: tuple[str, ...]
    fields: tuple[str, ...]
    """Those that the keys of the entities and contexts are made of."""
    pairs: NDArray[np.intp]
    """For each pairing, its two sides among the entities followed by the contexts."""
    wiring: history.Wiring
    calendar: NDArray[np.int32]
    added: int
    """The number of features."""


class Plan:
    """It only grows. A feature's column follows those that there were when it was added."""

    def __init__(self, timed: bool) -> None:
        self.timed = timed
        self.additions: list[tuple[Addition, int]] = []
        """Each with the number of the encoder's columns at that row."""
        self.features: dict[int, Feature] = {}
        """By column."""
        self._widths: list[int] = []
        self._categories: tuple[Any, tuple[int, ...]] = None, ()
        self._nouns: dict[str, str] = {}
        self._pairings: list[tuple[str, str]] = []
        self._sides: list[list[tuple[int, int]]] = []
        self._value_columns = np.full((MAX_ENTITIES, history.VALUE_FEATURES), -1, np.int32)
        self._pairing_columns: list[NDArray[np.int32]] = []
        self._calendar = np.full(len(features.CALENDAR), -1, np.int32)
        self.stage = self._stage()

    def add(self, addition: Addition, width: int) -> None:
        kind, name, _ = addition
        stage = self.stage
        most = {"entity": MAX_ENTITIES, "measure": history.MEASURES, "context": MAX_CONTEXTS}
        if len(self._named(kind)) >= most.get(kind, MAX_ENTITIES):
            raise SiruosError(f"The entity memory has no room for the {kind} {name!r}.")
        self.additions.append((addition, width))
        if kind == "entity":
            self._add_entity(name)
        elif kind == "measure":
            for columns, entity in zip(self._value_columns, stage.entities, strict=False):
                habit = features.of_habit(self._nouns[entity], name, len(stage.measures))
                self._append(columns, habit)
        elif kind == "context":
            self._add_pairing(self.actor, name, [(stage.entities.index(self.actor), 0), (-1, 0)])
        self.stage = self._stage()

    @property
    def actor(self) -> str:
        """The entity whose habits matter most, such as the card rather than the merchant."""
        return max(self.stage.entities, key=names_an_actor)

    def places(self, width: int) -> NDArray[np.intp]:
        """Where each of the encoder's columns stands."""
        columns = np.arange(width)
        return columns + np.searchsorted(self._widths, columns, side="right")

    def categories(self, own: tuple[int, ...], added: int) -> tuple[int, ...]:
        """The encoder's layout, with the first `added` features among it."""
        if self._categories[0] != (own, added):
            merged = np.zeros(len(own) + added, int)
            merged[self.places(len(own))] = own
            self._categories = (own, added), tuple(merged.tolist())
        return self._categories[1]

    def names(self, own: Sequence[str]) -> list[str]:
        names = iter(own)
        return [
            self.features[column].name if column in self.features else next(names)
            for column in range(len(own) + len(self.features))
        ]

    def _add_entity(self, name: str) -> None:
        entities = self.stage.entities
        if self.timed and not entities:
            self._append(self._calendar, enumerate(features.CALENDAR))
        noun = noun_of(name)
        noun = self._nouns[name] = name if noun in self._nouns.values() else noun
        columns = self._value_columns[len(entities)]
        self._append(columns, features.of_value(noun, self.timed))
        for number, measure in enumerate(self.stage.measures):
            self._append(columns, features.of_habit(noun, measure, number))
        for number, other in enumerate(entities):
            sides = [(one, self._partners(one)) for one in (number, len(entities))]
            apart = set(name.split("+")).isdisjoint(other.split("+"))
            if apart and max(place for _, place in sides) < history.PARTNERS:
                self._add_pairing(other, name, sides)

    def _partners(self, entity: int) -> int:
        return sum(entity in (one[0], other[0]) for one, other in self._sides if other[0] >= 0)

    def _add_pairing(self, entity: str, other: str, sides: list[tuple[int, int]]) -> None:
        mutual = sides[1][0] >= 0
        nouns = self._nouns[entity], self._nouns[other] if mutual else other
        columns = np.full(history.PAIRING_FEATURES, -1, np.int32)
        self._append(columns, features.of_pairing(*nouns, mutual, self.timed))
        self._pairings.append((entity, other))
        self._sides.append(sides)
        self._pairing_columns.append(columns)

    def _append(self, columns: NDArray[np.int32], new: Iterable[tuple[int, Feature]]) -> None:
        width = self.additions[-1][1]
        for place, feature in new:
            columns[place] = column = width + len(self.features)
            self.features[column] = feature
            self._widths.append(width)

    def _named(self, kind: str) -> tuple[str, ...]:
        return tuple(one.name for one, _ in self.additions if one.kind == kind)

    def _stage(self) -> Stage:
        entities, contexts = self._named("entity"), self._named("context")
        place = (entities + contexts).index
        pairs = [(place(entity), place(other)) for entity, other in self._pairings]
        wiring = history.Wiring(
            np.array(history.SECONDS if self.timed else history.EVENTS),
            np.array([one.floor for one, _ in self.additions if one.kind == "measure"], float),
            np.array(self._sides, np.int32).reshape(-1, 2, 2),
            self._value_columns[: len(entities)].copy(),
            np.array(self._pairing_columns, np.int32).reshape(-1, history.PAIRING_FEATURES),
        )
        return Stage(
            entities,
            self._named("measure"),
            contexts,
            self._named("hidden"),
            tuple(sorted({*contexts, *(part for name in entities for part in name.split("+"))})),
            np.array(pairs, np.intp).reshape(-1, 2),
            wiring,
            self._calendar.copy(),
            len(self.features),
        )

    def get_state(self) -> dict[str, Any]:
        additions = [[*addition, width] for addition, width in self.additions]
        return {"timed": self.timed, "additions": additions}

    @classmethod
    def from_state(cls, state: dict[str, Any], columns: int) -> "Plan":
        """`columns` is the number of the encoder's."""
        self, least = cls(bool(state["timed"])), 0
        for kind, name, floor, width in state["additions"]:
            if not least <= width <= columns:
                raise SiruosError("The entity memory's columns do not fit the fields.")
            self.add(Addition(kind, name, float(floor)), least := int(width))
        return self
