"""How much to read at once, and when to commit."""

import time

COMMIT_SECONDS = 0.025
BUSY_COMMIT_SECONDS, BUSY_RATE = 0.01, 5000
"""At so many events a second, a commit costs little for each, and waiting only adds delay."""
BACKLOG_COMMIT_SECONDS = 0.2
"""Behind a backlog no event is on time anyway, so commits are rarer."""
BATCH_SECONDS = 0.05
MAX_BATCH = 4096
EFFICIENT_BATCH = 256
"""Below this, the cost of each call outweighs that of the messages."""


class Pace:
    """Keeps latency low while the worker keeps up, and overhead low while it does not."""

    def __init__(self, threads: int) -> None:
        self.batch = 64
        self._scale = 1 if threads == 1 else 2 * threads
        """Threads wait for each other after each batch, so they need larger ones."""
        self._backlog = False
        self._period = self._since_read = COMMIT_SECONDS
        self._read = self._committed = time.monotonic()
        self._cpu = time.process_time()

    def wait(self) -> float:
        """How long the next read may wait for a full batch."""
        return max(self._read + self._period - time.monotonic(), 0)

    def begin_batch(self) -> None:
        self._since_read = time.monotonic() - self._read
        self._read, self._cpu = time.monotonic(), time.process_time()
        self._period = COMMIT_SECONDS

    def end_batch(self, count: int, oldest_timestamp: int) -> None:
        """A slow learner gets smaller batches, so that the loop still comes round often."""
        if count >= BUSY_RATE * max(self._since_read, BUSY_COMMIT_SECONDS):
            self._period = BUSY_COMMIT_SECONDS
        full = count >= self.batch
        self._backlog = full and time.time() - oldest_timestamp / 1000 > 1
        per_cpu_second = count / (time.process_time() - self._cpu + 1e-6)
        per_second = count / (time.monotonic() - self._read + 1e-6)
        fitting = int(max(per_cpu_second * BATCH_SECONDS * self._scale, EFFICIENT_BATCH))
        fitting = max(min(fitting, int(per_second)), 1)
        if full or fitting < count:
            self.batch = min(fitting, 4 * count, MAX_BATCH * self._scale)

    def commit_due(self) -> bool:
        """True after each batch, except behind a backlog."""
        now, backlog, self._backlog = time.monotonic(), self._backlog, False
        if backlog and now - self._committed < BACKLOG_COMMIT_SECONDS:
            return False
        self._committed = now
        return True
