"""What every compiled learner shares: a grove, a memory budget and the loop around a kernel."""

import abc
import secrets
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from siruos.classifier import Classifier
from siruos.engine.arrays import saved
from siruos.engine.compiler import Array
from siruos.engine.forest import Rule
from siruos.engine.grove import (
    bare_grove,
    grove_state,
    plant_trees,
    restore_grove,
    tidy_grove,
    widen_grove,
)
from siruos.engine.memory import teach
from siruos.engine.pools import used_bytes
from siruos.engine.stream import Batch
from siruos.errors import SiruosError
from siruos.learner import Layout, Rows, Scores, State

MAX_MEMBERS = 2000


def check(name: str, value: float, least: float, most: float) -> None:
    """Refuse a setting that is out of range."""
    if not least <= value <= most:
        raise SiruosError(f"The setting {name} must be from {least:g} to {most:g}, not {value}.")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    """Refuse a setting that is not one of its choices."""
    if value not in choices:
        raise SiruosError(f"The setting {name} must be one of {', '.join(choices)}, not {value!r}.")


def checked_rule(grace: float, delta: float, **others: float) -> Rule:
    """A rule from a user's settings."""
    check("grace", grace, 1, 1e6)
    check("delta", delta, 1e-30, 0.999)
    return Rule(grace=grace, delta=delta, **others)


class CompiledLearner(Classifier):
    """A policy over a grove: a kernel that gives the trees weights and combines their votes.

    A subclass provides `_make_policy`, the arrays that its kernel needs beside the grove, and
    `_advance`, which calls that kernel.
    """

    _reason_count = 0
    _fixed_bytes = 0
    """The size of all arrays but the pools."""

    def __init__(
        self, rules: list[Rule], memory_mb: float, seed: int | None, planted: int | None = None
    ) -> None:
        """Only the first `planted` places start with a tree. By default all do."""
        super().__init__()
        check("memory_mb", memory_mb, 0.1, 1e5)
        self.memory_mb = memory_mb
        self.seed = seed
        self._planted = len(rules) if planted is None else planted
        self._layout = Layout()
        self._grove = bare_grove(rules, secrets.randbits(63) if seed is None else seed % 2**63)
        self._policy: Any = None

    @abc.abstractmethod
    def _make_policy(self, old: Layout, state: State) -> Any:
        """The policy for the grove's layout, going on from its state, if any, in the old layout."""

    def _policy_state(self) -> State:
        """A copy of what the policy has learned."""
        return saved(self._policy)

    @abc.abstractmethod
    def _advance(self, batch: Batch, start: int) -> int:
        """Score and learn rows from `start` until the pools run short. Return the next row."""

    def run(self, rows: Rows) -> Scores:
        """Score each row, then learn it if it has a label."""
        if self._policy is None or rows.layout != self._layout:
            self._widen(rows.layout)
        count, classes = len(rows.labels), rows.layout.classes
        batch = Batch(
            np.ascontiguousarray(rows.values, np.float64),
            np.ascontiguousarray(rows.labels, np.int32),
            np.ones(count) if rows.weights is None else np.ascontiguousarray(rows.weights, float),
            np.zeros(count, bool) if rows.late is None else np.ascontiguousarray(rows.late, bool),
            np.zeros((count, classes)),
            np.empty(count, np.int32),
            np.empty((count, self._reason_count), np.int32),
        )
        batch.reasons.fill(-1)
        self._run_through(self._advance, batch)
        reasons = batch.reasons if self._reason_count else None
        return Scores(batch.probabilities, batch.decisions, reasons)

    def _run_through(self, advance: Callable[[Batch, int], int], batch: Batch) -> None:
        """Call a kernel until it has done the whole batch, tidying the pools in between."""
        row = 0
        while row < len(batch.labels):
            row = advance(batch, row)
            self._grove = tidy_grove(self._grove, self._budget)

    def _teach(self, rows: Batch, poissons: Array, first: int, stop: int) -> None:
        """Teach recalled rows to a range of trees."""
        self._run_through(
            lambda batch, row: teach(batch, row, self._grove, poissons, first, stop), rows
        )

    def _widen(self, layout: Layout) -> None:
        old, begun = self._layout, self._policy is not None
        state = self._policy_state() if begun else {}
        self._grove = widen_grove(self._grove, old, layout, self._budget)
        self._layout = layout
        if not begun:
            plant_trees(self._grove, 0, self._planted)
        self._policy = self._make_policy(old, state)
        self._fixed_bytes = _array_bytes((self._grove[1:], self._policy))
        self._grove = tidy_grove(self._grove, self._budget)

    @property
    def _budget(self) -> int:
        return int(self.memory_mb * 2**20) - self._fixed_bytes

    @property
    def nbytes(self) -> int:
        """The memory that the model uses."""
        return used_bytes(self._grove.forest) + self._fixed_bytes

    @property
    def drifts(self) -> int:
        """How many times a member has been replaced for drift."""
        return int(self._grove.forest.head["drifts"][0])

    def get_state(self) -> State:
        """Copy all that has been learned."""
        if self._policy is None:
            return {"seed": int(self._grove.forest.head["seed"][0])}
        return {
            "categories": list(self._layout.categories),
            "classes": self._layout.classes,
            "indexes": list(self._layout.indexes),
            "fixed_bytes": self._fixed_bytes,
            "grove": grove_state(self._grove),
            "policy": self._policy_state(),
        }

    def set_state(self, state: State) -> None:
        """Continue from the state of a learner with the same settings."""
        if "seed" in state:
            self._grove.forest.head["seed"] = state["seed"]
            return
        self._layout = Layout(tuple(state["categories"]), state["classes"], tuple(state["indexes"]))
        self._fixed_bytes = state["fixed_bytes"]
        self._grove = restore_grove(self._grove, self._layout, state["grove"])
        self._policy = self._make_policy(self._layout, state["policy"])


def _array_bytes(part: Any) -> int:
    if isinstance(part, tuple):
        return sum(map(_array_bytes, part))
    return part.nbytes if isinstance(part, np.ndarray) else 0
