import random

import pytest

from siruos_worker.observe.hints import key_hints, partition_hints
from siruos_worker.observe.splits import Splits
from tests.published import metrics


@pytest.mark.parametrize(
    ("confusion", "labelled", "starved"),
    [
        ([[990, 0], [10, 0]], 5000, True),
        ([[990, 0], [10, 0]], 10**6, False),
        ([[6, 0], [0, 4]], 10, False),
    ],
)
def test_a_model_with_few_rare_rows_is_said_to_be_starved(confusion, labelled, starved):
    hints = partition_hints([metrics(confusion)], labelled, [])
    assert ("--models 1" in hints.get("starved", "")) == starved


@pytest.mark.parametrize(
    ("keyed", "split"), [(True, ["shop"]), (False, ["card", "shop", "card+shop"])]
)
@pytest.mark.parametrize("wrapped", [False, True])
def test_an_entity_is_split_unless_it_follows_the_key(keyed, split, wrapped):
    pick, splits = random.Random(0).randrange, Splits()
    events = [{"card": pick(50), "shop": pick(20)} for _ in range(2000)]
    keys = [b"%d" % event["card"] if keyed else None for event in events]
    events = [{"features": event} for event in events] if wrapped else events
    splits.see(keys, events, ["card", "shop", "card+shop"])
    assert splits.entities == split
    assert "not keyed by " in partition_hints([], 0, split)["split"]
    assert bool(key_hints({"card", "shop", "card+shop"}, set(split))) != keyed
