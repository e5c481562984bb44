"""Fixtures for every area: brokers, topics, and the command as users run it."""

import gc
import os
import signal
import subprocess
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any, NoReturn

import pytest

from siruos_schemas.clients import Cluster
from siruos_schemas.embedded import embedded_cluster
from tests import forks
from tests.brokers import apache
from tests.brokers.choice import real_broker


def pytest_configure() -> None:
    """Keep a developer's own SIRUOS_* options away from the tests."""
    # An ignored signal stays ignored in children, and some tests send those a Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.set_threshold(50_000)  # A collection walks through every library that the tests load.
    for variable in list(os.environ):
        if variable.startswith("SIRUOS_") and not variable.startswith(
            ("SIRUOS_TEST_", "SIRUOS_DATA")
        ):
            del os.environ[variable]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers() -> int:
    """One more than the cores, since tests often wait for Kafka."""
    return (os.cpu_count() or 1) + 1


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config) -> None:
    """The processes share a broker, and two runs of Maven may not fetch its jars at once."""
    if apache.available():
        apache.jars()
    config.add_cleanup((stack := ExitStack()).close)
    if address := stack.enter_context(real_broker()):
        os.environ["SIRUOS_TEST_BROKER"] = address


@pytest.fixture
def _end_clients(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """A Kafka client's threads run until it is collected, and are busy if its broker is gone.

    What survives is frozen here, and not by a worker, so that each collection is short.
    """
    freeze = gc.freeze
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.setattr(gc, "unfreeze", lambda: None)
    yield
    gc.collect()
    freeze()


def _lacking(reason: str) -> NoReturn:
    if os.environ.get("CI"):
        pytest.fail(f"CI may not skip this test, which {reason}", pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def _real_broker() -> Iterator[str | None]:
    with real_broker() as address:
        yield address


@pytest.fixture(scope="session")
def broker(_real_broker: str | None) -> str:
    """The address of real Kafka."""
    return _real_broker or _lacking(
        "needs real Kafka: set SIRUOS_TEST_BROKER, start Docker, or install Java 17 and Maven"
    )


@pytest.fixture(scope="session")
def any_broker(_real_broker: str | None) -> Iterator[str]:
    """The address of real Kafka, or else of the embedded broker."""
    with ExitStack() as stack:
        yield _real_broker or stack.enter_context(embedded_cluster()).servers


@pytest.fixture(scope="session")
def cluster(broker: str) -> Cluster:
    return Cluster({"bootstrap.servers": broker})


@pytest.fixture
def topic(_real_broker: str | None, _end_clients: None) -> Iterator[str]:
    """A name that no topic has yet. Topics that start with it are deleted after the test."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    yield name
    if _real_broker:
        admin = Cluster({"bootstrap.servers": _real_broker}).connect()
        if made := [t for t in admin.list_topics(timeout=60).topics if t.startswith(name)]:
            for deletion in admin.delete_topics(made).values():
                deletion.exception()


@pytest.fixture
def own_kafka(_end_clients: None) -> Iterator[Callable[..., apache.ApacheKafka]]:
    """Starts a broker that this test alone may configure, stop and restart."""
    if not apache.available():
        _lacking("needs a Kafka broker of its own: install Java 17 and Maven")
    with ExitStack() as stack:

        def start(properties: Mapping[str, object] | None = None, **options: Any) -> Any:
            return stack.enter_context(apache.ApacheKafka(properties, **options))

        yield start


@pytest.fixture(scope="session")
def siruos() -> Callable[..., subprocess.CompletedProcess[str]]:
    """Runs the command in a process of its own."""
    return forks.run
