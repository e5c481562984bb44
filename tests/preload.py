"""Imported by the fork server, so that each process starts with libraries and kernels loaded."""

import gc

import siruos.models.boosting.training  # noqa: F401
from siruos_schemas.clients import Cluster
from siruos_worker.config import WorkerConfig
from siruos_worker.state.models import Models

Models(WorkerConfig(cluster=Cluster({}), topic="none", learners=("siruos",))).compile()
gc.freeze()
