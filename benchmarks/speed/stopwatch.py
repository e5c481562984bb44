"""CPU time inside chosen functions, on whichever thread they run."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from siruos.entities.memory import EntityMemory
from siruos.models.boosting import training
from siruos.monitoring import Monitor
from siruos.pipeline.scorer import Scorer

PARTS = {
    "Learner": (Scorer, "run"),
    "Boosting": (training, "train"),
    "Entity memory": (EntityMemory, "enrich"),
    "Monitoring": (Monitor, "see"),
}


@contextmanager
def stopwatch() -> Iterator[Counter[str]]:
    """The seconds of each of the `PARTS` that runs."""
    seconds = Counter()

    def clocked(part: str, work: Callable) -> Callable:
        def run(*given: object) -> object:
            started, result = time.thread_time(), work(*given)
            seconds[part] += time.thread_time() - started
            return result

        return run

    with ExitStack() as stack:
        for part, (owner, name) in PARTS.items():
            stack.enter_context(patch.object(owner, name, clocked(part, getattr(owner, name))))
        yield seconds
