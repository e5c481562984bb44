"""What a worker publishes when nothing goes wrong with it."""

import csv
import json
import random

import jsonschema
import pytest
from structlog.testing import capture_logs

from siruos.options import Options
from siruos.pipeline.core import Pipeline
from siruos.reading.messages import pluck_all
from siruos_schemas.clients import Cluster
from siruos_schemas.embedded import embedded_cluster
from siruos_schemas.json_schema import schemas
from siruos_worker.kafka.catalogue import Place
from siruos_worker.kafka.feed import Feed
from siruos_worker.kafka.records import MAX_MESSAGE_BYTES, slices
from tests.worker.harness import LEARNER, ROOT, Kafka, events, split_label, wait_for


def test_each_event_gets_one_prediction_from_each_learner(kafka, topic):
    kafka.create(topic, 3)
    kafka.fill(topic, events(0, 3000))
    worker = kafka.work(topic, learners=(LEARNER, "naive-bayes"))

    expected = [(m.key(), m.partition(), m.offset()) for m in kafka.messages(topic)]
    for learner in ("siruos", "naive-bayes"):
        found = [
            (message.key(), said["partition"], said["offset"])
            for message in kafka.messages(f"{topic}.predictions")
            if (said := json.loads(message.value()))["learner"] == learner
            and said["id"] == int(message.key())
            and said["partition"] == message.partition()
        ]
        assert found == expected
    predictions = kafka.read(f"{topic}.predictions")
    assert all(said["prediction"] is None for said in predictions if said["offset"] == 0)
    assert set(predictions[-1]["probabilities"]) == {"ok", "fraud"}
    assert worker.processed == sum(status.events for status in worker.statuses()) == 3000
    assert max(window.scores["macro_f1"] for window in worker.scores()) > 0.7


def test_messages_match_their_json_schemas(kafka, topic):
    kafka.create(topic)
    kafka.fill(topic, [*events(0, 250), b"[]", None, {"amount": 1}])
    kafka.work(topic)
    for file, suffix in [
        ("prediction", "predictions"),
        ("metrics", "metrics"),
        ("status", "status"),
        ("dead-letter", "dead-letters"),
    ]:
        schema = json.loads((ROOT / "schemas" / f"{file}.schema.json").read_text())
        assert schema == schemas()[f"{file}.schema.json"]
        for definition in schema["$defs"].values():
            definition["additionalProperties"] = False
        messages, validator = (
            kafka.read(f"{topic}.{suffix}"),
            jsonschema.Draft202012Validator(schema),
        )
        assert messages
        for message in messages:
            validator.validate(message)


@pytest.mark.parametrize("delay", [0, 50])
def test_one_partition_equals_evaluate(kafka, topic, siruos, tmp_path, delay):
    source = ["agrawal:minority=0.1", "--limit", 3000, "--label-delay", delay]
    file = tmp_path / "predictions.csv"
    for arguments in (
        ["replay", *source, "-b", kafka.cluster.servers, "--topic", topic, "--partitions", 1],
        ["evaluate", *source, "--learner", LEARNER, "--predictions", file],
    ):
        result = siruos(*arguments)
        assert result.returncode == 0, result.stderr
    kafka.work(topic)
    offline = [row["prediction"] for row in csv.DictReader(file.read_text().splitlines())]
    online = [said["prediction"] for said in kafka.read(f"{topic}.predictions")]
    assert ["" if label is None else str(label) for label in online] == offline
    assert set(online) == {None, 0, 1}


