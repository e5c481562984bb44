"""Adds up the metrics and status messages of an application's partitions."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from siruos.metrics import Tally
from siruos_schemas.messages import Metrics, Move, Status
from siruos_worker.observe.concerns import concerns

TREND_POINTS = 12
HISTORY_WINDOWS = 20 * TREND_POINTS
MOVED_FIELDS = 5
SILENT_SECONDS = 15
"""A partition reports every second. After this long, no worker is taken to have it."""

COUNTS = (
    "events",
    "labelled",
    "waiting",
    "expired",
    "evicted",
    "corrected",
    "refused_labels",
    "unmatched_labels",
    "dead_letters",
    "lag",
)


class _Window(NamedTuple):
    timestamp: int
    tally: Tally
    baseline: Tally
    drifts: int
    pending: int


@dataclass
class _Recent:
    """One model's newest windows, by number."""

    final: dict[int, _Window] = field(default_factory=dict)
    provisional: dict[int, _Window] = field(default_factory=dict)


@dataclass
class _History:
    """One learner's windows: the last few of each partition, and the last of all partitions."""

    recent: dict[int, _Recent] = field(default_factory=lambda: defaultdict(_Recent))
    by_time: list[_Window] = field(default_factory=list)
    total: _Window = field(default_factory=lambda: _sum([]))


@dataclass
class AlertSummary:
    """The last window of events of each model, pooled."""

    events: int
    rate: float
    mean_score: float
    score_edges: list[float]
    scores: list[int]


@dataclass
class LearnerSummary:
    name: str
    scores: dict[str, Any]
    """From the summed counts, so that a partition weighs as much as its labels do."""
    provisional: dict[str, Any] | None
    """The scores of newer windows, whose labels are not all due."""
    pending: int
    """The events in those that still wait for a label."""
    alerts: AlertSummary | None
    trend: list[float | None]
    """Macro F1 of consecutive groups of windows, oldest first."""
    drifts: int
    model_bytes: int


@dataclass
class Summary:
    counts: dict[str, int]
    events_per_second: float
    partitions: int
    """Without those of retired models."""
    workers: int
    learners: list[LearnerSummary]
    baseline: dict[str, Any] | None
    """The scores of always answering with the last label."""
    moved: list[Move]
    """The fields that moved most in any model's last window of events."""
    warnings: list[str]


class Overview:
    """Scores cover the last `windows` windows of each partition."""

    def __init__(self, windows: int) -> None:
        self._windows = windows
        self._histories: dict[str, _History] = defaultdict(_History)
        self._statuses: dict[int, Status] = {}
        self.partitions = 0
        """How many there should be, if that is known."""
        self.unreadable = 0
        self.connected = True

    def add_status(self, status: Status) -> None:
        self._statuses[status.partition] = status

    def add_metrics(self, metrics: Metrics, timestamp: int) -> None:
        tally, baseline = (Tally.from_json(dict(c)) for c in (metrics.tally, metrics.baseline))
        window = _Window(timestamp, tally, baseline, metrics.drifts, metrics.pending)
        history = self._histories[metrics.learner]
        recent = history.recent[metrics.partition]
        if metrics.window in recent.final or (metrics.window == 0 and not recent.provisional):
            # The application was reset, and counts its windows anew.
            recent = history.recent[metrics.partition] = _Recent()
        recent.provisional.pop(metrics.window, None)
        kept = recent.provisional if metrics.provisional else recent.final
        kept[metrics.window] = window
        if len(kept) > self._windows:
            del kept[next(iter(kept))]
        if metrics.provisional:
            return
        history.total = _sum([history.total, window])
        history.by_time.append(window)
        if len(history.by_time) >= 2 * HISTORY_WINDOWS:
            history.by_time = _latest(history.by_time)

    def summary(self, now: float, *, whole: bool = False) -> Summary:
        """With `whole`, scores cover every window that was added."""
        statuses = [self._statuses[partition] for partition in sorted(self._statuses)]
        heard = [status for status in statuses if now - status.timestamp < SILENT_SECONDS]
        # A status names the learners that run now, while old windows may name others.
        names = dict.fromkeys(name for status in statuses for name in status.model_bytes)
        retired = {status.partition for status in statuses if status.retired}
        active = [status for status in statuses if not status.retired]
        learners = []
        baseline = Tally()
        for name in names or list(self._histories):
            history = self._histories[name]
            recent = [one for number, one in history.recent.items() if number not in retired]
            pooled = history.total if whole else _sum(w for r in recent for w in r.final.values())
            early = _sum(window for one in recent for window in one.provisional.values())
            baseline = max(baseline, pooled.baseline, key=lambda tally: tally.rows)
            learner = LearnerSummary(
                name=name,
                scores=pooled.tally.scores(),
                provisional=early.tally.scores() if early.tally.rows else None,
                pending=early.pending,
                alerts=_alerts(name, active),
                trend=_trend(_latest(history.by_time)),
                drifts=pooled.drifts,
                model_bytes=sum(status.model_bytes.get(name, 0) for status in statuses),
            )
            learners.append(learner)
        partitions = max(self.partitions, len(statuses))
        warnings = _warnings(partitions, heard)
        if not self.connected:
            warnings = ["Kafka does not answer, so these figures may be old."]
        if self.unreadable:
            warnings.append(f"Metrics or status messages that were unreadable: {self.unreadable}")
        return Summary(
            counts={name: sum(getattr(status, name) for status in statuses) for name in COUNTS},
            events_per_second=sum(status.events_per_second for status in heard),
            partitions=partitions - len(retired),
            workers=len({status.worker for status in heard}),
            learners=learners,
            baseline=baseline.scores() if baseline.rows else None,
            moved=_moved(active),
            warnings=warnings,
        )


