"""`--models`: a number of models that is not that of the partitions."""

import pytest
from msgspec.structs import replace

from siruos.errors import SiruosError
from siruos.options import Options
from siruos_schemas.topics import TIME_FIELD_HEADER
from siruos_worker.kafka.records import Records
from siruos_worker.kafka.routing import model_for
from siruos_worker.state.application import Application
from siruos_worker.state.recovery import Recovery
from tests.worker.harness import WINDOW, card_events, events, split_label
from tests.worker.test_labels import total


@pytest.fixture
def labels(kafka, topic):
    kafka.create(topic, 3)
    kafka.create(f"{topic}-labels", 2)
    return f"{topic}-labels"


def test_events_go_by_key_and_labels_find_them_across_a_resize(kafka, topic, labels):
    pairs = [split_label(event) for event in card_events(0, 900)]
    options = {"label_topic": labels, "options": Options(window=WINDOW, label_id_field="payment")}
    reports = [{"payment": label["id"], "label": label["label"]} for _, label in pairs]
    kafka.fill(topic, [event for event, _ in pairs[:600]], by="card")
    kafka.fill(labels, [*reports[:300], b"junk", {"label": "ok"}])
    worker = kafka.work(topic, models=2, **options)
    assert [total(worker, n) for n in ("events", "joined", "unmatched_labels")] == [600, 300, 0]
    assert worker.processed == 902
    assert len(kafka.read(f"{topic}.dead-letters")) == 2
    merged = list(kafka.messages(f"{topic}.merged"))
    keyed = [(m.partition(), key) for m in merged for key in Records.merged([m]).keys if key]
    assert len(keyed) == 600 and all(model == model_for(key, 2) for model, key in keyed)
    assert any(Records.merged(merged).shared)

    with pytest.raises(SiruosError, match=f"snapshots resize --name {topic} --models 4"):
        kafka.work(topic, models=4, **options)
    Application(kafka.cluster, topic).resize(4)
    kafka.fill(topic, [event for event, _ in pairs[600:]], by="card")
    kafka.fill(labels, reports[300:])
    worker = kafka.work(topic, models=4, **options)
    assert [total(worker, n) for n in ("events", "joined", "unmatched_labels")] == [900, 900, 0]
    assert all(status.events for status in worker.statuses())
    said = kafka.read(f"{topic}.predictions")
    assert sorted(each["id"] for each in said) == list(range(900))
    assert all(each["prediction"] for each in said if each["id"] >= 600)


@pytest.mark.parametrize("wait", [10**6, 100])
def test_retired_models_join_their_labels_and_can_come_back(kafka, topic, labels, wait):
    pairs = [
        split_label(event | {"at": 1.8e9 + event["id"] // 4}) for event in card_events(0, 1500)
    ]
    rules = Options(window=WINDOW, time_field="at", label_wait=wait)
    options, sent = {"label_topic": labels, "options": rules}, 0

    def work(models, until):
        nonlocal sent
        if sent:
            Application(kafka.cluster, topic).resize(models)
        kafka.fill(labels, [label for _, label in pairs[max(sent - 200, 0) : sent]])
        kafka.fill(topic, [event for event, _ in pairs[sent:until]], by="card")
        kafka.work(topic, models=models, **options)
        kafka.fill(labels, [label for _, label in pairs[sent : until - 200]])
        sent = until
        return kafka.work(topic, models=models, **options)

    before = [status.events for status in work(3, 400).statuses()]
    worker = work(1, 1100)
    assert [(each.events, each.retired) for each in worker.statuses()] == [
        (before[0] + 700, False),
        *((events, True) for events in before[1:]),
    ]
    assert [each.labelled for each in worker.statuses()[1:]] == before[1:]
    with pytest.raises(SiruosError, match="has --models 1"):
        kafka.work(topic, models=3, **options)

    first, second, third = work(2, 1500).statuses()
    assert (first.retired, second.retired, third.retired) == (False, False, True)
    copied = wait == 100
    assert first.events + second.events == 1500 - before[2] - copied * before[1]
    said = kafka.read(f"{topic}.predictions")
    assert sorted(each["id"] for each in said) == list(range(1500))
    assert all(each["prediction"] for each in said if each["id"] >= 400)


def test_an_application_that_routed_by_id_keeps_doing_so(kafka, topic, labels, monkeypatch):
    kafka.create(f"{topic}.merged", 3)
    pairs, locate = [split_label(event) for event in card_events(0, 200)], Recovery.locate

    def locate_as_released(*arguments):
        found = locate(*arguments).items()
        return {place: (old, replace(new, routing="id")) for place, (old, new) in found}

    kafka.fill(topic, [event for event, _ in pairs], by="card")
    with monkeypatch.context() as patch:
        patch.setattr(Recovery, "locate", locate_as_released)
        kafka.work(topic, label_topic=labels)
    kafka.fill(labels, [label for _, label in pairs])
    assert total(kafka.work(topic, label_topic=labels), "joined") == 200
    assert len(Records.merged(list(kafka.messages(f"{topic}.merged"))).values) == 400


def test_each_model_hears_which_field_has_the_time(kafka, topic):
    kafka.create(topic)
    hourly = [split_label(e)[0] | {"at": 1.8e9 + 3600 * e["id"]} for e in events(0, 1000)]
    kafka.fill(topic, hourly[:1], headers=[(TIME_FIELD_HEADER, b"at")])
    kafka.fill(topic, hourly[1:])
    worker = kafka.work(topic, models=2, options=Options(label_wait=36_000))
    assert min(status.expired for status in worker.statuses()) > 200
