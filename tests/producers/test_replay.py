import json
import time

import pyarrow as pa
import pytest
from confluent_kafka import KafkaError, TopicPartition

from siruos.errors import SiruosError
from siruos_producers import open_source
from siruos_producers.events import encode_events, encode_labels
from siruos_producers.replay import PRODUCER_REQUIRED, replay
from siruos_producers.topics import ensure_topic
from siruos_schemas.clients import Cluster
from tests.brokers.apache import free_port
from tests.brokers.relay import relay


def consume(cluster, topic):
    """Each partition's messages, as pairs of a key and a parsed value."""
    count = len(cluster.connect().list_topics(timeout=60).topics[topic].partitions)
    consumer = cluster.consumer({"group.id": topic, "enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, partition, 0) for partition in range(count)])
    found, ended, deadline = [[] for _ in range(count)], 0, time.monotonic() + 120
    while ended < count:
        assert time.monotonic() < deadline
        for message in consumer.consume(1000, 0.1):
            if message.error():
                ended += message.error().code() == KafkaError._PARTITION_EOF
            else:
                found[message.partition()].append((message.key(), json.loads(message.value())))
    consumer.close()
    return found


@pytest.fixture
def send(cluster, topic):
    def run(source, settings=None, **options):
        ensure_topic(cluster.connect(), topic, None)
        return replay(source, cluster.producer(PRODUCER_REQUIRED, settings), topic, **options)

    return run


def test_every_row_is_sent_once_with_its_id_as_key(siruos, cluster, broker, topic):
    options = ["--topic", topic, "-b", broker, "--partitions", 3, "--limit", 5000, "--seed", 7]
    done = siruos("replay", "agrawal", *options, "--ignore", "car", "--json")
    assert json.loads(done.stdout)["events"] == 5000
    partitions = consume(cluster, topic)
    assert [len(each) > 1000 for each in partitions] == [True] * 3
    rows = open_source("agrawal", seed=7, limit=5000).table().drop_columns("car").to_pylist()
    assert sorted((pair for each in partitions for pair in each), key=lambda p: p[1]["id"]) == [
        (b"%d" % number, {"id": number, "label": row.pop("label"), "features": row})
        for number, row in enumerate(rows)
    ]


def test_columns_of_any_name_stay_inside_features(send, cluster, topic, tmp_path):
    (tmp_path / "a.csv").write_text('id,label,"a""b\\",y\nx,,inf,1\n')
    send(open_source(str(tmp_path / "a.csv"), target="y"))
    features = {"id": "x", "label": None, 'a"b\\': None}
    assert consume(cluster, topic) == [[(b"0", {"id": 0, "features": features, "label": 1})]]


def test_a_late_label_follows_the_event_that_many_rows_on(send, cluster, topic, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n0,a\n1,b\n2,\n3,d\n4,e\n")
    send(open_source(str(tmp_path / "a.csv")), label_delay=2, step=2)
    [messages] = consume(cluster, topic)
    assert [value.get("label", value["id"]) for _, value in messages] == [
        *(0, 1, 2, "a", 3, "b", 4, "d", "e")
    ]
    assert messages[3] == (b"0", {"id": 0, "label": "a"})


def test_labels_can_have_a_topic_of_their_own(send, cluster, topic):
    source = open_source("sea", limit=300)
    ensure_topic(cluster.connect(), f"{topic}-labels", 1)
    send(source, label_topic=f"{topic}-labels")
    [events], [labels] = consume(cluster, topic), consume(cluster, f"{topic}-labels")
    assert [list(value) for _, value in events] == [["id", "features"]] * 300
    assert [value["label"] for _, value in labels] == source.table()["label"].to_pylist()


def test_a_column_keys_events_and_their_labels(send, cluster, topic, tmp_path):
    (tmp_path / "a.csv").write_text("card,x,y\nc1,0,a\n,1,b\nc2,2,a\n")
    source = open_source(str(tmp_path / "a.csv"))
    send(source, key="card", label_delay=1)
    [messages] = consume(cluster, topic)
    assert [key for key, _ in messages] == [b"c1", None, b"c1", b"c2", None, b"c2"]
    with pytest.raises(SiruosError, match="no column 'crad' for --key"):
        send(source, key="crad")


def test_a_full_queue_loses_nothing(send, cluster, topic):
    send(open_source("sea", limit=500), {"queue.buffering.max.messages": 10, "linger.ms": 0})
    assert [value["id"] for _, value in consume(cluster, topic)[0]] == list(range(500))


def test_the_rate_holds_events_back_and_the_hook_sees_them_go(send):
    calls = []
    send(open_source("sea", limit=300), rate=1000, pace=lambda n: calls.append((n, time.time())))
    assert [sent for sent, _ in calls] == list(range(5, 301, 5))
    assert calls[-1][1] - calls[0][1] > 0.1


def test_a_message_that_the_broker_refuses_is_an_error(send, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": "x" * 2_000_000, "label": 1}))
    source = open_source(str(tmp_path / "a.jsonl"))
    with pytest.raises(SiruosError, match=r"Cannot send row 0.*too large"):
        send(source)
    with pytest.raises(SiruosError, match=r"did not take a message.*too large"):
        send(source, {"message.max.bytes": 3_000_000})


def test_an_existing_topic_is_not_changed(cluster, topic):
    admin = cluster.connect()
    ensure_topic(admin, topic, 2)
    ensure_topic(admin, topic, None)
    with pytest.raises(SiruosError, match="has 2 partitions, not 3"):
        ensure_topic(admin, topic, 3)
    with pytest.raises(SiruosError, match="Cannot create the topic 'no spaces'"):
        ensure_topic(admin, "no spaces", 1)


def test_replay_fails_when_nothing_confirms_its_messages():
    nowhere = Cluster({"bootstrap.servers": f"127.0.0.1:{free_port()}"})
    producer = nowhere.producer(PRODUCER_REQUIRED, {"message.timeout.ms": 200})
    with pytest.raises(SiruosError, match=r"did not take a message.*timed out"):
        replay(open_source("sea", limit=10), producer, "events")


@pytest.mark.parametrize("apart", [False, True])
def test_every_type_of_value_survives_encoding(apart):
    columns = {
        "float": [0.1, -1e-300, None],
        "int": [None, 2**62, -1],
        "flag": [True, None, False],
        "text": ['é,"\n', None, ""],
        "list": [[1.5], None, []],
        "y": ["a", None, "b"],
    }
    batch = pa.record_batch({name: values * 2 for name, values in columns.items()})[2:]
    [(_, events)] = encode_events(batch, 0, with_labels=not apart)
    labels = encode_labels(batch["y"], batch["y"].is_valid(), 0)
    for number, row in enumerate(batch.to_pylist()):
        label = {"id": number, "label": row.pop("y")}
        event = {"id": number, "features": row}
        assert json.loads(events[number]) == (event if apart else event | label)
        assert (labels[number] and json.loads(labels[number])) == (label["label"] and label)


def test_a_first_batch_that_kafka_loses_is_an_error(broker, topic, siruos):
    small = {"SIRUOS_CLIENT_PRODUCER_BATCH_NUM_MESSAGES": "2"}
    late = ["--label-topic", f"{topic}-labels", "--label-delay", 5]
    with relay(broker, f"{topic}-labels") as lossy:
        where = ["-b", lossy.address, "--topic", topic]
        done = siruos("replay", "sea", "--limit", 50, *where, *late, env=small)
    assert done.returncode == 1
    assert f"2 messages that '{topic}-labels' does not hold" in done.stderr
