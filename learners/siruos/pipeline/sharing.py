"""Rare labelled rows, passed between the models of one application.

A row travels as JSON, by the names of its fields and the hashes of its categories, with what its
label says of its entities. Rows are taken in at fixed points of the log, many at a time.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from siruos.engine.contract import NO_CLASS, State
from siruos.labels.shelf import Shelf
from siruos.options import MAX_CLASSES
from siruos.pipeline.columns import Columns, Floats
from siruos.pipeline.segments import Prepared
from siruos.reading.alike import Alike
from siruos.reading.messages import Message, Messages

FORMAT = 1
_STRIDE = 256
"""Messages of any kind between two of those points."""
_RARE_SHARE = 0.2
_FEWEST_LABELS = 50


class Sharing:
    def __init__(self) -> None:
        self.inbox: list[Message] = []
        self.rare = np.zeros(MAX_CLASSES + 1, bool)
        """Per class and then for NO_CLASS, whether its rows are passed on."""
        self._messages = 0

    def count(self, messages: int) -> None:
        """Pass messages among which nothing is to be taken in or passed on."""
        self._messages += messages

    def stretches(
        self, messages: Messages, shared: Sequence[bool] | None
    ) -> Iterator[tuple[list[int], bool]]:
        """Cut the next messages at the points, and put those of peers in the inbox.

        Gives the positions of the others in each part, and whether it ends at a point.
        """
        start = 0
        while start < len(messages):
            size = min(_STRIDE - self._messages % _STRIDE, len(messages) - start)
            self._messages += size
            part = range(start, start := start + size)
            own = [at for at in part if not (shared and shared[at])]
            if shared and len(own) < size and not isinstance(messages, Alike):
                self.inbox += [messages[at] for at in part if shared[at]]
            yield own, not self._messages % _STRIDE

    def judge(self, counts: NDArray[np.int64], default: int) -> None:
        """Choose the rare classes, from how many events each has had."""
        if default != NO_CLASS:
            self.rare[:-1] = np.arange(MAX_CLASSES) != default
        elif counts.sum() >= _FEWEST_LABELS:
            self.rare[:-1] = (counts < _RARE_SHARE * counts.sum()) & (counts < counts.max() / 2)

    def letters(self, batch: Prepared, waiting: Shelf, traces: NDArray[np.uint64]) -> list[bytes]:
        """A message for each rare label of a batch. `traces` has a row for each true step."""
        steps = batch.plan.steps
        steps = steps[steps["is_event"] | (steps["truth"] != NO_CLASS)]
        if not len(chosen := np.flatnonzero(self.rare[steps["truth"]])):
            return []
        values, meanings = batch.encoded.values, batch.columns.meanings()
        rows = waiting.take(steps["slot"][chosen], values.shape[1])
        new = steps["is_event"][chosen]
        rows[new] = values[steps["is_event"].cumsum()[chosen[new]] - 1]
        letters = []
        for step, row in zip(chosen.tolist(), rows.tolist(), strict=True):
            position, truth = steps[step][["position", "truth"]].item()
            naming = next(one for one in reversed(batch.namings) if one.position <= position)
            trace = traces[step].tolist() if step < len(traces) else []
            letter = {
                "siruos.shared": FORMAT,
                "label": naming.labels[truth],
                "trace": trace[:1] + [key for key in trace[1:] if key],
                "row": [
                    [name, part, keys[int(value)] if part == "code" else value]
                    for (name, part, keys), value in zip(meanings, row, strict=False)
                    if math.isfinite(value) and (part != "code" or value < len(keys))
                ],
            }
            letters.append(orjson.dumps(letter))
        return letters

    def get_state(self) -> State:
        return {"inbox": list(self.inbox), "rare": self.rare.copy(), "messages": self._messages}

    def set_state(self, state: State) -> None:
        self.inbox, self._messages = list(state["inbox"]), state["messages"]
        self.rare[:] = state["rare"]


def read_rows(letters: list[Message], columns: Columns) -> Floats:
    """The letters' rows, in this model's columns."""
    places: dict[tuple[str, str], int] = {}
    for letter in letters:
        for name, part, _ in letter["row"]:
            places.setdefault((name, part), len(places))
    values = np.full((len(letters), len(places)), np.nan)
    keys: list[list[Any]] = [[] for _ in places]
    for row, letter in zip(values, letters, strict=True):
        for name, part, value in letter["row"]:
            column = places[name, part]
            row[column] = len(keys[column]) if part == "code" else value
            if part == "code":
                keys[column].append(value)
    meanings = [(name, part, own) for (name, part), own in zip(places, keys, strict=True)]
    return columns.translate(values, meanings)


def read_traces(letters: list[Message]) -> NDArray[np.uint64]:
    traces = np.zeros((len(letters), max(1, *(len(one["trace"]) for one in letters))), np.uint64)
    for trace, letter in zip(traces, letters, strict=True):
        trace[: len(letter["trace"])] = np.array(letter["trace"], np.uint64)
    return traces
