"""Three nodes of Apache Kafka on loopback, each with a replica of every partition."""

import itertools
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

from tests.brokers.apache import ApacheKafka, cluster_id, free_port

NODES = 3
_REPLICATED = {
    "default.replication.factor": NODES,
    "min.insync.replicas": NODES - 1,
    "offsets.topic.replication.factor": NODES,
    "transaction.state.log.replication.factor": NODES,
    "transaction.state.log.min.isr": NODES - 1,
    "transaction.state.log.num.partitions": NODES,
    # Gives a restarted node its partitions back, so that the next restart has leaders to move.
    "leader.imbalance.check.interval.seconds": 10,
}


class ReplicatedKafka:
    """Stands in for an `ApacheKafka`. Its nodes take turns to restart."""

    def __init__(self, properties: Mapping[str, object], **options: Any) -> None:
        ports, cluster = [free_port() for _ in range(NODES)], cluster_id()
        voters = ",".join(f"{number}@127.0.0.1:{port}" for number, port in enumerate(ports, 1))
        shared = {**_REPLICATED, "controller.quorum.voters": voters, **properties}
        self.nodes = [
            ApacheKafka(shared | {"node.id": n}, controller_port=port, cluster=cluster, **options)
            for n, port in enumerate(ports, 1)
        ]
        self.logs = [node.log for node in self.nodes]
        self._turns = itertools.cycle(self.nodes)
        self.address = ",".join(node.address for node in self.nodes)

    def __enter__(self) -> Self:
        try:
            # No node is ready before a majority is up.
            with ThreadPoolExecutor(NODES) as starters:
                list(starters.map(ApacheKafka.start, self.nodes))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.__exit__()

    def restart(self, *, kill: bool = False) -> None:
        next(self._turns).restart(kill=kill)
