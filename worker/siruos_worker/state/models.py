"""Build each partition's pipeline, new or from a snapshot."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from siruos import monitoring
from siruos.adapters.record_learner import RecordLearner
from siruos.engine.contract import State
from siruos.errors import SiruosError
from siruos.models.boosting.schedule import BoostingLearner, load_trainer
from siruos.options import Options
from siruos.pipeline.core import Pipeline, options_to_resume
from siruos.storage.saved import build_learners, read_model
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.errors import start_afresh


class Differences(NamedTuple):
    """What differs from a snapshot. It takes effect after the replay, which must not change."""

    added: dict[str, Any]
    dropped: list[str]
    options: Options
    peers: int
    model: State | None
    """Where added learners may have a state to start from."""

    def apply(self, pipeline: Pipeline) -> None:
        pipeline.reconfigure(self.options)
        pipeline.set_peers(self.peers)
        for name, learner in self.added.items():
            trained = self.model and name in self.model["learners"]
            pipeline.add_learner(name, learner, self.model if trained else None)


def _start_as_copy(pipeline: Pipeline, original: State) -> None:
    """Take what another model has learned and been told, but not its waiting events."""
    pipeline.start_from(original)
    pipeline.set_learning(original.get("intake", {}).get("learning", True))
    for name, settings in original.get("decided", {}).items():
        if name in pipeline.learners:
            pipeline.set_decision(name, {key: str(value) for key, value in settings.items()})


class Models:
    """The learners that the worker was asked for. Making this checks their settings."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._model: State | None = None
        self._lost = bool(config.start_from and not config.start_from.exists())
        """Whether the file to start from is gone, which only matters to a new model."""
        if config.start_from and not self._lost:
            self._model = read_model(config.start_from)
        named = self._learners(self._model) if config.learners or self._model else {}
        if both := set(named) & set(config.drop_learners):
            raise SiruosError(f"The learner {both.pop()} is given to --learner and --drop-learner.")
        if not self._lost:
            self.fresh().get_state()

    @property
    def from_file(self) -> list[str]:
        """The learners that come from the saved model."""
        return list(self._model["learners"]) if self._model else []

    def compile(self) -> None:
        """Run every kernel once, so that no partition waits for the compiler."""
        learners = self._learners(self._model)
        compiled = {n: each for n, each in learners.items() if not isinstance(each, RecordLearner)}
        if compiled:
            self._rehearse(compiled)
        if any(isinstance(each, BoostingLearner) for each in compiled.values()):
            load_trainer()

    def _rehearse(self, learners: dict[str, Any]) -> None:
        """Labels that come at once, late and never, over a window of the monitor and a restore."""
        default = self._config.options.default_label
        options = Options(window=50, label_wait=1, default_label=default, entity=("card",))
        pipeline, labels = self._pipeline(learners, options, 0), (default or 0, "rare")
        events: list[Any] = [
            {"id": i, "x": i / 7, "kind": "abc"[i % 3], "card": i % 9, "label": None}
            for i in range(monitoring.WINDOW)
        ]
        for i in range(100):
            events[i]["label"] = labels[i % 2]
        events += [{"id": event["id"], "label": "rare"} for event in events[-10:]]
        pipeline.process(events, timestamps=range(0, 50 * len(events), 50))
        self._pipeline({}, options, 0).set_state(pipeline.get_state(), drop=learners)

    def fresh(self, peers: int = 0) -> Pipeline:
        if self._config.start_from and self._lost:
            self._model, self._lost = read_model(self._config.start_from), False
        pipeline = self._pipeline(self._learners(self._model), self._config.options, peers)
        if self._model is not None:
            pipeline.start_from(self._model)
        return pipeline

    def restore(self, state: State, peers: int = 0) -> tuple[Pipeline, Differences | None]:
        """The stored pipeline, without the learners that are dropped."""
        config, stored = self._config, state["pipeline"]["learners"]
        try:
            if state["id_from_key"] != config.id_from_key:
                raise SiruosError("It was started with another choice of --id-from-key.")
            if state["sources"] != list(config.sources):
                raise SiruosError(f"It was started on {' and '.join(state['sources'])}.")
            learners = self._learners_to_resume(state)
            if absent := set(stored) - set(learners) - set(config.drop_learners):
                name = min(absent)
                raise SiruosError(
                    f"It has a model of the learner {name}. Keep it with --learner, or discard "
                    f"it with --drop-learner {name}."
                )
            options = options_to_resume(state["pipeline"], config.options)
            kept = {name: learners[name] for name in learners if name in stored}
            pipeline = self._pipeline(kept, options, state.get("peers", 0))
            if state.get("copied"):
                _start_as_copy(pipeline, state["pipeline"])
            else:
                pipeline.set_state(state["pipeline"], drop=config.drop_learners)
        except SiruosError as error:
            name = config.topics.name
            raise SiruosError(
                f"Cannot resume the application {name}. {error} {start_afresh(name)}"
            ) from None
        added = {name: learner for name, learner in learners.items() if name not in stored}
        dropped = [name for name in stored if name not in learners]
        if added or dropped or options is not config.options or peers != state.get("peers", 0):
            return pipeline, Differences(added, dropped, config.options, peers, self._model)
        return pipeline, None

    def _learners_to_resume(self, state: State) -> dict[str, Any]:
        """The snapshot stands in for a file that it started from, and for unnamed learners."""
        config, stored = self._config, state["pipeline"]["learners"]
        implied = state.get("from_file", stored if self._lost else [])
        if not config.learners:
            implied = stored
        kept = {n: stored[n] for n in stored if n in implied and n not in config.drop_learners}
        for name, asked in self._learners(None).items() if config.learners else ():
            if name in kept:
                seed = {
                    key: value for key, value in kept[name]["settings"].items() if key == "seed"
                }
                kept[name] = kept[name] | {"settings": asked.settings() | seed}
        given = self._model["learners"] if self._model else {}
        return self._learners({"learners": given | kept} if given or kept else None)

    def _learners(self, model: State | None) -> dict[str, Any]:
        return build_learners(self._config.learners, self._config.seed, model)

    def _pipeline(self, learners: Mapping[str, Any], options: Options, peers: int) -> Pipeline:
        corrections = bool(self._config.label_topic)
        return Pipeline(learners, options, corrections=corrections, peers=peers, monitor=True)