def _sum(windows: Iterable[_Window]) -> _Window:
    tally, baseline, drifts, pending = Tally(), Tally(), 0, 0
    for window in windows:
        tally, baseline = tally + window.tally, baseline + window.baseline
        drifts, pending = drifts + window.drifts, pending + window.pending
    return _Window(0, tally, baseline, drifts, pending)


def _alerts(learner: str, statuses: list[Status]) -> AlertSummary | None:
    windows = [s.traffic for s in statuses if s.traffic and learner in s.traffic.learners]
    said = [window.learners[learner] for window in windows]
    scores = [sum(counts) for counts in zip(*(one.scores for one in said), strict=False)]
    if not (events := sum(scores)):
        return None
    rate = sum(one.alerts for one in said) / events
    mean = sum((one.mean_score or 0) * sum(one.scores) for one in said) / events
    return AlertSummary(events, rate, mean, windows[0].score_edges, scores)


def _moved(statuses: list[Status]) -> list[Move]:
    moves = [move for status in statuses if status.traffic for move in status.traffic.moved]
    furthest: dict[str, Move] = {}
    for move in sorted(moves, key=lambda move: (move.alarm, move.distance), reverse=True):
        furthest.setdefault(move.field, move)
    return list(furthest.values())[:MOVED_FIELDS]


def _latest(windows: list[_Window]) -> list[_Window]:
    return sorted(windows, key=lambda window: window.timestamp)[-HISTORY_WINDOWS:]


def _trend(windows: list[_Window]) -> list[float | None]:
    points = min(len(windows), TREND_POINTS)
    cuts = [(len(windows) * i // points, len(windows) * (i + 1) // points) for i in range(points)]
    return [sum((w.tally for w in windows[a:b]), Tally()).scores()["macro_f1"] for a, b in cuts]


def _warnings(partitions: int, heard: list[Status]) -> list[str]:
    states = {status.partition: status.state for status in heard}
    troubled = defaultdict(list)
    for number in range(partitions):
        if number not in states:
            troubled["No worker reports on"].append(str(number))
        elif states[number] != "running":
            troubled[states[number].capitalize() + ":"].append(str(number))
    lines = [
        f"{what} partition{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
        for what, numbers in troubled.items()
    ]
    hints = dict.fromkeys(hint for status in heard for hint in status.hints)
    return [*lines, *concerns(heard).values(), *hints]
