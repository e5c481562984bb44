"""Build each partition's pipeline, new or from a snapshot."""

from typing import Any

from siruos.errors import SiruosError
from siruos.learner import State
from siruos.options import Options
from siruos.pipeline import Pipeline
from siruos.records import RecordLearner
from siruos.saved import build_learners, read_model
from siruos_worker.config import WorkerConfig
from siruos_worker.errors import start_afresh


class Models:
    """The learners that the worker was asked for. Making this checks their settings."""

    def __init__(self, config: WorkerConfig) -> None:
        self._config = config
        self._model = read_model(config.start_from) if config.start_from else None
        self.names = list(self._learners())
        if both := set(self.names) & set(config.drop_learners):
            raise SiruosError(f"The learner {both.pop()} is given to --learner and --drop-learner.")
        self.fresh().get_state()

    def compile(self) -> None:
        """Run every kernel once, so that no partition waits for the compiler."""
        learners = self._learners()
        compiled = {n: each for n, each in learners.items() if not isinstance(each, RecordLearner)}
        if compiled:
            pipeline = Pipeline(compiled, Options(window=50))
            pipeline.process(
                [{"id": i, "x": i / 7, "kind": "abc"[i % 3], "label": i % 2} for i in range(100)]
            )
            pipeline.get_state()

    def fresh(self) -> Pipeline:
        pipeline = Pipeline(self._learners(), self._config.options)
        if self._model is not None:
            pipeline.start_from(self._model)
        return pipeline

    def restore(self, state: State) -> tuple[Pipeline, dict[str, Any]]:
        """The pipeline with the stored learners that are kept, and the learners that are new."""
        config, stored = self._config, state["pipeline"]["learners"]
        learners = self._learners()
        try:
            if state["id_from_key"] != config.id_from_key:
                raise SiruosError("It was started with another choice of --id-from-key.")
            if state["sources"] != list(config.sources):
                raise SiruosError(f"It was started on {' and '.join(state['sources'])}.")
            if absent := set(stored) - set(learners) - set(config.drop_learners):
                name = min(absent)
                raise SiruosError(
                    f"It has a model of the learner {name}. Keep it with --learner, or discard "
                    f"it with --drop-learner {name}."
                )
            pipeline = Pipeline({n: learners[n] for n in learners if n in stored}, config.options)
            pipeline.set_state(state["pipeline"], drop=config.drop_learners)
        except SiruosError as error:
            name = config.topics.name
            raise SiruosError(
                f"Cannot resume the application {name}. {error} {start_afresh(name)}"
            ) from None
        return pipeline, {n: learners[n] for n in learners if n not in stored}

    def _learners(self) -> dict[str, Any]:
        return build_learners(self._config.learners, self._config.seed, self._model)
