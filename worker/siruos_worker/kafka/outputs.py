"""Encode what a pipeline gives out as the messages to publish."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import repeat, starmap
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from siruos.pipeline.output import Scored
from siruos.pipeline.windows import Window
from siruos.reading.messages import pick
from siruos_schemas.messages import DeadLetter, Explanation, Label, Metrics, Prediction, Traffic
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.bundles import COPY, SHARED, Contents, origins_of, pack
from siruos_worker.kafka.catalogue import TopicInfo
from siruos_worker.kafka.records import (
    EXCERPT_BYTES,
    MAX_KEY_BYTES,
    MAX_MESSAGE_BYTES,
    REASON_CHARACTERS,
    Records,
)

BY_KEY = -1

Reigns = list[tuple[int, str | None]]
"""Each champion, and the position in a batch after which it is that."""

_encoder = msgspec.json.Encoder()


class Parcel(NamedTuple):
    """Encoded messages for one topic, by column. They can be sent again after an abort."""

    topic: str
    values: Sequence[bytes | None]
    keys: Sequence[bytes | None]
    partitions: Sequence[int]
    headers: Sequence[list[tuple[str, bytes]] | None] | None = None


def _probabilities(classes: list[Label], table: NDArray[np.float64]) -> Iterator[Any]:
    """For each row, something that encodes as an object with the classes as its keys."""
    names = tuple(c if isinstance(c, str) else _encoder.encode(c).decode() for c in classes)
    if names and (row_type := _row_type(names)):
        return map(row_type, *table.T.tolist())
    return map(dict, map(zip, repeat(names), table.tolist()))


def _explanations(found: list[Any] | None) -> list[Explanation] | None:
    return list(starmap(Explanation, found)) if found else None


@lru_cache(maxsize=1024)
def _row_type(names: tuple[str, ...]) -> type | None:
    """A struct takes half the time of a dictionary, but its keys can need no escapes."""
    fields = {f"class_{number}": name for number, name in enumerate(names)}
    try:
        return msgspec.defstruct("Probabilities", list(fields), rename=fields, gc=False)
    except ValueError:
        return None


class Outputs:
    """The messages of one application."""

    def __init__(self, config: WorkerConfig, existing: Mapping[str, TopicInfo]) -> None:
        self._topics = config.topics
        self._sources = config.sources
        self._prediction_partitions = existing[config.topics.predictions].partitions
        self._existing = existing

    def predictions(
        self, scored: Scored, records: Records, indices: Sequence[int], reigns: Reigns, version: int
    ) -> Iterator[Parcel]:
        """One parcel a learner. A prediction goes to the partition with its event's number."""
        keys, offsets = pick(records.keys, indices), pick(records.offsets, indices)
        targets = partitions = pick(records.partitions, indices)
        if max(partitions) >= self._prediction_partitions:
            targets = [partition % self._prediction_partitions for partition in partitions]
        labels = [*scored.classes, None]  # NO_CLASS is -1
        champions = [reigns[0][1]] * len(keys)
        for position, champion in reigns[1:]:
            first = bisect_right(scored.positions, position)
            champions[first:] = [champion] * (len(keys) - first)
        for learner, said in scored.predictions.items():
            messages = map(
                Prediction,
                scored.ids,
                partitions,
                offsets,
                repeat(learner),
                map(labels.__getitem__, said.decisions.tolist()),
                _probabilities(scored.classes, said.probabilities),
                [fields or None for fields in said.reasons] if said.reasons else repeat(None),
                map(_explanations, said.explanations) if said.explanations else repeat(None),
                [champion == learner for champion in champions] if reigns[-1][1] else repeat(False),
                repeat(version),
            )
            values = list(map(_encoder.encode, messages))
            yield Parcel(self._topics.predictions, values, keys, targets)

    def metrics(self, partition: int, window: Window) -> list[Metrics]:
        return [
            Metrics(
                partition=partition,
                window=window.index,
                learner=learner,
                scores=result.tally.scores(),  # type: ignore[arg-type]
                tally=result.tally.to_json(),  # type: ignore[arg-type]
                baseline=window.baseline.to_json(),  # type: ignore[arg-type]
                drifts=result.drifts,
                importances=result.importances,
                provisional=window.provisional,
                pending=window.pending,
            )
            for learner, result in window.learners.items()
        ]

    def metrics_parcel(self, messages: list[Metrics]) -> Parcel:
        keys = [f"{message.partition}/{message.learner}".encode() for message in messages]
        values = list(map(_encoder.encode, messages))
        return Parcel(self._topics.metrics, values, keys, [BY_KEY] * len(keys))

    def traffic(self, messages: list[Traffic]) -> Iterator[Parcel]:
        if self._topics.traffic in self._existing:
            keys = [str(message.partition).encode() for message in messages]
            values = list(map(_encoder.encode, messages))
            yield Parcel(self._topics.traffic, values, keys, [BY_KEY] * len(keys))

    def shared(self, rows: list[bytes], sender: int, models: int, timestamp: int) -> Parcel:
        """One model's rare rows, for each of the others."""
        others = [n for n in range(models) if n != sender]
        fitting: list[Any] = [row for row in rows if len(row) <= MAX_MESSAGE_BYTES]
        origins = origins_of(len(fitting), SHARED | COPY, sender, 0, timestamp)
        contents = Contents(origins, [None] * len(fitting), fitting, {})
        bundles = list(pack(contents, max(map(len, fitting), default=0)))
        keys, values = ([bundle[at] for bundle in bundles for _ in others] for at in (0, 1))
        return Parcel(self._topics.merged, values, keys, others * len(bundles))

    def dead_letters(self, records: Records) -> Parcel:
        values, keys = [], []
        for index, reason in sorted(records.refusals.items()):
            key, value = records.keys[index], records.values[index]
            is_label = records.from_label_topic and records.from_label_topic[index]
            letter = DeadLetter(
                topic=self._sources[-1 if is_label else 0],
                partition=records.partitions[index],
                offset=records.offsets[index],
                reason=str(reason)[:REASON_CHARACTERS],
                value=(value and value[:EXCERPT_BYTES].decode(errors="backslashreplace")) or None,
            )
            values.append(_encoder.encode(letter))
            keys.append(key and key[:MAX_KEY_BYTES])
        return Parcel(self._topics.dead_letters, values, keys, [BY_KEY] * len(keys))
