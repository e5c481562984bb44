"""Late labels from a topic of their own, or under other keys."""

import time
from datetime import timedelta

import numpy as np
import orjson
import pytest
from structlog.testing import capture_logs

from siruos.options import Options
from siruos_producers import open_source
from siruos_producers.replay import replay
from siruos_worker.kafka import merge
from siruos_worker.kafka.merge import merge_order
from tests.worker.harness import WINDOW, events, split_label, wait_for

HOUR = 3_600_000


def total(worker, count):
    return sum(getattr(status, count) for status in worker.statuses())


def order(*sides, caught_up, limit=100, **more):
    sides = [np.array(side, np.int64) for side in sides]
    return merge_order(sides, caught_up, limit, **more).tolist()


def test_the_merge_follows_time_and_waits_for_a_side_with_more_to_read():
    assert order([1, 4, 6], [2, 4, 9], caught_up=[True, True]) == [0, 1, 0, 1, 0, 1]
    assert order([1, 4, 6], [2, 4, 9], caught_up=[True, True], limit=3) == [0, 1, 0]
    assert order([1, 4, 6], [2], caught_up=[True, False]) == [0, 1]
    assert order([1, 4, 6], [], caught_up=[True, False]) == []


def test_an_idle_side_or_a_future_timestamp_holds_nothing_up():
    assert order([1, 4], [], caught_up=[False, True]) == [0, 0]
    assert order([1, 4, 6, 8], [10**12, 3, 5], caught_up=[False, False]) == [0, 1, 1, 0, 1]


def test_sides_take_turns_within_a_millisecond():
    assert order([5] * 4, [5] * 2, caught_up=[True, True]) == [0, 1, 0, 0, 1, 0]


def test_a_side_that_is_being_written_holds_back_what_is_not_overdue():
    assert order([1, 4, 6], [2], caught_up=[True, True], overdue=0) == [0, 1]
    assert order([1, 4, 6], [], caught_up=[True, True], overdue=4) == [0, 0]


@pytest.mark.parametrize("live", [False, True])
def test_a_replay_into_many_partitions_loses_no_label_that_takes_the_whole_wait(kafka, topic, live):
    labels, options = f"{topic}-labels", Options(label_wait=86_400, no_entities=True)
    kafka.create(topic, 12)
    kafka.create(labels, 2)
    source = open_source("payments:cards=200", limit=5000)
    late = {"label_topic": labels, "label_delay": timedelta(days=1), "key": "card"}
    if not live:
        replay(source, kafka.producer, topic, **late)
    with kafka.running(topic, label_topic=labels, options=options) as worker:
        if live:
            wait_for(worker.statuses, "the worker")
            replay(source, kafka.producer, topic, **late)
        wait_for(lambda: worker.processed == 10_000, "every message")
    assert total(worker, "joined") == 5000


@pytest.mark.parametrize("stall", [0, 3.5])
def test_a_backfill_waits_for_labels_that_land_after_later_events(kafka, topic, stall, monkeypatch):
    """The events are there when the worker starts. With a stall, it is then away for a while."""
    labels, start = f"{topic}-labels", int(1000 * time.time()) - HOUR
    kafka.create(topic)
    kafka.create(labels)
    pairs = [split_label(event) for event in events(0, 1000)]
    for number, (event, _) in enumerate(pairs):
        kafka.producer.produce(topic, orjson.dumps(event), timestamp=start + number)
    kafka.producer.flush()
    step, seen = merge.Merge.step, []

    def step_then_label(self, unread):
        moved = step(self, unread)
        if not seen and all(map(self.feed.caught_up, self.sides)):
            seen.append(True)
            time.sleep(stall)
            for number, (_, label) in enumerate(pairs):
                kafka.producer.produce(labels, orjson.dumps(label), timestamp=start + number + 50)
            kafka.producer.flush()
        return moved

    monkeypatch.setattr(merge.Merge, "step", step_then_label)
    with kafka.running(topic, label_topic=labels, options=Options(max_waiting=300)) as worker:
        wait_for(lambda: worker.processed == 2000, "every message")
    assert total(worker, "joined") == 1000


