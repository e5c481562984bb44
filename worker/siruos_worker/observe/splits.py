"""Notices the entities whose events go to several partitions, from a sample of one partition."""

from collections.abc import Sequence
from typing import Any

from siruos.reading.messages import Messages, pluck_fields

SAMPLE = 20_000
"""The events that are looked at for each entity."""
ENOUGH = 50


class Splits:
    """Kafka keeps a key's messages together. An entity that comes under many keys is scattered."""

    def __init__(self) -> None:
        self.entities: list[str] = []
        """Those that are split."""
        self._samples: dict[str, _Sample] = {}

    def see(self, keys: Sequence[bytes | None], events: Messages, entities: Sequence[str]) -> None:
        for entity in entities:
            sample = self._samples.setdefault(entity, _Sample())
            if sample.left > 0:
                sample.add(keys, [pluck_fields(events, field) for field in entity.split("+")])
                if sample.strays >= ENOUGH and 2 * sample.strays > sample.returns:
                    self.entities, sample.left = [*self.entities, entity], 0
                if sample.left <= 0:
                    sample.keys.clear()


class _Sample:
    def __init__(self) -> None:
        self.left, self.returns, self.strays = SAMPLE, 0, 0
        self.keys: dict[int, int] = {}
        """The hash of the key under which each value, also as a hash, first came."""

    def add(self, keys: Sequence[bytes | None], columns: list[Any]) -> None:
        self.left -= len(keys)
        for key, *value in zip(keys, *columns, strict=True):
            if None in value:
                continue
            if (name := hash(repr(value))) in self.keys:
                self.returns += 1
                self.strays += key is None or self.keys[name] != hash(key)
            else:
                self.keys[name] = hash(key)
