"""Turn Kafka messages into objects, or into the reasons why they are dead letters."""

import re
import struct
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Self

import orjson
from confluent_kafka import Message

from siruos.messages import Messages
from siruos.shapes import parse_alike
from siruos_worker.schema_registry import RegistryDecoder

MAX_MESSAGE_BYTES = 900_000
"""Leaves room under Kafka's default of 1 MiB for what the worker adds to a message."""
MAX_KEY_BYTES = 16_384
EXCERPT_BYTES = 16_384

ORIGIN_HEADER = "siruos.origin.1"
ORIGIN = struct.Struct(">?iqq")
"""Whether a merged message is from the label topic, and its partition, offset and timestamp.

The reason follows, if the merge could not read the message.
"""

_STRING_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)
_JSON_NAMES = {list: "an array", str: "a string", bool: "a boolean", type(None): "null"}


@dataclass(slots=True)
class Records:
    """Messages by column. Partitions, offsets and timestamps are those in the user's topics."""

    values: list[Any]
    keys: list[Any]
    partitions: list[Any]
    offsets: list[Any]
    timestamps: list[int]
    from_label_topic: list[bool] | None = None
    refusals: dict[int, str] = field(default_factory=dict)
    """Why the message at an index cannot be used."""

    @classmethod
    def direct(cls, messages: list[Any]) -> Self:
        """From messages of the user's own topics."""
        return cls(
            list(map(Message.value, messages)),
            list(map(Message.key, messages)),
            list(map(Message.partition, messages)),
            list(map(Message.offset, messages)),
            timestamps_of(messages),
        )

    @classmethod
    def merged(cls, messages: list[Any]) -> Self:
        """From messages of the merged topic."""
        origins = list(map(_origin, messages))
        sides, partitions, offsets, timestamps = map(
            list, zip(*map(ORIGIN.unpack_from, origins), strict=True)
        )
        size = ORIGIN.size
        refusals = {i: text[size:].decode() for i, text in enumerate(origins) if len(text) > size}
        values, keys = list(map(Message.value, messages)), list(map(Message.key, messages))
        return cls(values, keys, partitions, offsets, timestamps, sides, refusals)

    def key_texts(self) -> list[str | None]:
        return [(key and key.decode(errors="backslashreplace")) or None for key in self.keys]


def timestamps_of(messages: list[Any]) -> list[int]:
    return list(map(itemgetter(1), map(Message.timestamp, messages)))


def _origin(message: Any) -> bytes:
    for name, value in message.headers() or ():
        if name == ORIGIN_HEADER:
            return bytes(value)
    origin = ORIGIN.pack(False, message.partition(), message.offset(), message.timestamp()[1])
    return origin + f"Another program wrote this message to {message.topic()}.".encode()


class Decoder:
    """Reads JSON objects and, with a registry, what a Schema Registry serialiser framed."""

    def __init__(self, registry: RegistryDecoder | None = None) -> None:
        self._registry = registry

    def decode(self, records: Records, numeric: Container[str] = ()) -> Messages:
        """The objects of the usable records. The others are added to `records.refusals`.

        `numeric` is as in `parse_alike`. Raises RegistryUnavailable when a schema is out of reach.
        """
        # Nearly every batch is sound throughout, and is read without a step of Python per record.
        with suppress(TypeError, orjson.JSONDecodeError):
            if (
                not records.refusals
                and max(map(len, records.values)) <= MAX_MESSAGE_BYTES
                and max(map(len, filter(None, records.keys)), default=0) <= MAX_KEY_BYTES
            ):
                if alike := parse_alike(records.values, numeric):
                    return alike
                objects = list(map(orjson.loads, records.values))
                if set(map(type, objects)) == {dict}:
                    return objects
        objects = []
        for index, (key, value) in enumerate(zip(records.keys, records.values, strict=True)):
            if index not in records.refusals:
                try:
                    objects.append(self._decode_one(key, value))
                except ValueError as error:
                    records.refusals[index] = str(error)
        return objects

    def _decode_one(self, key: bytes | None, value: bytes | None) -> dict[str, Any]:
        if not value:
            raise ValueError("The value is null." if value is None else "The value is empty.")
        for part, data, limit in ("value", value, MAX_MESSAGE_BYTES), ("key", key, MAX_KEY_BYTES):
            if data and len(data) > limit:
                raise ValueError(f"The {part} has {len(data):,} bytes, and the limit is {limit:,}.")
        if value[0] != 0:
            parsed = _parse_json(value)
        elif self._registry:
            parsed = self._registry.decode(value)
        else:
            raise ValueError(
                "The value is not JSON. It starts as a Schema Registry's messages do, "
                "which need --schema-registry."
            )
        if not isinstance(parsed, dict):
            kind = _JSON_NAMES.get(type(parsed), "a number")
            raise ValueError(f"The value is {kind}, not a JSON object.")
        return parsed


def _parse_json(value: bytes) -> object:
    if b"NaN" in value or b"Infinity" in value:
        # Python's json module writes these for missing numbers, though JSON has no such words.
        value = _STRING_OR_NAN.sub(lambda match: match[1] or b"null", value)
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError as error:
        raise ValueError(f"The value is not valid JSON: {error}.") from None
