"""The format of the merged topic."""

import msgspec
import pytest
from confluent_kafka import Message

from siruos.errors import Cause, RefusalError
from siruos_worker.kafka.bundles import Contents, count_bundled, origins_of, pack, singles, unpack
from siruos_worker.kafka.records import MAX_MESSAGE_BYTES


def message(key, value):
    return Message(topic="a.merged", partition=1, offset=7, key=key, value=value)


def test_bundles_give_back_what_went_in():
    keys, values = [None, b"", b"card"] * 50, [b"", None, b"{}"] * 50
    origins, refusal = origins_of(150, 1, 2, range(150), 3), RefusalError("Too big.", Cause.SIZE)
    bundles = [message(*each) for each in pack(Contents(origins, keys, values, {70: refusal}), 6)]
    assert len(bundles) < 10
    for messages in bundles, [one for bundle in bundles for one in singles(bundle)]:
        found = unpack(messages)
        assert count_bundled(messages) == 150
        assert (found.origins.tolist(), found.keys, found.values) == (
            origins.tolist(),
            keys,
            values,
        )
        assert [(at, str(one), one.cause) for at, one in found.refusals.items()] == [
            (70, "Too big.", Cause.SIZE)
        ]


@pytest.mark.parametrize("size", [20_000, MAX_MESSAGE_BYTES])
def test_no_bundle_is_too_large_for_kafka(size):
    contents = Contents(origins_of(70, 0, 0, 0, 0), [None] * 70, [bytes(size)] * 70, {})
    assert max(len(value) for _, value in pack(contents, size)) < 1_000_000


@pytest.mark.parametrize("value", [None, b"{}", msgspec.msgpack.encode((b"", [None], [b""], {}))])
def test_another_programs_message_is_refused_under_any_key(value):
    [(own, _)] = pack(Contents(origins_of(1, 0, 0, 0, 0), [None], [b"{}"], {}), 2)
    found = unpack([message(key, value) for key in (None, b"card", own)])
    assert found.origins["offset"].tolist() == [7] * 3
    assert ["Another program" in str(one) for one in found.refusals.values()] == [True] * 3