@pytest.mark.parametrize("merged", [False, True])
def test_one_model_equals_evaluate_on_late_reports(kafka, topic, siruos, tmp_path, merged):
    source = ["payments:cards=40,merchants=60", "--limit", 4000, "--label-delay", "7d"]
    source += ["--default-label", 0]
    file, labels = tmp_path / "predictions.csv", f"{topic}-labels" if merged else None
    where = ["-b", kafka.cluster.servers, "--topic", topic, "--partitions", 12 if merged else 1]
    scoring = ["--learner", "naive-bayes", "--label-wait", "30d", "--score-of", 1]
    for arguments in (
        ["replay", *source, *where, *(["--label-topic", labels] if merged else [])],
        ["evaluate", *source, *scoring, "--predictions", file],
    ):
        result = siruos(*arguments)
        assert result.returncode == 0, result.stderr
    options = Options(default_label="0", label_wait=30 * 86_400)
    kafka.work(topic, label_topic=labels, options=options, learners=("naive-bayes",))
    offline = [float(row["score"] or 0) for row in csv.DictReader(file.read_text().splitlines())]
    published = sorted(kafka.read(f"{topic}.predictions"), key=lambda said: said["id"])
    online = [said["probabilities"].get("1", 0) for said in published]
    assert online == pytest.approx(offline, abs=1e-6)
    assert len(set(online)) > 100


def test_unreadable_messages_become_dead_letters_with_reasons(kafka, topic):
    reasons = {
        b"": "empty",
        b'{"id": 1,': "not valid JSON",
        b'{"note": "\xff"}': "UTF-8",
        b"[1, 2]": "an array",
        b"\x00\x00\x00\x00\x07\x02": "--schema-registry",
        b'{"label": [1]}': "label",
        b'{"note": "' + b"x" * MAX_MESSAGE_BYTES + b'"}': "limit is 900,000",
    }
    kafka.create(topic)
    kafka.fill(topic, [*reasons, b'{"id": "NaN", "amount": NaN, "ratio": -Infinity}'])
    kafka.work(topic)
    letters = kafka.read(f"{topic}.dead-letters")
    for offset, (letter, reason) in enumerate(zip(letters, reasons.values(), strict=True)):
        assert (letter["topic"], letter["partition"], letter["offset"]) == (topic, 0, offset)
        assert reason in letter["reason"]
    assert letters[1]["value"] == '{"id": 1,'
    assert [said["id"] for said in kafka.read(f"{topic}.predictions")] == ["NaN"]


