"""Builds the messages that a worker publishes, for tests of what reads them."""

import time

import msgspec

from siruos.metrics import Tally
from siruos_schemas.messages import Metrics, Status


def status(partition=0, **fields):
    counts = {field.name: 0 for field in msgspec.structs.fields(Status) if field.type is int}
    usual = {
        "partition": partition,
        "worker": "one",
        "timestamp": time.time(),
        "state": "running",
        "events_per_second": 0.0,
        "latency_seconds": None,
        "snapshot_age_seconds": None,
        "model_bytes": {"siruos": 1000},
        "hints": [],
    }
    return Status(**counts | usual | fields)


def metrics(confusion, classes=("ok", "fraud"), **fields):
    counts = Tally().to_json() | {
        "classes": list(classes),
        "confusion": confusion,
        "unpredicted": [0] * len(classes),
    }
    usual = {"partition": 0, "window": 0, "learner": "siruos", "drifts": 0, "importances": None}
    scores = Tally.from_json(counts).scores()
    return Metrics(scores=scores, tally=counts, baseline=counts, **usual | fields)
