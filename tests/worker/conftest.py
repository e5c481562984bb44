from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from siruos_schemas.clients import Cluster
from tests.worker.harness import LEARNER, WINDOW, Kafka
from tests.worker.processes import QUICK_FAILOVER, Process


@pytest.fixture(scope="session")
def kafka(cluster: Cluster) -> Kafka:
    return Kafka(cluster)


@pytest.fixture
def launch(broker: str, topic: str, tmp_path: Path) -> Iterator[Callable[..., Process]]:
    """Starts worker processes on the test's topic, and kills those that are left."""
    started: list[Process] = []

    def start(**env: str) -> Process:
        options = ["-b", broker, "--topic", topic, "--learner", LEARNER, "--window", WINDOW]
        log = tmp_path / f"worker-{len(started)}.log"
        started.append(Process(log, options, QUICK_FAILOVER | env))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        print(process.log.read_text()[-5000:])
