"""Which keys are fields. A key earns its place by recurring, and gives it up by staying away.

Time is counted in learned rows. Keys without a place may be data, so only their hashes are kept.
"""

from collections.abc import Collection
from dataclasses import astuple, dataclass

from siruos.engine.contract import State
from siruos.options import MAX_FIELDS
from siruos.reading.hashes import hash_codes

FOUNDERS = 128
"""The first event's keys get a place on sight, unless it has more than these."""
STEP = 8
"""For every so many keys that came later or are asking now, a key needs one more sighting."""
REVIEW = 1_000
"""Rows between two looks for fields that have stayed away."""
GAPS = 8
"""After so many rows without a field, the model is told whenever it is missing."""
_CANDIDATES = 16_384
_LONG_AWAY = 10_000
_LACKING = 100
_MADE_ROOM = 100


@dataclass(slots=True)
class Place:
    born: int
    seen: int
    gaps: int = 0
    """Rows that had other fields and not this one, up to GAPS."""
    rare: bool = False
    """Whether most of its first rows lacked it."""


class Places:
    def __init__(self) -> None:
        self.rows = 0
        self.held: dict[str, Place] = {}
        self.all_seen = 0
        """The last row known to have had every field. It spares an update of each."""
        self._founders = 0
        self._full = False
        self._sightings: dict[int, int] = {}

    def admit(self, names: Collection[str], row: int) -> list[str]:
        """Count one event's keys that have no place, and return those that get one."""
        founding = not self.held
        late = max(0, len(self.held) - self._founders) + len(names) - 1
        needed = 1 if founding and len(names) <= FOUNDERS else min(1 + late // STEP, 3 + row // 3)
        admitted, sightings, names = [], self._sightings, sorted(names)
        for name, key in zip(names, hash_codes(names)[0].tolist(), strict=True):
            sightings[key] = count = sightings.get(key, 0) + 1
            if count >= needed and len(self.held) < MAX_FIELDS:
                del sightings[key]
                self.held[name] = Place(row, row)
                admitted.append(name)
            elif count >= needed:
                self._full = True
        if founding:
            self._founders = len(admitted)
        while len(self._sightings) > _CANDIDATES:
            self._sightings = {key: n - 1 for key, n in self._sightings.items() if n > 1}
        return admitted

    def may_dismiss(self, rows: int, asking: int) -> bool:
        """False if no review in the next so many rows can take a place away."""
        end = self.rows + rows
        if end // REVIEW == self.rows // REVIEW:
            return False
        full = self._full or len(self.held) + asking > MAX_FIELDS
        return full or rows >= _LONG_AWAY or any(self._is_gone(p, end) for p in self.held.values())

    def review(self) -> list[str]:
        """Take their places from fields that were short-lived, or whose room others need."""
        gone = {name for name, place in self.held.items() if self._is_gone(place, self.rows)}
        if self._full:
            by_age = sorted(self.held, key=lambda name: (self._seen(self.held[name]), name))
            gone.update(name for name in by_age[:_MADE_ROOM] if self._away(name) >= REVIEW)
        self._full = False
        for name in gone:
            del self.held[name]
        self._founders = min(self._founders, len(self.held))
        return sorted(gone)

    def lacking(self) -> list[str]:
        usual = (name for name, place in self.held.items() if not place.rare)
        return sorted(name for name in usual if self._away(name) >= _LACKING)

    def _seen(self, place: Place) -> int:
        return max(place.seen, self.all_seen)

    def _away(self, name: str) -> int:
        return self.rows - self._seen(self.held[name])

    def _is_gone(self, place: Place, now: int) -> bool:
        seen = self._seen(place)
        return now - seen >= max(_LONG_AWAY, 10 * (seen - place.born))

    def get_state(self) -> State:
        for place in self.held.values():
            place.seen = self._seen(place)
        return {
            "rows": self.rows,
            "held": [[name, *astuple(self.held[name])] for name in sorted(self.held)],
            "founders": self._founders,
            "full": self._full,
            "sighted": list(self._sightings),
            "sightings": list(self._sightings.values()),
        }

    @classmethod
    def from_state(cls, state: State) -> "Places":
        self = cls()
        self.rows, self._founders = int(state["rows"]), int(state["founders"])
        self._full = bool(state["full"])
        self.held = {
            name: Place(int(born), int(seen), int(gaps), bool(rare))
            for name, born, seen, gaps, rare in state["held"]
        }
        self._sightings = dict(zip(state["sighted"], map(int, state["sightings"]), strict=True))
        return self
