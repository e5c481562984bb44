"""Joins late labels to their events by id, over one ordered log."""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.engine.arrays import carry, saved
from siruos.engine.compiler import Array
from siruos.engine.contract import NO_CLASS, State
from siruos.labels import follow
from siruos.labels.balance import BALANCE, start_trained
from siruos.labels.books import DEFERRED, HEAD, OPEN, OWED, RULES, STEP, Books, Log, Notes
from siruos.labels.clock import make_clock
from siruos.labels.packing import Slots
from siruos.labels.queue import (
    NO_KEY,
    NOWHERE,
    make_queue,
    queue_state,
    restore_queue,
    stretch,
    with_room,
)
from siruos.labels.shapes import MOST_SHAPES
from siruos.labels.shelf import Shelf
from siruos.labels.sweeps import make_sweeps
from siruos.options import Options

_KEYS_AT_A_TIME = 1 << 18
_MOST_STRAGGLERS = 4096
_EARLY_AMONG_PEERS = 100_000
"""Every model gets every label, so most that find no event are another's."""


@dataclass
class Counts:
    """What has become of the messages so far."""

    events: int = 0
    labelled: int = 0
    """Events whose class is known, however they got it."""
    joined: int = 0
    corrected: int = 0
    duplicate_labels: int = 0
    unmatched_labels: int = 0
    """Labels that came too late, or waited for their event in vain."""
    refused_labels: int = 0
    """Labels that cannot be a class. Their events were scored all the same."""
    expired: int = 0
    """Events whose time was up, including those that were then `defaulted`."""
    evicted: int = 0
    """Events that gave way to a newer one, for room or because it had the same id."""
    defaulted: int = 0


_COUNTS = np.dtype([(field.name, "i8") for field in dataclasses.fields(Counts)])
_PROGRESS = np.dtype([("position", "i8"), ("steps", "i8")])


class Steps(NamedTuple):
    """What is true, in order: each is a new event, or the label of one that has been waiting."""

    is_event: NDArray[np.bool_]
    slots: Slots
    """Where a new event is to wait, if at all, or where the labelled one has been waiting."""
    labels: NDArray[np.int32]
    retracted: NDArray[np.int32]
    """The class that a correction replaces."""


class Closing(NamedTuple):
    """A metrics window that is to be published."""

    after: int
    """The number of steps before it."""
    position: int
    window: int
    first_slot: int
    labels: NDArray[np.int8]
    """For each of its events, the class as far as it is known or assumed by now."""
    pending: int
    last: bool
    """Whether it will not be published again."""
    provisional: bool


class Plan(NamedTuple):
    steps: Array
    """Of the type `books.STEP`."""
    closings: list[Closing]

    def truths(self) -> Steps:
        steps = self.steps
        if not (wanted := steps["is_event"] | (steps["truth"] != NO_CLASS)).all():
            steps = steps.compress(wanted)
        slots = np.where(steps["is_event"] & ~steps["held"], NOWHERE, steps["slot"])
        return Steps(
            steps["is_event"].copy(), slots, steps["truth"].copy(), steps["retracted"].copy()
        )


