"""A snapshot and a checkpoint of format 1 must resume in every later version."""

from pathlib import Path

from siruos import storage
from siruos.options import Options
from siruos_schemas.clients import Cluster
from siruos_worker.checkpoints import Pointer, _decode
from siruos_worker.config import WorkerConfig
from siruos_worker.models import Models
from tests.worker.harness import events, split_label

CONFIG = WorkerConfig(
    cluster=Cluster({"bootstrap.servers": "unused"}),
    topic="payments",
    learners=("adaptive-siruos:trees=2,young_trees=2",),
    options=Options(window=400),
)


def test_a_snapshot_has_its_model_its_open_window_and_its_waiting_events():
    """It was taken after events 0 to 1,000 with their labels, and 200 more without."""
    stored = Path(__file__).with_name("format-1.snapshot").read_bytes()
    pipeline, changes = Models(CONFIG).restore(storage.loads(stored, "snapshot"))
    assert not changes and pipeline.waiting == 200
    (window,) = pipeline.process([split_label(event)[1] for event in events(1000, 1200)]).windows
    assert (window.index, pipeline.counts.joined) == (2, 200)
    assert window.learners["adaptive-siruos"].tally.scores()["macro_f1"] > 0.8
    (scored,) = pipeline.process([{"amount": 99, "buyer": {"age": 40, "country": "de"}}]).scored
    assert scored.classes[scored.predictions["adaptive-siruos"].decisions[0]] == "fraud"


def test_a_checkpoint_has_its_place_and_its_pointers():
    checkpoint = _decode(
        '{"siruos":1,"role":"model","topic":"payments","topic_id":"x","partition":2,"partitions":4,'
        '"offset":9,"snapshots":[{"id":"a","offset":7,"first":3,"last":5,"size":8,"timestamp":1.5}]}'
    )
    assert (checkpoint.place, checkpoint.offset) == (("payments", 2), 9)
    assert checkpoint.snapshots == (Pointer("a", 7, 3, 5, 8, 1.5),)
