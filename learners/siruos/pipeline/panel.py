"""A pipeline's learners, side by side."""

import copy
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor
from functools import partial
from typing import Any

from siruos import registry
from siruos.adapters.record_learner import AnyLearner
from siruos.engine.contract import State
from siruos.errors import SiruosError
from siruos.pipeline.scorer import Scorer
from siruos.storage import saved
from siruos.support.settings import suggest

_DECISION_SETTINGS = ("decision", "cost_ratio", "alert_share")


class Panel:
    def __init__(self, threads: Mapping[str, Executor] | None) -> None:
        self.learners: dict[str, AnyLearner] = {}
        self.scorers: dict[str, Scorer] = {}
        self._threads = threads or {}
        self._decided: dict[str, dict[str, Any]] = {}
        """The settings that have been changed since each learner was made."""

    def add(self, name: str, scorer: Scorer) -> None:
        self.learners[name], self.scorers[name] = scorer.learner, scorer

    def ask(self, method: Callable[..., Any], *arguments: Any) -> Callable[[], dict[str, Any]]:
        """Have each scorer do something in its turn. Calling the result gives their answers."""
        answers = {
            name: self._threads[name].submit(method, scorer, *arguments).result
            if name in self._threads
            else partial(method, scorer, *arguments)
            for name, scorer in self.scorers.items()
        }
        return lambda: {name: answer() for name, answer in answers.items()}

    def set_decision(self, name: str, settings: Mapping[str, str]) -> None:
        if name not in self.learners:
            raise SiruosError(f"There is no learner {name!r}. {suggest(name, self.learners)}")
        if not self.scorers[name].decides:
            raise SiruosError(f"The learner {name!r} has no setting for its decisions.")
        if len(settings) != 1 or not settings.keys() <= set(_DECISION_SETTINGS):
            raise SiruosError(f"Give one of the settings {', '.join(_DECISION_SETTINGS)}.")
        ((key, text),) = settings.items()
        checked = registry.build(f"{saved.kind_of(self.learners[name])}:{key}={text}", 0)[1]
        self._decide(name, {key: getattr(checked, key)})

    def _decide(self, name: str, settings: dict[str, Any]) -> None:
        for key, value in settings.items():
            setattr(self.learners[name], key, value)
            self._decided[name] = settings

    def decided(self) -> State:
        return copy.deepcopy(self._decided)

    def resume(self, state: State, drop: Collection[str]) -> list[str]:
        """Restore the learners of a pipeline's state, and give their names."""
        kept = {name: stored for name, stored in state["learners"].items() if name not in drop}
        for name, stored in kept.items():
            if name not in self.learners:
                raise SiruosError(f"The snapshot holds the learner {name!r}, which is not given.")
            self._decide(name, state["decided"].get(name, {}))
            saved.check_same(name, stored, self.learners[name], "the snapshot")
        for name, stored in kept.items():
            self.scorers[name].restore(stored)
        return list(kept)
