"""What a pipeline gives out."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.engine.contract import Rows, Scores
from siruos.monitoring import TrafficWindow
from siruos.pipeline.mail import Rejection
from siruos.pipeline.reasons import Explainer, Explanation
from siruos.pipeline.windows import Window
from siruos.reading.values import Label


class Predictions(NamedTuple):
    decisions: NDArray[np.int32]
    """Indexes into `Scored.classes`, or NO_CLASS for a null prediction."""
    probabilities: NDArray[np.float64]
    reasons: list[list[str]] | None
    explanations: list[list[Explanation] | None] | None = None


class Scored(NamedTuple):
    """Consecutive events, and what each learner said of them."""

    positions: Sequence[int]
    ids: Sequence[Any]
    classes: list[Label]
    predictions: dict[str, Predictions]


@dataclass
class Output:
    scored: list[Scored] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    traffic: list[TrafficWindow] = field(default_factory=list)
    shared: list[bytes] = field(default_factory=list)
    """Messages for every other model of the application."""
    rejections: list[Rejection] = field(default_factory=list)
    """An event whose label is refused is here, and is scored all the same."""
    fields: dict[str, str] = field(default_factory=dict)
    """The fields whose reading is new or has changed."""

    def extend(self, part: "Output", positions: Sequence[int]) -> None:
        """Add the output of the messages at these positions."""
        self.scored += [
            one._replace(positions=[positions[at] for at in one.positions]) for one in part.scored
        ]
        self.windows += [replace(one, position=positions[one.position]) for one in part.windows]
        self.rejections += [(positions[at], reason) for at, reason in part.rejections]
        self.traffic += part.traffic
        self.shared += part.shared


def publish(
    scores: Scores,
    rows: Rows,
    shown: int,
    names: Sequence[str],
    explainer: Explainer | None,
) -> Predictions:
    """What is said of the rows that are not late. Without an explainer there are no reasons."""
    events = slice(None) if rows.late is None else ~rows.late
    said = Predictions(
        scores.decisions[events], np.ascontiguousarray(scores.probabilities[events, :shown]), None
    )
    if scores.reasons is None or explainer is None:
        return said
    columns = scores.reasons[events]
    reasons: list[list[str]] = [[]] * len(columns)
    alerts = np.flatnonzero((columns >= 0).any(axis=1)).tolist()
    for row, own in zip(alerts, columns[alerts].tolist(), strict=True):
        reasons[row] = list(dict.fromkeys(names[one] for one in own if one >= 0))
    if not alerts or scores.grounds is None:
        return said._replace(reasons=reasons)
    explanations: list[list[Explanation] | None] = [None] * len(columns)
    chosen = np.arange(len(scores.decisions))[events][alerts]
    explained = explainer.explain(rows.values[chosen], columns[alerts], scores.grounds[chosen])
    for row, own in zip(alerts, explained, strict=True):
        explanations[row] = own
    return said._replace(reasons=reasons, explanations=explanations)


def listed(positions: NDArray[np.int64]) -> Sequence[int]:
    first, last = int(positions[0]), int(positions[-1])
    return range(first, last + 1) if last - first + 1 == len(positions) else positions.tolist()
