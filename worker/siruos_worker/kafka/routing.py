"""Pick the model, or the models, that each message of the user's topics goes to."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.errors import SiruosError
from siruos.reading.messages import has_features, outlines, pick, pluck, pluck_all
from siruos.reading.values import id_key
from siruos_schemas.topics import TIME_FIELD_HEADER
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.bundles import COPY, LABEL_TOPIC, Contents, origins_of, pack
from siruos_worker.kafka.decoding import Decoder
from siruos_worker.kafka.outputs import Parcel
from siruos_worker.kafka.records import (
    EXCERPT_BYTES,
    MAX_KEY_BYTES,
    MAX_MESSAGE_BYTES,
    Records,
    time_field_header,
)


def model_for(key: bytes, models: int) -> int:
    """The model that gets the events with this Kafka key."""
    return zlib.crc32(key) % models


class Router:
    """By key, an event goes to its key's model and a label to all. Otherwise both go by their id.

    A message is only decoded here if its key and topic do not settle where it goes.
    """

    def __init__(
        self, config: WorkerConfig, decoder: Decoder, models: int, logs: int, by_key: bool
    ) -> None:
        """Of the merged topic's `logs`, the first `models` get events. The rest are retired."""
        self._config, self._decoder, self._by_key = config, decoder, by_key
        self._models, self._logs = models, logs
        self._time_field: bytes | None = None
        """What a replay says of its time field, which each model needs with its first event."""

    def route(self, messages: list[Any], from_label_topic: NDArray[np.bool_]) -> Iterator[Parcel]:
        """A parcel for each model that gets any of the messages."""
        records = Records.direct(messages)
        records.from_label_topic = from_label_topic.tolist()
        sizes = [
            max(map(len, filter(None, one)), default=0) for one in (records.values, records.keys)
        ]
        fitting = sizes[0] <= MAX_MESSAGE_BYTES and sizes[1] <= MAX_KEY_BYTES
        is_label = from_label_topic.copy()
        targets = self._hashes(records, is_label, fitting) % self._models
        keys, values = (
            np.fromiter(one, object, len(one)) for one in (records.keys, records.values)
        )
        for index in records.refusals:
            values[index] = values[index] and values[index][:EXCERPT_BYTES]
            keys[index] = keys[index] and keys[index][:MAX_KEY_BYTES]
        places = records.partitions, records.offsets, records.timestamps
        origins = origins_of(len(messages), from_label_topic * LABEL_TOPIC, *places)
        if self._time_field is None and not from_label_topic.all():
            self._time_field = time_field_header(messages[from_label_topic.argmin()])
        header = None if self._time_field is None else [(TIME_FIELD_HEADER, self._time_field)]

        for model in range(self._logs):
            if len(chosen := np.flatnonzero((targets == model) | (is_label & self._by_key))):
                own = origins.take(chosen)
                own["flags"][targets[chosen] != model] |= COPY
                refusals = {
                    int(chosen.searchsorted(index)): refusal
                    for index, refusal in records.refusals.items()
                    if targets[index] == model
                }
                contents = Contents(own, keys[chosen].tolist(), values[chosen].tolist(), refusals)
                names, bundles = zip(*pack(contents, sum(sizes)), strict=True)
                size, topic = len(bundles), self._config.topics.merged
                yield Parcel(
                    topic, bundles, names, [model] * size, [header] * size if header else None
                )

    def _hashes(
        self, records: Records, is_label: NDArray[np.bool_], fitting: bool
    ) -> NDArray[np.int64]:
        """A number for each message to go by. Corrects `is_label` for those that it decodes."""
        config, keys = self._config, records.keys
        if fitting and self._logs == 1:
            return np.zeros(len(keys), np.int64)
        keyed, hashes = np.ones(len(keys), np.bool_), np.zeros(len(keys), np.int64)
        if not all(keys):
            keyed, hashes = np.fromiter(map(bool, keys), np.bool_), np.array(records.offsets)
        hashes[keyed] = np.fromiter(map(zlib.crc32, filter(None, keys)), np.int64)
        keyed &= self._by_key
        one_topic = len(config.sources) == 1
        if fitting and self._by_key and not one_topic and (keyed | is_label).all():
            return hashes

        options, objects = config.options, self._decoder.decode(records)
        is_label[list(records.refusals)] = False
        usable = np.array(records.usable(), int)
        if len(keyless := np.flatnonzero(~keyed[usable])):
            ids = label_ids = pluck_all(objects, options.id_field)
            if config.id_from_key:
                ids = label_ids = list(pick(records.key_texts(), records.usable()))
            elif options.label_id_field:
                label_ids = pluck_all(objects, options.label_id_field)
            for at, index in zip(keyless.tolist(), usable[keyless].tolist(), strict=True):
                # The model that gets a message with a bad id makes a dead letter of it.
                with suppress(SiruosError):
                    if (text := id_key((label_ids if is_label[index] else ids)[at])) is not None:
                        hashes[index] = zlib.crc32(text.encode())
        if one_topic:
            special, shapes = (options.id_field, options.label_field), outlines(objects)
            brief = np.fromiter(map(len, shapes), int, len(shapes)) <= len(special)
            for at in np.flatnonzero(brief).tolist():
                if not has_features(shapes[at], special):
                    is_label[usable[at]] = pluck(shapes[at], options.label_field) is not None
        return hashes
