"""When boosted trees are retrained.

A training begins at a fixed learned row, runs on a thread of its own, and takes effect at a fixed
later row, where the learner waits for it if it must. Until then the sample is only added to, so a
restored learner can run the same training again.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from importlib import import_module
from typing import Any

import numpy as np

from siruos.engine.arrays import saved
from siruos.engine.booster import Boosted, Booster, make_booster, stored_trees
from siruos.engine.compiler import Array
from siruos.engine.contract import Layout, State
from siruos.engine.sample import fade, filled, make_sample, standing_weights, thin
from siruos.engine.soundness import require_within
from siruos.models.base import CompiledLearner

ROUNDS = 100
_FEWEST_ROWS, _MOST_CLASSES = 5, 24
"""A class with fewer sampled rows, or behind so many others, is left to the online model."""
_MOST_ROWS, _MOST_CELLS = 24_000, 4_000_000
_SAMPLE_SHARE, _TREES_SHARE = 1 / 4, 1 / 16
"""Of the memory budget."""
_KEPT = 3 / 4
"""The share of the sample's room that thinning leaves in use."""
_LEADING_SAY, _LEAST_SAY = 0.45, 0.15
_LEADING_GROWTH, _GROWTH, _IDLE_GROWTH = 0.35, 0.6, 1.5
"""How much the stream grows between trainings, by the trees' say in the blend."""
_LONGEST_GAP = 1_000_000
"""In rows, for each unit of growth."""
_LAG_SHARE, _LONGEST_LAG = 1 / 12, 30_000
_EARLY_LAG_SHARE, _LONGEST_EARLY_LAG = 1 / 3, 6_000
"""A young stream gives a training longer, so that a live one need not wait for it."""
_HALF_LIFE = 500_000
_STAKE, _STALE_FADE = 50.0, 0.1
"""The log loss by which trees have mattered, and what is left of the sample once they are stale."""


def load_trainer() -> None:
    """Begin to import scikit-learn, which takes seconds, so that the first training need not."""
    _in_background(import_module, "siruos.models.boosting.training")


def _in_background(work: Callable[..., Any], *given: Any) -> Future[Any]:
    pool = ThreadPoolExecutor(1, "boosting")
    job = pool.submit(work, *given)
    pool.shutdown(wait=False)
    return job


def _known_classes(labels: Array) -> Array:
    """The classes that a training on these labels would tell apart."""
    counts = np.bincount(labels)
    largest = np.argsort(-counts, kind="stable")[:_MOST_CLASSES]
    return np.sort(largest[counts[largest] >= _FEWEST_ROWS])


def _are_stale(booster: Booster) -> bool:
    """Whether trees that once mattered, for better or worse, have lost their say."""
    return bool(booster.stacker.weights[1] < _LEAST_SAY and abs(booster.head["earned"][0]) > _STAKE)


