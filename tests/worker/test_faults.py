"""A short fault trial, and proof that it can fail. `benchmarks/faults.py` runs a long one."""

import gc
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from siruos.errors import SiruosError
from siruos_schemas.clients import Cluster
from siruos_worker.kafka.records import Records
from siruos_worker.worker import Worker
from tests.worker.faults import Fault, Trial
from tests.worker.harness import Kafka, events, wait_for
from tests.worker.launcher import FaultyProducer


def test_faults_lose_repeat_and_change_nothing(own_kafka, tmp_path):
    broker = own_kafka()
    kafka = Kafka(Cluster({"bootstrap.servers": broker.address}))
    faults = [
        Fault("kill", "amid-output"),
        Fault("freeze", "before-begin"),
        Fault("join"),
        Fault("kill", "amid-upload"),
        Fault("restart-broker"),
        Fault("leave"),
    ]
    modes = {"label_topic": True, "models": 3, "positives": True, "changes": True}
    found = Trial(kafka, "events", tmp_path, broker, rate=200, **modes).run(faults)
    assert found.expected > 1000
    assert (found.lost, found.repeated, found.different) == (0, 0, 0)

    records = Records.merged(list(kafka.messages("events.merged")))
    merged = zip(records.keys, records.values, strict=True)
    originals = [message for at, message in enumerate(merged) if at not in records.copies]
    sent = [(m.key(), m.value()) for t in ("events", "events-labels") for m in kafka.messages(t)]
    assert sorted(originals, key=repr) == sorted(sent, key=repr)

    # With the broker gone for good, the worker says so and exits.
    worker = Worker(kafka.config("events", name="orphan", until_idle=None, give_up_after=2))
    broker.stop(kill=True)
    with pytest.raises(SiruosError, match="Nothing is lost"):
        worker.run()


def test_a_worker_that_never_gets_into_its_group_says_so(kafka, topic, monkeypatch):
    monkeypatch.setattr("siruos_worker.assignment.Assignment.join", lambda _: None)
    monkeypatch.setattr("siruos_worker.loop.JOIN_SECONDS", 0.2)
    kafka.create(topic)
    with pytest.raises(SiruosError, match=r"could not join its group.*coordinator"):
        kafka.work(topic, until_idle=None, give_up_after=2)


def test_the_trial_fails_without_fencing(kafka, topic, tmp_path):
    trial = Trial(kafka, topic, tmp_path, rate=400, env={"SABOTAGE": "fencing"})
    assert trial.run([Fault("freeze", "before-begin")]).repeated


def test_the_trial_fails_without_replay(kafka, topic, tmp_path):
    trial = Trial(kafka, topic, tmp_path, rate=400, snapshot_every=300, env={"SABOTAGE": "replay"})
    assert trial.run([Fault("kill", "after-commit")]).different


def test_a_kill_between_the_offsets_and_the_commit(kafka, topic, launch):
    """The crash also falls inside a metrics window, and long after the only snapshot."""
    kafka.create(topic)
    kafka.fill(topic, events(0, 250))
    victim = launch()
    wait_for(lambda: kafka.committed(topic, topic) == [250], "the first commit")
    victim.arm(signal.SIGKILL, "after-offsets")
    kafka.fill(topic, events(250, 620))
    assert victim.wait() == -signal.SIGKILL
    successor = kafka.work(topic)
    assert successor.processed == 370
    assert len(kafka.read(f"{topic}.metrics")) == 6
    kafka.assert_as_unbroken(topic)


def test_a_successor_ends_a_dead_workers_transaction(kafka, topic, launch):
    """Kafka itself would only do so after ten minutes."""
    kafka.create(topic)
    kafka.fill(topic, events(0, 50))
    victim = launch(SIRUOS_CLIENT_TRANSACTION_TIMEOUT_MS="600000")
    wait_for(lambda: kafka.committed(topic, topic) == [50], "the first commit")
    victim.arm(signal.SIGKILL, "before-offsets")
    kafka.fill(topic, events(50, 100))
    victim.wait()
    kafka.work(topic)
    assert [said["id"] for said in kafka.read(f"{topic}.predictions")] == list(range(100))


def test_an_idle_worker_stays_to_finish_a_dead_ones_share(kafka, topic, launch):
    kafka.create(topic, 2)
    victim = launch()
    wait_for(victim.owned, "the victim")
    victim.arm(signal.SIGKILL, "before-begin")
    with ThreadPoolExecutor() as executor:
        producer = kafka.cluster.producer({"transactional.id": topic})
        producer.init_transactions()
        producer.begin_transaction()
        kafka.fill(topic, events(0, 100), producer=producer)
        survivor = executor.submit(kafka.work, topic)
        wait_for(lambda: len(victim.owned()) == 1, "each worker to have a partition")
        producer.commit_transaction()
        assert survivor.result().processed == 100


def test_sigterm_commits_snapshots_and_leaves_the_group(kafka, topic, launch):
    kafka.create(topic)
    kafka.fill(topic, events(0, 500))
    worker = launch(SIRUOS_CLIENT_SESSION_TIMEOUT_MS="120000")
    wait_for(lambda: kafka.committed(topic, topic) == [500], "every event")
    worker.stop()
    (group,) = kafka.admin.describe_consumer_groups([f"siruos.{topic}"]).values()
    assert not group.result().members
    (checkpoint,) = kafka.checkpoints(topic)
    assert checkpoint.snapshots[0].offset == checkpoint.offset == 500


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads as Linux does")
def test_a_worker_that_has_stopped_leaves_no_client_running(kafka, topic, monkeypatch):
    def clients():
        return {
            task.name
            for task in Path("/proc/self/task").iterdir()
            if _thread_name(task) == "rdk:main\n"
        }

    kafka.create(topic)
    kafka.fill(topic, events(0, 100))
    monkeypatch.undo()  # The worker gets the real collector.
    before = clients()
    assert kafka.work(topic, models=1).processed == 100
    gc.collect()
    wait_for(lambda: clients() <= before, "its clients to end", 30)


def _thread_name(task):
    with suppress(OSError):  # The thread has just ended.
        return (task / "comm").read_text()


def test_a_client_that_hangs_in_a_commit_is_replaced(kafka, topic, monkeypatch):
    hung, released, real = [], threading.Event(), Cluster.producer

    def producer(cluster, required=None, defaults=None):
        made = real(cluster, required, defaults)
        if not (required or {}).get("transactional.id") or hung:
            return made
        hung.append(FaultyProducer(made, cluster, required))
        hung[0].send_offsets_to_transaction = lambda *_: released.wait()
        return hung[0]

    kafka.create(topic)
    kafka.fill(topic, events(0, 300))
    with monkeypatch.context() as patch:
        patch.setattr(Cluster, "producer", producer)
        patch.setattr("siruos_worker.kafka.errors.REQUEST_SECONDS", 1.5)
        assert kafka.work(topic).processed == 300
    released.set()
    assert hung
    kafka.assert_as_unbroken(topic)
