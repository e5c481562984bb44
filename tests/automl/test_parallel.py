"""Every kind of pool behaves alike."""

import operator
import os
import socket
import subprocess
import sys
import time

import pytest

from siruos.automl import ImbaML
from siruos.automl.streams import Rehearsal, tune
from siruos.errors import SiruosError
from siruos.options import Options
from siruos.support.parallel import open_pool
from siruos_producers import open_source
from tests.ray_cluster import local_ray


@pytest.fixture(scope="module")
def ray_address():
    with local_ray() as address:
        yield address


@pytest.fixture(scope="module", params=["inline", "threads", "processes", "ray"])
def pool(request):
    address = request.getfixturevalue("ray_address") if request.param == "ray" else None
    jobs = 1 if request.param == "inline" else 2
    with open_pool(jobs, address, threads=request.param == "threads") as pool:
        yield pool


def test_results_keep_their_order_and_shared_values_arrive(pool):
    shared = pool.share(100)
    assert list(pool.map(operator.add, [(shared, n) for n in range(9)])) == list(range(100, 109))


def test_unordered_results_are_all_there(pool):
    assert sorted(pool.map(abs, [(-n,) for n in range(9)], ordered=False)) == list(range(9))


def test_an_error_reaches_the_caller_and_the_pool_goes_on(pool):
    with pytest.raises(ValueError, match="invalid literal"):
        list(pool.map(int, [("1",), ("x",)]))
    assert list(pool.map(int, [("2",)])) == [2]


@pytest.mark.long
def test_a_table_search_drops_and_stacks_alike_on_any_pool(payments, ray_address):
    frame, labels = payments[0][["amount", "age"]][:200], payments[1][:200]
    first, *others = (
        ImbaML(trials=15, random_state=0, **pool).fit(frame, labels)
        for pool in ({"n_jobs": 1}, {"n_jobs": 2}, {"ray_address": ray_address})
    )
    assert set(first.leaderboard_.state) == {"complete", "dropped"}
    assert (first.leaderboard_.weight > 0).sum() > 1
    for model in others:
        assert model.leaderboard_.settings.tolist() == first.leaderboard_.settings.tolist()
        assert model.predict_proba(frame) == pytest.approx(first.predict_proba(frame))


def test_a_stream_search_gives_the_same_on_ray(ray_address):
    source = open_source("sea:minority=0.2", limit=1500)
    stream, found = Rehearsal(source.table(), source.target, Options()), []
    for address in None, ray_address:
        with open_pool(1, address) as pool:
            result = tune(stream, pool, learners=["hoeffding-tree"], trials=4)
        found.append((result.later, [(one.learner, one.score) for one in result.leaderboard]))
    assert found[0] == found[1]


def test_a_dead_worker_is_a_clear_error():
    with pytest.raises(SiruosError, match="worker process died"), open_pool(2) as pool:
        list(pool.map(os._exit, [(1,)]))


def test_an_interrupt_does_not_wait_for_running_tasks():
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt), open_pool(2) as pool:
        for _ in pool.map(time.sleep, [(300,), (0,)], ordered=False):
            raise KeyboardInterrupt
    assert time.monotonic() - start < 200


def test_workers_end_with_their_parent():
    script = """
import time
from siruos.support.parallel import open_pool
with open_pool(2) as pool:
    for _ in pool.map(time.sleep, [(300,), (0,)], ordered=False):
        print("started", flush=True)
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as parent:
        assert parent.stdout.readline() == b"started\n"
        parent.kill()
        # The workers hold the same pipe, so it only ends when they have.
        assert parent.communicate(timeout=120)[0] == b""


def test_an_address_where_nothing_listens_is_refused_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in f"127.0.0.1:{unused.getsockname()[1]}", "127.0.0.1":
            with pytest.raises(SiruosError, match="Cannot join"), open_pool(ray_address=address):
                pass
