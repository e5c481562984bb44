"""Workers in processes of their own, which a test can kill, suspend and arm with faults."""

import json
import os
import signal
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tests.forks import context
from tests.worker.harness import wait_for
from tests.worker.launcher import launch

QUICK_FAILOVER = {
    "SIRUOS_CLIENT_SESSION_TIMEOUT_MS": "3000",
    "SIRUOS_CLIENT_TRANSACTION_TIMEOUT_MS": "3000",
    "SIRUOS_CLIENT_HEARTBEAT_INTERVAL_MS": "300",
}


class Process:
    """`siruos worker`, under the launcher that injects faults."""

    def __init__(self, log: Path, arguments: Iterable[object], env: Mapping[str, str]) -> None:
        self.log = log
        log.touch()
        orders, self._orders = context.Pipe(duplex=False)
        given = [*map(str, arguments)], os.environ | env, log, orders
        self._process = context.Process(target=launch, args=given)
        self._process.start()
        self.pid: int = self._process.pid or 0

    @property
    def exit_code(self) -> int | None:
        return self._process.exitcode

    def arm(self, fault: signal.Signals, step: str) -> None:
        """Have the worker send itself a signal when it next comes to a step."""
        self._orders.send((step, fault))

    def send(self, number: signal.Signals) -> None:
        if self.exit_code is None:
            os.kill(self.pid, number)

    def wait(self, seconds: float = 600) -> int | None:
        self._process.join(seconds)
        return self.exit_code

    def stop(self) -> None:
        """Send SIGTERM, and expect a clean exit."""
        wait_for(lambda: self.started() or self.exit_code, "the worker to start")
        self._process.terminate()
        assert self.wait() == 0, self.log.read_text()[-3000:]

    def kill(self) -> None:
        self._process.kill()
        self._process.join()

    def started(self) -> bool:
        return bool(self._logged("Preparing"))

    def struck(self) -> int:
        """How many armed faults have happened."""
        return len(self._logged("Fault"))

    def losses(self) -> int:
        """How many times it has given up partitions."""
        return len(self._logged("Gave up"))

    def owned(self) -> set[int]:
        owned: set[int] = set()
        for record in self._logged("Gained", "Gave up"):
            change = owned.update if "Gained" in record["event"] else owned.difference_update
            change(record["partitions"])
        return owned

    def _logged(self, *starts: str) -> list[dict[str, Any]]:
        whole_lines = self.log.read_text().split("\n")[:-1]
        marks = [f'"event": "{start}' for start in starts]
        return [json.loads(line) for line in whole_lines if any(mark in line for mark in marks)]
