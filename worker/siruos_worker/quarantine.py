"""Find the message that a model fails on, so that it does not stop every worker in turn."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import structlog

from siruos.errors import Cause, RefusalError, SiruosError
from siruos_worker.kafka.bundles import singles
from siruos_worker.kafka.catalogue import Place
from siruos_worker.kafka.schema_registry import RegistryUnavailable
from siruos_worker.partition import Partition

log = structlog.get_logger()

MOST_IN_A_ROW = 5
"""If a model fails on more messages and scores none between them, the fault is not theirs."""
_NO_FAULT_OF_A_MESSAGE = RegistryUnavailable, SiruosError, MemoryError


@dataclass
class _Case:
    until: int = 0
    """Messages before this offset are learned one at a time."""
    found: dict[tuple[int, int], RefusalError] = field(default_factory=dict)
    """By offset and place in the bundle."""
    in_a_row: int = 0
    events: int = -1


class Quarantine:
    """A failure leaves a model in an unknown state, so each one costs a restore."""

    def __init__(self, bundled: bool) -> None:
        self._bundled = bundled
        self._cases: dict[Place, _Case] = defaultdict(_Case)

    def process(self, partition: Partition, messages: list[Any], end: int) -> bool:
        """As `Partition.process`. After False, the partition must be closed and opened again."""
        case, suspects = self._cases[partition.place], []
        if partition.position < case.until:
            suspects = [message for message in messages if message.offset() < case.until]
        if not all(self._examine(case, partition, message) for message in suspects):
            return False
        try:
            partition.process(rest := messages[len(suspects) :], end)
        except _NO_FAULT_OF_A_MESSAGE:
            raise
        except Exception:
            if partition.restoring or not rest:
                raise
            case.until = max(case.until, end)
            return False
        return True

    def _examine(self, case: _Case, partition: Partition, message: Any) -> bool:
        offset, parts = message.offset(), singles(message) if self._bundled else [message]
        for index, part in enumerate(parts):
            partition.shunned, events = (
                case.found.get((offset, index)),
                partition.pipeline.counts.events,
            )
            try:
                partition.process([part], offset + (index == len(parts) - 1))
            except _NO_FAULT_OF_A_MESSAGE as error:
                if index and isinstance(error, RegistryUnavailable):
                    return False  # The feed cannot go back to the middle of a bundle.
                raise
            except Exception as error:
                case.in_a_row = case.in_a_row + 1 if events == case.events else 1
                case.events = events
                if partition.restoring or partition.shunned or case.in_a_row > MOST_IN_A_ROW:
                    raise
                reason = f"The model failed on it, with {type(error).__name__}. Please report this."
                case.found[offset, index] = RefusalError(reason, Cause.FIELDS)
                log.exception(
                    "A model failed on a message", place=str(partition.place), offset=offset
                )
                return False
            finally:
                partition.shunned = None
        return True
