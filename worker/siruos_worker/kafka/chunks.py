"""Keep bytes of any length in a partition, outside transactions, and delete them again."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException

from siruos.storage import DamagedError
from siruos_worker.kafka.catalogue import Catalogue, Place
from siruos_worker.kafka.errors import REQUEST_SECONDS, raise_if_lasting
from siruos_worker.kafka.ranges import read_range
from siruos_worker.kafka.transactions import offset_of, send

CHUNK_BYTES = 512 * 1024

_DEFAULTS = {
    "queue.buffering.max.kbytes": 8192,
    "message.timeout.ms": 1000 * REQUEST_SECONDS,
}


class Span(NamedTuple):
    """Chunks from offset `first` to `last`, among others. Their keys are `id/0`, `id/1`, ..."""

    id: str
    first: int
    last: int


class Chunks:
    """Only one thread at a time may write."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._producer: Any = None
        self._erased: dict[Place, int] = {}

    def connect(self) -> None:
        """Make the producer if there is none. It can take half a second to become ready."""
        if self._producer is None:
            required = {"enable.idempotence": True, "acks": "all", "transactional.id": None}
            self._producer = self._catalogue.cluster.producer(required, _DEFAULTS)

    def append(self, place: Place, messages: Iterable[tuple[Any, bytes | None]]) -> list[int]:
        """Write pairs of a key and a value. Gives their offsets, once all are acknowledged."""
        self.connect()
        offsets: list[int] = []

        def acknowledge(error: KafkaError | None, message: Any) -> None:
            if error is not None:
                raise KafkaException(error)
            offsets.append(offset_of(message))

        try:
            for key, value in messages:
                send(self._producer, place.topic, value, key, place.partition, acknowledge)
            self._producer.flush()
        except KafkaException as failure:
            self._producer = None
            raise_if_lasting(failure.args[0], f"write to {place.topic}")
            raise
        return offsets

    def write(self, place: Place, data: bytes) -> Span:
        name, starts = uuid.uuid4().hex, enumerate(range(0, len(data), CHUNK_BYTES))
        offsets = self.append(
            place, ((f"{name}/{n}", data[at : at + CHUNK_BYTES]) for n, at in starts)
        )
        return Span(name, min(offsets), max(offsets))

    def read(self, place: Place, spans: Collection[Span]) -> Iterator[tuple[Span, bytes]]:
        """Each span's bytes, in one pass over the partition. Raises DamagedError if any is gone."""
        if not spans:
            return
        wanted = {span.id.encode(): span for span in spans}
        offsets = range(min(span.first for span in spans), max(span.last for span in spans) + 1)
        held, parts = self._catalogue.offsets(place), defaultdict(list)
        if offsets[0] in held and offsets[-1] in held:
            for message in read_range(self._catalogue, place, offsets):
                name = (message.key() or b"").partition(b"/")[0]
                if name in wanted:
                    parts[name].append(message.value() or b"")
                    if message.offset() == wanted[name].last:
                        yield wanted.pop(name), b"".join(parts.pop(name))
        if wanted:
            raise DamagedError(f"Its chunks are no longer in {place}.")

    def trim(self, place: Place, first_kept: int) -> None:
        """Delete all before an offset. Without DeleteRecords, that is left to compaction."""
        if not self._catalogue.truncate(place, first_kept):
            start = max(self._erased.get(place, 0), self._catalogue.offsets(place).start)
            messages = read_range(self._catalogue, place, range(start, first_kept))
            self.append(place, [(each.key(), None) for each in messages if len(each)])
            self._erased[place] = first_kept

    def erase(self, place: Place, span: Span, size: int) -> None:
        """Delete one span of so many bytes from a compacted topic."""
        count = len(range(0, size, CHUNK_BYTES))
        self.append(place, [(f"{span.id}/{number}", None) for number in range(count)])
