"""A learner's reasons for an alert, in words that an analyst can act on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from siruos.engine.compiler import Array
from siruos.entities.memory import EntityMemory
from siruos.pipeline.columns import Columns, Floats

_DIRECTIONS = {1: "above", -1: "below", 0: "equal"}


class Explanation(NamedTuple):
    field: str
    value: Any
    """None if it is missing or could identify someone, or if only the text can say it."""
    direction: str
    share: float
    text: str


@dataclass
class Explainer:
    columns: Columns
    entities: EntityMemory

    @cached_property
    def parts(self) -> list[str]:
        """What each of the encoder's columns holds of its field."""
        return [part for _, part, _ in self.columns.encoder.meanings()]

    def explain(self, rows: Floats, reasons: Array, grounds: Array) -> Iterator[list[Explanation]]:
        """For each row, one for each field among its reasons."""
        figures = grounds[["share", "usual", "direction"]].tolist()
        return map(self._explain, rows, reasons.tolist(), figures)

    def _explain(self, row: Floats, reasons: list[int], grounds: list[Any]) -> list[Explanation]:
        found: dict[str, Explanation] = {}
        for column, (share, usual, direction) in zip(reasons, grounds, strict=True):
            if column >= 0 and (name := self.columns.names[column]) not in found:
                value, way, text = self._word(column, row, usual, _DIRECTIONS[direction])
                found[name] = Explanation(name, value, way, round(share, 3), text)
        return list(found.values())

    def _word(self, column: int, row: Floats, usual: float, way: str) -> tuple[Any, str, str]:
        encoder, names, sources = self.columns
        name, source, value = names[column], sources[column], float(row[column])
        part = "" if source < 0 else self.parts[source]
        if not math.isfinite(value) or (part == "gap" and value):
            return None, "missing", f"{name} is missing"
        if source < 0:
            measure = self.entities.plan.features[column].measure
            own = float(row[names.index(measure)]) if measure in names else math.nan
            words = self.entities.word(encoder, column, row) or name
            return own if math.isfinite(own) else None, way, words
        if part == "gap":
            return None, "present", f"{name} is present"
        if part == "code":
            text = encoder.text_of(source, value)
            return text, "equal", f"{name} is {text or 'a value that has gone with this class'}"
        if way == "equal" or not math.isfinite(usual):
            return value, "equal", f"{name} is {value:.10g}"
        return value, way, f"{name} {value:.10g} is {way} the usual {usual:.3g}"