def test_malformed_messages_change_no_prediction(kafka, topic):
    draw, good = random.Random(1), list(events(0, 2000))

    def malformed(event):
        whole = json.dumps(event).encode()
        return draw.choice(
            [
                whole[: draw.randrange(len(whole))],
                whole + b"}",
                b"\xc3" + draw.randbytes(40),
                json.dumps([event]).encode(),
                json.dumps(event | {"id": [1], "label": "third"}).encode(),
                b'{"label": "deep", "a":'
                + b'{"a":' * (depth := draw.choice([40, 2000]))
                + b"1}"
                + b"}" * depth,
            ]
        )

    for name, count in (topic, 5), (f"{topic}-clean", 0):
        kafka.create(name)
        kafka.fill(name, [m for event in good for m in (*map(malformed, [event] * count), event)])
        kafka.work(name)
    assert len(kafka.read(f"{topic}.dead-letters")) == 10_000
    mixed, clean = (kafka.read(f"{name}.predictions") for name in (topic, f"{topic}-clean"))
    assert [said | {"offset": said["offset"] // 6} for said in mixed] == clean


def test_a_producer_queue_of_ten_messages_loses_nothing(kafka, topic, broker):
    kafka.create(topic, 2)
    kafka.fill(topic, events(0, 1500))
    tight = Cluster({"bootstrap.servers": broker, "queue.buffering.max.messages": "10"})
    kafka.work(topic, cluster=tight)
    kafka.assert_as_unbroken(topic)


def test_labels_keep_their_json_types_and_any_text(kafka, topic):
    labels = [7, True, 2.5, 'say "no"\n', "7"]
    kafka.create(topic)
    kafka.fill(topic, [{"kind": "abcde"[n % 5], "label": labels[n % 5]} for n in range(100)])
    kafka.work(topic, learners=("naive-bayes",))
    said = kafka.read(f"{topic}.predictions")
    assert list(said[3]["probabilities"]) == ["7", "true", "2.5"]
    assert list(said[-1]["probabilities"]) == ["7", "true", "2.5", labels[3]]
    assert repr([each["prediction"] for each in said[-5:]]) == repr([*labels[:4], 7])


def test_threads_change_nothing(kafka, topic):
    kafka.create(topic, 4)
    kafka.fill(topic, events(0, 8000))
    kafka.work(topic, threads=3)
    kafka.assert_as_unbroken(topic)


def test_the_id_can_be_the_key(kafka, topic):
    kafka.create(topic, 2)
    for number in range(50):
        kafka.fill(topic, [b'{"amount": %d}' % number, b'{"label": 1}'], key=f"order-{number}")
    worker = kafka.work(topic, id_from_key=True)
    assert sum(status.joined for status in worker.statuses()) == 50
    ids = {said["id"] for said in kafka.read(f"{topic}.predictions")}
    assert ids == {f"order-{number}" for number in range(50)}


@pytest.mark.parametrize(
    ("messages", "options", "advice"),
    [
        ([b"1,2,3"] * 30, {}, "--topic"),
        ([b"\x00\x00\x00\x00\x01\x02"] * 30, {}, "--schema-registry"),
        (list(events(0, 900)), {"label_field": "amount"}, "--label-field"),
        (list(events(0, 30)), {"label_field": "fraud"}, "--label-field (now 'fraud')"),
        ([split_label(e)[0] for e in events(0, 30)], {"id_field": "ref"}, "--id-field (now 'ref')"),
    ],
)
def test_the_worker_names_the_option_that_is_probably_wrong(
    kafka, topic, messages, options, advice
):
    kafka.create(topic)
    kafka.fill(topic, messages)
    with capture_logs() as logs:
        worker = kafka.work(topic, options=Options(**options), learners=("naive-bayes",))
    (hint,) = worker.statuses()[0].hints
    assert advice in hint
    assert [log["log_level"] for log in logs if log["event"] == hint] == ["warning"]


def test_the_worker_runs_on_the_embedded_broker():
    with embedded_cluster() as cluster:
        kafka = Kafka(cluster)
        with kafka.running("events") as worker:
            kafka.fill("events", events(0, 1000))
            wait_for(lambda: worker.processed == 1000, "every event")
    assert sum(status.events for status in worker.statuses()) == 1000
    assert worker.scores()


def test_events_that_compress_well_are_read_a_few_at_a_time(kafka, topic):
    kafka.create(topic)
    producer = kafka.cluster.producer({"compression.type": "zstd"})
    kafka.fill(topic, [b'{"note": "' + b"x" * 450_000 + b'"}'] * 300, producer=producer)
    feed, place, sizes = Feed(kafka.cluster, topic), Place(topic, 0), []
    feed.assign([place])
    feed.start(place, 0)
    while feed.positions[place] < 300:
        sizes += [len(run.messages) for run in feed.poll(4096, 0.5) if run.messages]
    feed.consumer.close()
    assert sum(sizes) == 300
    assert max(sizes) <= 128


def test_slices_keep_to_their_bytes_and_lose_nothing():
    values = [b"x" * size for size in (3, 3, 0, 9, 1, 5, 2)]
    assert [list(map(len, part)) for part in slices(values, 6)] == [[3, 3, 0], [9], [1, 5], [2]]
    assert not list(slices([], 6))


@pytest.mark.parametrize("models", [None, 1])
def test_a_message_that_a_model_fails_on_becomes_a_dead_letter(kafka, topic, monkeypatch, models):
    process, fatal = Pipeline.process, {1120, 1121}

    def fragile(pipeline, messages, **options):
        output = process(pipeline, messages, **options)
        if fatal.intersection(pluck_all(messages, "id")):
            raise IndexError
        return output

    monkeypatch.setattr(Pipeline, "process", fragile)
    kafka.create(topic)
    kafka.fill(topic, events(1000, 1300))
    assert kafka.work(topic, models=models).statuses()[0].events == 298
    assert [letter["offset"] for letter in kafka.read(f"{topic}.dead-letters")] == [120, 121]
    ids = [said["id"] for said in kafka.read(f"{topic}.predictions")]
    assert ids == [number for number in range(1000, 1300) if number not in fatal]

    fatal.update(range(1300, 1400))
    kafka.fill(topic, events(1300, 1400))
    with pytest.raises(IndexError):
        kafka.work(topic, models=models)
