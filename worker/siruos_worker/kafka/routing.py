"""Pick the model, or the models, that each message of the user's topics goes to."""

import zlib
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.errors import SiruosError
from siruos.reading.messages import has_features, outlines, pluck, pluck_all
from siruos.reading.values import id_key
from siruos_schemas.topics import TIME_FIELD_HEADER
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.decoding import Decoder
from siruos_worker.kafka.origins import COPY, LABEL_TOPIC, REFUSED, merged_keys, refusal_header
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

    def __init__(self, config: WorkerConfig, decoder: Decoder, models: int, by_key: bool) -> None:
        self._config, self._decoder, self._models, self._by_key = config, decoder, models, by_key
        self._unmet = set(range(models))
        """The models that have had no event from this router."""
        self._time_field: bytes | None = None

    def route(self, messages: list[Any], from_label_topic: NDArray[np.bool_]) -> Parcel:
        records = Records.direct(messages)
        records.from_label_topic = from_label_topic.tolist()
        is_label = from_label_topic.copy()
        targets = self._hashes(records, is_label) % self._models
        flags, values, keys = from_label_topic * np.uint8(LABEL_TOPIC), records.values, records.keys
        headers: dict[int, list[tuple[str, bytes]]] = {}
        for index, refusal in records.refusals.items():
            flags[index] |= REFUSED
            headers[index] = [refusal_header(refusal)]
            values[index] = values[index] and values[index][:EXCERPT_BYTES]
            keys[index] = keys[index] and keys[index][:MAX_KEY_BYTES]
        if self._unmet:
            events = np.flatnonzero(~from_label_topic)
            for at in np.sort(events[np.unique(targets[events], return_index=True)[1]]).tolist():
                if targets[at] in self._unmet:
                    self._unmet.remove(targets[at])
                    headers[at] = headers.get(at, []) + self._introduction(messages[at])
        places = [
            np.array(one) for one in (records.partitions, records.offsets, records.timestamps)
        ]
        marked, sources = merged_keys(keys, flags, *places), np.arange(len(messages))
        if self._by_key and self._models > 1 and len(labels := np.flatnonzero(is_label)):
            theirs = (one[labels] for one in (flags | COPY, *places))
            marked += merged_keys(_take(keys, labels), *theirs)
            counts = np.where(is_label, self._models, 1)
            sources = sources.repeat(counts)
            turns = np.arange(len(sources)) - (counts.cumsum() - counts)[sources]
            targets = (targets[sources] + turns) % self._models
            copies = len(messages) + is_label.cumsum() - 1
            marked = _take(marked, np.where(turns, copies[sources], sources))
            values = _take(values, sources)
        notes = list(map(headers.get, sources.tolist())) if headers else None
        return Parcel(self._config.topics.merged, values, marked, targets.tolist(), notes)

    def _introduction(self, event: Any) -> list[tuple[str, bytes]]:
        """What a replay says of its time field, which each model needs with its first event."""
        if self._time_field is None:
            self._time_field = time_field_header(event)
        return [] if self._time_field is None else [(TIME_FIELD_HEADER, self._time_field)]

    def _hashes(self, records: Records, is_label: NDArray[np.bool_]) -> NDArray[np.int64]:
        """A number for each message to go by. Corrects `is_label` for those that it decodes."""
        config, keys = self._config, records.keys
        fitting = (
            max(map(len, filter(None, records.values)), default=0) <= MAX_MESSAGE_BYTES
            and max(map(len, filter(None, keys)), default=0) <= MAX_KEY_BYTES
        )
        if fitting and self._models == 1:
            return np.zeros(len(keys), np.int64)
        keyed, hashes = np.ones(len(keys), np.bool_), np.zeros(len(keys), np.int64)
        if not all(keys):
            keyed, hashes = np.fromiter(map(bool, keys), np.bool_), np.array(records.offsets)
        hashes[keyed] = np.fromiter(map(zlib.crc32, filter(None, keys)), np.int64)
        keyed &= self._by_key
        one_topic = config.label_topic == config.topic
        if fitting and self._by_key and not one_topic and (keyed | is_label).all():
            return hashes

        options, objects = config.options, self._decoder.decode(records)
        is_label[list(records.refusals)] = False
        ids = pluck_all(objects, options.id_field)
        label_ids = pluck_all(objects, options.label_id_field) if options.label_id_field else ids
        key_texts = records.key_texts() if config.id_from_key else None
        special = options.id_field, options.label_field
        for at, (index, outline) in enumerate(
            zip(records.usable(), outlines(objects), strict=True)
        ):
            if not keyed[index]:
                given = (label_ids if is_label[index] else ids)[at]
                # The model that gets a message with a bad id makes a dead letter of it.
                with suppress(SiruosError):
                    if (text := id_key(key_texts[index] if key_texts else given)) is not None:
                        hashes[index] = zlib.crc32(text.encode())
            if one_topic and not has_features(outline, special):
                is_label[index] = pluck(outline, options.label_field) is not None
        return hashes


def _take(items: list[Any], indices: NDArray[np.intp]) -> list[Any]:
    taken: list[Any] = np.fromiter(items, object, len(items))[indices].tolist()
    return taken