class BoostingLearner(CompiledLearner):
    """A learner whose policy has a `booster`."""

    _first_row: int
    _fewest_rare_rows: int
    """No trees are trained before so many rows, or before so many that are not of the commonest."""
    _first_say: float
    """The trees' first weight in the blend. With 1 they stand alone, and are never left idle."""
    _rounds = ROUNDS
    _job: Future[Boosted | None] | None = None
    _resumes = False
    """Whether a training was under way in the restored state, and has yet to begin again."""

    def _make_booster(self, state: State | None, enabled: bool = True) -> Booster:
        columns, classes = len(self._layout.categories), self._layout.classes
        length = self._sample_length(self._layout) * enabled
        state = state or {}
        sample = make_sample(length, columns, classes, state.get("sample"))
        trees = stored_trees(state["trees"], columns, classes) if state else None
        booster = make_booster(sample, trees, classes, self._first_say, state)
        require_within(sample.head["count"], max(length, 1), "sampled rows")
        require_within(booster.head["training"], sample.head["count"] + 1, "sampled rows")
        require_within(booster.head["begun"], self._learned + 1, "counts")
        booster.head["due"] = max(booster.head["due"][0], self._first_row)
        self._wanted = booster.head["wanted"]
        return booster

    def _sample_length(self, layout: Layout) -> int:
        columns = len(layout.categories) + 4
        cells = min(self.memory_mb * 2**20 * _SAMPLE_SHARE / 4, _MOST_CELLS)
        return max(min(int(cells / columns), _MOST_ROWS), 8)

    @property
    def _learned(self) -> int:
        return int(self._ensemble.stream.head["learned"][0])

    def _policy_state(self) -> State:
        booster = self._policy.booster
        state = saved(self._policy, *(name for name in self._policy._fields if name != "booster"))
        if not len(booster.sample.entries):
            return state
        lean = booster._replace(sample=filled(booster.sample))
        return state | {"booster": saved(lean, "head", "sample", "trees", "stacker")}

    def _widen(self, layout: Layout) -> None:
        if self._policy is not None:
            self._make_room(self._sample_length(layout))
        super()._widen(layout)

    def set_state(self, state: State) -> None:
        """Continue from the state of a learner with the same settings."""
        super().set_state(state)
        self._job, self._restored_at = None, self._learned
        self._resumes = bool(self._policy and self._policy.booster.head["training"][0])

    def await_trees(self, rows: int) -> None:
        """Do now the waiting that so many more rows would do. Other threads may score meanwhile."""
        if self._resumes:
            self._start_job()
        if self._job and self._learned + rows >= self._policy.booster.head["due"][0]:
            wait([self._job])

    def _follow_up(self) -> None:
        if self._resumes and self._learned > self._restored_at:
            self._start_job()
        if not self._wanted[0]:
            return
        self._wanted[0] = 0
        head = self._policy.booster.head[0]
        if self._learned >= head["due"]:
            (self._end_training if head["training"] else self._consider_training)()
        self._make_room(len(self._policy.booster.sample.entries))

    def _make_room(self, length: int) -> None:
        """Leave room for another row in a sample of this length."""
        if self._policy.booster.sample.head["count"][0] >= length:
            if self._policy.booster.head["training"][0]:
                self._end_training()
            thin(self._policy.booster.sample, int(length * _KEPT))

    def _growth(self, booster: Booster) -> float:
        """Trees that are trusted or stale are renewed often, and those that do not help seldom."""
        say = booster.stacker.weights[1]
        if self._first_say == 1 or not len(booster.trees.roots) or _are_stale(booster):
            return _LEADING_GROWTH
        if booster.head["earned"][0] <= 0 or say < _LEAST_SAY:
            return _IDLE_GROWTH
        return _LEADING_GROWTH if say >= _LEADING_SAY else _GROWTH

    def _consider_training(self) -> None:
        booster, learned = self._policy.booster, self._learned
        head, sample = booster.head[0], booster.sample
        labels = filled(sample).entries["label"]
        counts = np.bincount(labels)[_known_classes(labels)]
        gap = int(self._growth(booster) * min(head["begun"], _LONGEST_GAP))
        too_few = counts.sum() - counts.max(initial=0) < self._fewest_rare_rows
        if too_few or learned < head["begun"] + gap:
            head["due"] = learned + min(1 + learned // 16, _LONGEST_LAG)
            return
        fade(sample, 0.5 ** ((learned - head["begun"]) / _HALF_LIFE))
        if _are_stale(booster):
            fade(sample, _STALE_FADE)
        thin(sample, int(len(sample.entries) * _KEPT))
        head["begun"], head["training"] = learned, sample.head["count"][0]
        lag = max(learned * _LAG_SHARE, min(learned * _EARLY_LAG_SHARE, _LONGEST_EARLY_LAG))
        head["due"] = learned + min(1 + int(lag), _LONGEST_LAG)
        self._start_job()

    def _start_job(self) -> None:
        # Not on the job's thread, or the caller's libraries could find pandas half imported.
        from siruos.models.boosting.training import train

        booster, self._resumes = self._policy.booster, False
        count, sample = booster.head["training"][0], booster.sample
        labels = sample.entries["label"][:count].copy()
        self._job = _in_background(
            train,
            sample.values[:count].copy(),
            labels,
            standing_weights(sample)[:count],
            _known_classes(labels),
            np.array(self._layout.categories, bool),
            int(self.memory_mb * 2**20 * _TREES_SHARE),
            self._rounds,
        )

    def _end_training(self) -> None:
        if self._job is None:
            self._start_job()
        assert self._job is not None
        trees, self._job = self._job.result(), None
        old = self._policy.booster
        head = old.head[0]
        head["due"] = head["begun"] + _LEADING_GROWTH * min(head["begun"], _LONGEST_GAP)
        head["training"] = head["earned"] = 0
        # The blend keeps its weights, but is as ready to change them as at the start.
        state = {"head": old.head, "stacker": saved(old.stacker, "weights", "biases")}
        booster = make_booster(old.sample, trees, self._layout.classes, self._first_say, state)
        self._policy, self._wanted = self._policy._replace(booster=booster), booster.head["wanted"]
        self._one_row = None
        self._measure()
        self._ensemble.forest.head["room"] = -1  # The pools' allowance must be granted anew.