class Join:
    """Decides which rows are scored and learned, and when. It holds no features."""

    def __init__(self, options: Options) -> None:
        self._books = Books(
            rules=np.zeros(1, RULES),
            head=np.zeros(1, HEAD),
            counts=np.zeros(1, _COUNTS),
            balance=np.zeros(1, BALANCE),
            shapes=np.zeros(MOST_SHAPES, bool),
            sweeps=make_sweeps(),
            stragglers=np.zeros(_MOST_STRAGGLERS, np.int64),
            clock=make_clock(),
            events=make_queue(),
            early=make_queue(),
        )
        self._keys = Shelf(np.int64, NO_KEY)
        """The events' keys once more, in parts that a snapshot need not copy."""
        self._rules, self._head = self._books.rules[0], self._books.head[0]
        self._head["last_label"] = NO_CLASS
        self.configure(options, NO_CLASS, False, 0)

    def configure(self, options: Options, default: int, corrections: bool, peers: int) -> None:
        most = options.max_waiting
        early = min(most, _EARLY_AMONG_PEERS) if peers else most
        rules = options.label_wait, most, early, options.window, default, peers, corrections, False
        self._books.rules[0] = rules
        self._head["stopped"] &= default != NO_CLASS

    def start_trained(self, events_per_report: float | None) -> None:
        """Say that the models have learned from history, and how rare its positives were."""
        start_trained(self._books.balance[0], events_per_report or 0)

    @property
    def counts(self) -> Counts:
        return Counts(*self._books.counts[0].item())

    def count_refused(self, labels: int) -> None:
        self._books.counts["refused_labels"] += labels

    @property
    def waiting(self) -> int:
        return int(self._head["waiting"])

    @property
    def stopped(self) -> bool:
        return bool(self._head["stopped"])

    @property
    def rate(self) -> float:
        """The share of events that are reported, or 0 if that is not known."""
        return 1 / gap if (gap := float(self._books.balance[0]["gap"])) else 0.0

    @property
    def oldest(self) -> int:
        """No earlier slot will be in a step."""
        return int(self._books.events.ends[0]["oldest"])

    @property
    def needs_ids(self) -> bool:
        """Whether the id of an event that brings its label can matter."""
        ends = self._books.events.ends[0]
        return bool(self._rules["corrections"] or ends["oldest"] < ends["next"])

    def needed(self, slots: Slots) -> NDArray[np.bool_]:
        """Which of these slots may be in a later step."""
        flags = self._books.events.flags.take(slots, mode="wrap")
        return (flags & (OPEN | OWED | DEFERRED) > 0) & (slots >= self.oldest)  # type: ignore[no-any-return]

    def plan(self, log: Log) -> Plan:
        """The steps for messages that have passed the checks. Run them before the next plan's."""
        size, books = len(log.keys), self._books
        self._books = books = books._replace(
            events=with_room(books.events, self._earliest, self._most, size),
            early=with_room(books.early, int(books.early.ends[0]["oldest"]), self._most, size),
        )
        notes = Notes(np.empty(2 * size + 16, STEP), np.zeros(1, _PROGRESS))
        first = int(books.events.ends[0]["next"])
        progress, closings = notes.progress[0], []
        while (reason := follow.follow(books, log, notes)) != follow.DONE:
            if reason == follow.FULL:
                notes = notes._replace(steps=np.concatenate([notes.steps, notes.steps]))
                continue
            last = reason == follow.FINAL
            window = int(self._head["closed" if last else "shown"])
            position = max(int(progress["position"]) - 1, 0)
            closings.append(self._closing(int(progress["steps"]), position, window, last))
            self._head["closed"] += last
            self._head["shown"] = max(self._head["shown"], window + 1)
        stop = int(books.events.ends[0]["next"])
        keys = stretch(books.events.keys, first, stop)
        self._keys.put(first + np.flatnonzero(keys != NO_KEY), keys[keys != NO_KEY])
        self._keys.drop_before(self._earliest)
        return Plan(notes.steps[: progress["steps"]], closings)

    @property
    def time(self) -> float:
        """About the time of the latest event that has waited."""
        return float(np.median(self._books.clock.recent["time"]))

    def end(self) -> None:
        """No more labels will come. The next plan closes every event."""
        self._rules["ended"] = True

    def open_window(self) -> Closing:
        """The newest window that is not full, as it stands."""
        filled = (int(self._books.events.ends[0]["next"]) - 1) // int(self._rules["window"])
        return self._closing(0, -1, filled, False)

    def _closing(self, after: int, position: int, window: int, last: bool) -> Closing:
        events, size = self._books.events, int(self._rules["window"])
        first = window * size + 1
        stop = min(first + size, int(events.ends[0]["next"]))
        labels, is_open = stretch(events.labels, first, stop), stretch(events.flags, first, stop)
        is_open &= OPEN
        pending = (labels == NO_CLASS) & (is_open > 0)
        labels[pending] = self._rules["default"]
        provisional = bool(is_open.any() or self._head["cut_short"] >= first)
        return Closing(
            after, position, window, first, labels, int(pending.sum()), last, provisional
        )

    @property
    def _earliest(self) -> int:
        first_in_window = int(self._head["closed"] * self._rules["window"]) + 1
        return min(self.oldest - follow.REMEMBERED, first_in_window)

    @property
    def _most(self) -> int:
        return int(self._rules["most"] + self._rules["window"]) + 2 * follow.REMEMBERED

    def get_state(self) -> State:
        books = self._books
        return saved(
            books, "head", "counts", "balance", "shapes", "sweeps", "stragglers", "clock"
        ) | {
            "events": queue_state(books.events, self._earliest, ("labels", "flags")),
            "keys": self._keys.get_state(),
            "early": queue_state(books.early, int(books.early.ends[0]["oldest"])),
        }

    def set_state(self, state: State) -> None:
        self._keys.set_state(state["keys"])
        start, keys = state["events"]["start"], np.empty(len(state["events"]["flags"]), np.int64)
        for at in range(0, len(keys), _KEYS_AT_A_TIME):
            slots = np.arange(at, min(at + _KEYS_AT_A_TIME, len(keys)))
            keys[slots] = self._keys.take(start + slots, 1)[:, 0]
        events = restore_queue(state["events"] | {"keys": keys}, self._most)
        early = restore_queue(state["early"], self._most)
        books = carry(self._books, state, "events", "early", "keys")
        self._books = books._replace(events=events, early=early)
