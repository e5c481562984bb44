"""Tells late labels from events that bring their label, where both share a topic."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.engine.contract import State
from siruos.labels.books import EVENT, FIRST_SHAPE, LABEL
from siruos.reading.messages import Message

MOST_SHAPES = 32


class Shapes:
    """A labelled message may be a late label if it has under half of a waiting event's keys.

    The join takes it for one once a message with just its keys has named an open event. In any
    doubt it is an event, since an extra prediction does less harm than a missing one.
    """

    def __init__(self, special: Collection[str]) -> None:
        self._special = set(special)
        self._event: Collection[str] = ()
        self._numbers: dict[frozenset[str], int] = {}

    @property
    def has_seen_waiting(self) -> bool:
        """Until an event has waited, every labelled message with features is an event."""
        return bool(self._event)

    def kinds(
        self,
        outlines: Sequence[Message],
        labelled: NDArray[np.bool_],
        keyed: NDArray[np.bool_],
        only_label: Sequence[bool],
    ) -> NDArray[np.uint8]:
        """What each message is, in `follow`'s terms."""
        kinds = np.frombuffer(bytes(only_label), np.uint8) * np.uint8(LABEL)
        waits = np.flatnonzero(keyed & ~labelled)
        doubtful = np.flatnonzero(keyed & labelled & (kinds == EVENT))
        if self._event or len(waits):
            befores = waits.searchsorted(doubtful).tolist()
            for position, before in zip(doubtful.tolist(), befores, strict=True):
                event = outlines[waits[before - 1]] if before else self._event
                if event is not outlines[position]:  # Messages of one shape share an outline.
                    kinds[position] = self._kind(outlines[position], event)
        if len(waits):
            self._event = tuple(outlines[waits[-1]])
        return kinds

    def _kind(self, message: dict[str, Any], event: Collection[str]) -> int:
        features = set(event) - self._special
        if 2 * len(features.intersection(message)) >= len(features):
            return EVENT
        if (shape := frozenset(message)) not in self._numbers:
            if len(self._numbers) == MOST_SHAPES:
                return EVENT
            self._numbers[shape] = len(self._numbers)
        return FIRST_SHAPE + self._numbers[shape]

    def get_state(self) -> State:
        return {"event": sorted(self._event), "shapes": list(map(sorted, self._numbers))}

    def set_state(self, state: State) -> None:
        self._event = state["event"]
        self._numbers = {frozenset(keys): number for number, keys in enumerate(state["shapes"])}
