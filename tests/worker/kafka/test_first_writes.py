"""A broker takes any sequence number from a producer that is new to a partition.

If the first batch is refused and the second taken, librdkafka reports both as delivered.
"""

import pytest
from confluent_kafka import KafkaException

from siruos_schemas.clients import Cluster
from siruos_worker.kafka.catalogue import Catalogue, Place
from siruos_worker.kafka.chunks import CHUNK_BYTES, Chunks
from tests.brokers.relay import relay
from tests.worker.harness import events

SMALL_BATCHES = {"producer.batch.num.messages": "2"}
"""librdkafka only sends a second batch early while fewer than five messages are under way."""


def test_no_prediction_is_lost_with_a_first_batch(kafka, broker, topic):
    kafka.create(topic)
    kafka.fill(topic, events(0, 50))
    with relay(broker, f"{topic}.predictions") as lossy:
        kafka.work(topic, cluster=Cluster({"bootstrap.servers": lossy.address, **SMALL_BATCHES}))
    assert lossy.refused
    assert [said["id"] for said in kafka.read(f"{topic}.predictions")] == list(range(50))


def test_chunks_do_not_count_as_written_without_the_first(kafka, broker, topic):
    kafka.create(topic)
    place, data = Place(topic, 0), b"weights " * (CHUNK_BYTES // 2)
    with relay(broker, topic) as lossy:
        chunks = Chunks(Catalogue(Cluster({"bootstrap.servers": lossy.address}), topic))
        with pytest.raises(KafkaException, match="no offset"):
            chunks.write(place, data)
        span = chunks.write(place, data)
        assert list(chunks.read(place, [span])) == [(span, data)]
