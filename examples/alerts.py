"""Print an alert for each event that a worker predicts to be of a given class.

    python examples/alerts.py events.predictions fraud

It needs only confluent-kafka: predictions are plain JSON.
"""

import argparse
import contextlib
import json

from confluent_kafka import Consumer, KafkaException

parser = argparse.ArgumentParser(description="Print an alert for each prediction of one class.")
parser.add_argument("topic", help="a worker's predictions topic")
parser.add_argument("label", help="the class to alert on")
parser.add_argument("-b", "--bootstrap-servers", default="127.0.0.1:9092")
arguments = parser.parse_args()

consumer = Consumer(
    {
        "bootstrap.servers": arguments.bootstrap_servers,
        "group.id": f"alerts.{arguments.topic}",
        "auto.offset.reset": "earliest",
        # Hides what a crashed worker left uncommitted. Java clients do not default to this.
        "isolation.level": "read_committed",
        # An offset is stored only once its alert is out, so a crash here skips none.
        "enable.auto.offset.store": False,
    }
)
consumer.subscribe([arguments.topic])

with contextlib.suppress(KeyboardInterrupt), contextlib.closing(consumer):
    while True:
        message = consumer.poll(0.5)
        if message is None:
            continue
        if message.error():
            raise KafkaException(message.error())
        prediction = json.loads(message.value())
        # A prediction keeps its label's JSON type, while the keys of `probabilities` are text.
        label = prediction["prediction"]
        if (label if isinstance(label, str) else json.dumps(label)) == arguments.label:
            alert = {
                "id": prediction["id"],
                "learner": prediction["learner"],
                "probability": prediction["probabilities"][arguments.label],
                "reasons": prediction.get("reasons"),
            }
            print(json.dumps(alert), flush=True)
        consumer.store_offsets(message)
