"""Run tasks on this machine's cores or on a Ray cluster."""

import multiprocessing
import os
import socket
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit

from siruos.errors import SiruosError

T = TypeVar("T")
Tasks = Iterable[tuple[Any, ...]]


class Pool:
    """Runs tasks one after another in the caller. Its subclasses run them side by side."""

    workers = 1

    def share(self, value: T) -> T:
        """Send a large value to the workers once. Use the result only as a task's argument."""
        return value

    def map(self, function: Callable[..., T], tasks: Tasks) -> Generator[T, None, None]:
        """Yield `function(*task)` for each task, in order, or raise what it raised.

        Closing the generator drops the tasks that have not started.
        """
        for task in tasks:
            yield function(*task)


class _LocalPool(Pool):
    def __init__(self, executor: Executor, workers: int) -> None:
        self._executor = executor
        self.workers = workers

    def map(self, function: Callable[..., T], tasks: Tasks) -> Generator[T, None, None]:
        futures = [self._executor.submit(function, *task) for task in tasks]
        try:
            while futures:
                yield futures.pop(0).result()
        except BrokenProcessPool as error:
            raise SiruosError(
                "A worker process died, perhaps for lack of memory. Try fewer jobs."
            ) from error
        finally:
            for future in futures:
                future.cancel()


class _RayPool(Pool):
    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self.workers = max(1, int(ray.cluster_resources().get("CPU", 1)))

    def share(self, value: T) -> T:
        return cast(T, self._ray.put(value))

    def map(self, function: Callable[..., T], tasks: Tasks) -> Generator[T, None, None]:
        remote = self._ray.remote(_call)
        pending = [remote.remote(function, *task) for task in tasks]
        try:
            while pending:
                yield self._ray.get(pending.pop(0))
        except self._ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except self._ray.exceptions.RayError as error:
            raise SiruosError(f"The Ray cluster lost a task: {error}") from error
        finally:
            for reference in pending:
                self._ray.cancel(reference)


def _call(function: Callable[..., T], *arguments: Any) -> T:
    """Ray takes only plain functions, and resolves shared values only among its own arguments."""
    return function(*arguments)


def cores() -> int:
    """How many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def open_pool(
    jobs: int | None = None, ray_address: str | None = None, *, threads: bool = False
) -> Generator[Pool, None, None]:
    """Open `jobs` local workers (by default one per core), or join a running Ray cluster.

    Local workers are new processes, so functions and arguments must pickle. Ask for `threads`
    when the tasks release the GIL: they start at once and share memory.
    """
    if jobs is not None and jobs < 1:
        raise SiruosError(f"The number of jobs must be at least 1, not {jobs}.")
    workers = jobs or cores()
    if ray_address:
        with _join_ray(ray_address) as ray:
            yield _RayPool(ray)
    elif workers == 1:
        yield Pool()
    else:
        # Forking would copy locks that Arrow's and numba's threads hold.
        spawn = multiprocessing.get_context("spawn")
        executor = ThreadPoolExecutor(workers) if threads else ProcessPoolExecutor(workers, spawn)
        with executor:
            yield _LocalPool(executor, workers)


@contextmanager
def _join_ray(address: str) -> Generator[Any, None, None]:
    try:
        import ray
    except ImportError as error:
        raise SiruosError("A Ray address needs Ray: pip install 'siruos[ray]'.") from error
    if ray.is_initialized():  # The caller's own connection stays open.
        yield ray
        return
    try:
        if address != "auto":
            _knock(address)
        ray.init(address=address, logging_level="ERROR", log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        raise SiruosError(
            f"Cannot join a Ray cluster at {address!r}: {error}. "
            "Give HOST:PORT of a running head node, or 'auto' on one of its machines."
        ) from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Fail at once if nothing listens at the address, where Ray would retry for minutes."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if parts.port is None:
        raise ValueError("it has no port")
    socket.create_connection((parts.hostname, parts.port), timeout=10).close()
