"""Which labels hold a class. Stray ones give theirs up, so they can lock no real one out."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from siruos.engine.contract import NO_CLASS, State
from siruos.options import MAX_CLASSES
from siruos.reading.classes import Classes
from siruos.reading.columns import Indexed, as_list
from siruos.reading.values import Label, label_key

_ON_TRIAL = 16
"""So many classes may have been seen only once, and two more for each that has recurred."""
_REMEMBERED = 512
_FOR_GOOD = 2**60
_NEW = NO_CLASS - 1


class Naming(NamedTuple):
    """The classes from some message on."""

    position: int
    labels: list[Label]
    indexes: tuple[int, ...]


class Tenure:
    """Gives every label a class at once. Without room, it takes that of the least seen label."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._seen = [2] * len(classes)
        self._order = list(range(len(classes)))
        """The classes, by when they got their present label."""
        self._ousted: dict[str, None] = {}
        self._guessed = False
        """Whether the only class is the default, spelled without having seen any label."""

    def reserve(self, text: str | None) -> int:
        """The class of the default label, which never gives way."""
        if text is None or label_key(text) is None:
            return NO_CLASS
        if (number := self._classes.find(text)) == NO_CLASS:
            self._guessed = not self._classes
            number = self._admit(self.spelled(text))
        self._seen[number] = _FOR_GOOD
        return number

    def spelled(self, text: str) -> Label:
        """An option's label, in the JSON type of the other labels."""
        if not any(isinstance(other, str) for other in self._classes.labels):
            with suppress(orjson.JSONDecodeError):
                if isinstance(parsed := orjson.loads(text), int | float):
                    return parsed
        return text

    def take(self, column: list[Label] | Indexed) -> tuple[NDArray[np.int32], list[Naming]]:
        """Each label's class, and the classes before the first label and after each change."""
        classes, namings = self._classes, [self._naming(0)]
        if isinstance(column, Indexed):
            known = np.fromiter(map(self._number, column.distinct), np.int32)[column.places]
        else:
            lookup = {label: self._number(label) for label in set(column)}.__getitem__
            known = np.fromiter(map(lookup, column), np.int32, len(column))
        new, _, *counts = np.bincount(known - _NEW, minlength=2).tolist()
        if not new:
            for number, count in enumerate(counts):
                self._seen[number] += count
            return known, namings
        labels = as_list(column)
        numbers = np.full(len(labels), NO_CLASS, np.int32)
        for position in np.flatnonzero(known != NO_CLASS).tolist():
            label = labels[position]
            if (number := classes.find(label)) != NO_CLASS:
                self._seen[number] += 1
            else:
                if self._guessed and isinstance(label, str) and len(classes) == 1:
                    first = classes.labels[0]
                    classes.replace(0, first if isinstance(first, str) else str(first).lower())
                number = self._admit(label)
                namings.append(self._naming(position))
            numbers[position] = number
        return numbers, namings

    def _number(self, label: Label) -> int:
        if label is None:
            return NO_CLASS
        number = self._classes.find(label)
        return _NEW if number == NO_CLASS and label_key(label) is not None else number

    def _naming(self, position: int) -> Naming:
        return Naming(position, list(self._classes.labels), self._classes.indexes)

    def _admit(self, label: Label) -> int:
        classes, seen = self._classes, self._seen
        is_back = self._ousted.pop(str(label_key(label)), False) is None
        on_trial = seen.count(1)
        crowded = on_trial >= _ON_TRIAL + 2 * (len(seen) - on_trial) and not is_back
        if len(seen) < MAX_CLASSES and not crowded:
            seen.append(1 + is_back)
            self._order.append(classes.add(label))
            return self._order[-1]
        number = min(self._order, key=seen.__getitem__)
        self._order.remove(number)
        self._order.append(number)
        self._ousted[str(label_key(classes.labels[number]))] = None
        if len(self._ousted) > _REMEMBERED:
            del self._ousted[next(iter(self._ousted))]
        # In a full table the newcomer inherits the count, or it would be the next to go.
        seen[number] += not crowded
        classes.replace(number, label)
        return number

    def get_state(self) -> State:
        return {
            "seen": list(self._seen),
            "order": list(self._order),
            "ousted": list(self._ousted),
            "guessed": self._guessed,
        }

    def set_state(self, state: State) -> None:
        self._seen, self._order = list(state["seen"]), list(state["order"])
        self._ousted, self._guessed = dict.fromkeys(state["ousted"]), state["guessed"]
