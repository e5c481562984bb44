"""The feed gives each message once, wherever the client's own position goes."""

import pytest
from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, TopicPartition

from siruos_worker.catalogue import Place
from siruos_worker.feed import Feed
from tests.worker.harness import Kafka, events, wait_for


def read_to(feed, place, stop):
    offsets = []

    def arrived():
        offsets.extend(message.offset() for run in feed.poll(50, 0.05) for message in run.messages)
        return feed.positions[place] >= stop

    wait_for(arrived, f"offset {stop}")
    return offsets


@pytest.mark.parametrize("stray", [OFFSET_END, OFFSET_BEGINNING, 400])
def test_a_position_that_moves_by_itself_skips_and_repeats_nothing(cluster, topic, stray):
    kafka, place = Kafka(cluster), Place(topic, 0)
    kafka.create(topic)
    kafka.fill(topic, events(0, 500))
    feed = Feed(cluster, topic)
    feed.assign([place])
    feed.start(place, 100)
    offsets = read_to(feed, place, 150)
    feed.consumer.seek(TopicPartition(*place, stray))
    offsets += read_to(feed, place, 500)
    feed.consumer.close()
    assert offsets == list(range(100, 500))


def test_it_passes_a_long_aborted_transaction(cluster, topic):
    kafka, place = Kafka(cluster), Place(topic, 0)
    kafka.create(topic)
    producer = cluster.producer({"transactional.id": topic})
    producer.init_transactions(60)
    for end in producer.commit_transaction, producer.abort_transaction, producer.commit_transaction:
        producer.begin_transaction()
        kafka.fill(topic, events(0, 100), producer)
        end(60)
    feed = Feed(cluster, topic)
    feed.assign([place])
    feed.start(place, 0)
    offsets = read_to(feed, place, 303)
    feed.consumer.close()
    assert offsets == [*range(100), *range(202, 302)]