@pytest.mark.parametrize("models", [1, 3])
def test_a_lagging_partition_blocks_no_other_and_loses_no_label(kafka, topic, models):
    """A payment comes each minute, and its label 20 hours on. One producer is 22 hours behind."""
    labels, options = f"{topic}-labels", Options(label_wait=86_400, time_field="at")
    kafka.create(topic, 3)
    kafka.create(labels)
    pairs = [split_label(each | {"at": 1.8e9 + 60 * each["id"]}) for each in events(0, 2400)]
    lagging = [event for event, _ in pairs[:1320:4]]
    with kafka.running(topic, label_topic=labels, models=models, options=options) as worker:
        sent = 0
        for hour in range(60):
            new = [event for event, _ in pairs[60 * hour : 60 * hour + 60]]
            new = [event for event in new if event["id"] >= 1320 or event["id"] % 4]
            due = [label for _, label in pairs[max(60 * hour - 1200, 0) : max(60 * hour - 1140, 0)]]
            kafka.fill(labels, due)
            kafka.fill(topic, new, partition=0)
            sent += len(new) + len(due)
            if hour == 21:
                wait_for(lambda sent=sent: worker.processed == sent, "the other partitions")
                kafka.fill(topic, lagging, partition=1)
        wait_for(lambda: worker.processed == 4800, "every message")
    assert (total(worker, "events"), total(worker, "joined")) == (2400, 2400)


def test_a_backlog_is_joined_whole_in_little_room(kafka, topic, monkeypatch):
    """Without a merge by time, 20,000 events would not find their labels with room for 300."""
    monkeypatch.setattr(merge, "HELD_BYTES", 0)
    labels, start = f"{topic}-labels", int(1000 * time.time()) - 30 * HOUR
    kafka.create(topic, 2)
    kafka.create(labels, 3)
    for first in range(0, 20_000, 100):
        pairs = [split_label(event) for event in events(first, first + 100)]
        reviewed = [label | {"reviewer": "a"} for _, label in pairs]
        kafka.fill(topic, [event for event, _ in pairs], timestamp=start + first)
        kafka.fill(labels, reviewed, partition=first % 3, timestamp=start + first + 150)
    options = Options(window=WINDOW, max_waiting=300)
    worker = kafka.work(topic, label_topic=labels, options=options)

    counts = [total(worker, count) for count in ("events", "joined", "evicted", "waiting")]
    assert counts == [20_000, 20_000, 0, 0]
    sent = {(m.key(), m.partition(), m.offset()) for m in kafka.messages(topic)}
    said = kafka.read(f"{topic}.predictions")
    assert {(b"%d" % each["id"], each["partition"], each["offset"]) for each in said} == sent
    kafka.assert_as_unbroken(topic, merged=True, options=options)


def test_labels_that_are_early_repeated_unreadable_or_across_a_restart(kafka, topic):
    labels = f"{topic}-labels"
    kafka.create(topic, 2)
    kafka.create(labels)
    pairs = [split_label(event) for event in events(0, 200)]
    early = [label | {"id": str(label["id"])} for _, label in pairs[:100]]
    kafka.fill(labels, [*early, b"junk", {"label": "ok"}])
    kafka.fill(topic, [event for event, _ in pairs])
    assert total(kafka.work(topic, label_topic=labels), "waiting") == 100

    with kafka.running(topic, label_topic=labels) as worker:
        kafka.fill(labels, [label for _, label in pairs])
        wait_for(lambda: worker.processed == 200, "labels while the event topic is idle")
    assert [total(worker, n) for n in ("events", "labelled", "duplicate_labels")] == [200, 200, 100]
    letters = sorted(kafka.read(f"{topic}.dead-letters"), key=lambda letter: letter["offset"])
    assert [(letter["topic"], letter["offset"]) for letter in letters] == [
        (labels, 100),
        (labels, 101),
    ]
    assert letters[0]["value"] == "junk"
    assert "not valid JSON" in letters[0]["reason"]


def test_labels_under_other_keys_on_the_event_topic(kafka, topic):
    kafka.create(topic, 3)
    pairs = [split_label(event) for event in events(0, 300)]
    kafka.fill(topic, [event for event, _ in pairs])
    kafka.fill(topic, [label for _, label in pairs], partition=0)
    worker = kafka.work(topic, label_topic=topic, models=2)
    assert (total(worker, "events"), total(worker, "joined")) == (300, 300)


@pytest.mark.parametrize("default", [None, "ok"])
def test_events_expire_by_event_time_and_the_log_says_so(kafka, topic, default):
    start = int(1000 * time.time()) - 30 * HOUR
    kafka.create(topic)
    for first, hours in (0, 0), (100, 2):
        unlabelled = [split_label(event)[0] for event in events(first, first + 100)]
        kafka.fill(topic, unlabelled, timestamp=start + hours * HOUR)
    with capture_logs() as logs:
        worker = kafka.work(topic, options=Options(label_wait=3600, default_label=default))
    assert (total(worker, "expired"), total(worker, "labelled")) == (100, 100 if default else 0)
    lost = 0 if default else 100
    assert sum(log["count"] for log in logs if "--label-wait" in log["event"]) == lost
