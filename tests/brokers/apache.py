"""One node of real Apache Kafka on loopback, run from the jars that Maven resolves."""

import base64
import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

HERE = Path(__file__).parent
START_SECONDS = 180
# A lone node of 4.3 or 4.4 can strand transactions when it restarts (KAFKA-20734).
VERSION = os.environ.get("SIRUOS_TEST_KAFKA_VERSION", "4.2.2")

_AS_SHIPPED = "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"
"""The collector's settings in Kafka's own start script."""
_FRUGAL = "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
"""In a short life, the optimising compiler costs more CPU than it saves."""

QUICK_SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "auto.create.topics.enable": "false",
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.segment.delete.delay.ms": 1000,
    "log.retention.check.interval.ms": 5000,
    "log.initial.task.delay.ms": 1000,
    # A killed node may come back only when the controller has given up on its last life.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}


def available() -> bool:
    """Whether Java is here, and the jars are too or Maven can fetch them."""
    return bool(shutil.which("java") and (_jar_folder().exists() or shutil.which("mvn")))


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def _jar_folder() -> Path:
    digest = hashlib.sha256((HERE / "pom.xml").read_bytes()).hexdigest()[:12]
    return Path.home() / ".cache" / "siruos" / f"kafka-{VERSION}-{digest}"


def jars() -> Path:
    """The folder of Kafka's jars, which Maven fetches the first time."""
    folder = _jar_folder()
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            partial = Path(scratch, "jars")
            fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            fetch.append(f"-Dkafka.version={VERSION}")
            subprocess.run(["mvn", "-B", "-q", "-f", HERE / "pom.xml", *fetch], check=True)
            if not folder.exists():
                partial.rename(folder)
    return folder


class ApacheKafka:
    """A broker that keeps its address and data across restarts. Use it in a `with` block.

    `properties` add to the server's settings or replace them. `listeners` maps a security
    protocol, such as SASL_SSL, to the port of a listener beside the plaintext one.
    """

    def __init__(
        self,
        properties: Mapping[str, object] | None = None,
        *,
        port: int | None = None,
        listeners: Mapping[str, int] | None = None,
        controller_port: int | None = None,
        cluster: str | None = None,
        heap_mb: int = 512,
        long_lived: bool = False,
    ) -> None:
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(tempfile.mkdtemp(prefix="siruos-kafka-"))
        self.log = self.folder / "server.log"
        self.logs = [self.log]
        self.process: subprocess.Popen[bytes] | None = None
        self._heap_mb, self._long_lived = heap_mb, long_lived
        self._cluster, self._jars = cluster or cluster_id(), jars()
        ports = {"PLAINTEXT": self.port, **(listeners or {})}
        public = ",".join(f"{protocol}://127.0.0.1:{port}" for protocol, port in ports.items())
        controller = f"127.0.0.1:{controller_port or free_port()}"
        protocols = ",".join(f"{protocol}:{protocol}" for protocol in ports)
        settings = {
            **QUICK_SINGLE_NODE,
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": self.folder / "data",
            **(properties or {}),
        }
        self._config = self.folder / "server.properties"
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(kill=True)
        shutil.rmtree(self.folder)

    def start(self) -> None:
        """Start the node, and return once it serves clients."""
        if not (self.folder / "data").exists():
            storage = ["format", f"--cluster-id={self._cluster}", "-c", str(self._config)]
            if self._java("kafka.tools.StorageTool", *storage).wait():
                raise RuntimeError(f"Kafka refused its settings:\n{self.log.read_text()[-3000:]}")
        self.process = self._java("kafka.Kafka", str(self._config))
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in (log := self.log.read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start on {self.address}:\n{log[-3000:]}")
            time.sleep(0.1)

    def stop(self, *, kill: bool = False) -> None:
        """Shut the node down cleanly, or as `kill -9` does."""
        if self.process is not None:
            self.process.kill() if kill else self.process.terminate()
            self.process.wait()
            self.process = None

    def restart(self, *, kill: bool = False) -> None:
        """Stop the node, then start it with the same address and data."""
        self.stop(kill=kill)
        self.start()

    def _java(self, *arguments: str) -> subprocess.Popen[bytes]:
        options = [
            f"-Xmx{self._heap_mb}m",
            *(_AS_SHIPPED if self._long_lived else _FRUGAL),
            f"-Dlog4j2.configurationFile={HERE / 'log4j2.properties'}",
        ]
        with self.log.open("wb") as log:
            return subprocess.Popen(
                ["java", *options, "-cp", f"{self._jars}/*", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
