import math

import numpy as np
import pytest

from siruos import storage
from siruos.engine.contract import NO_CLASS
from siruos.entities import history
from siruos.entities.memory import EntityMemory
from siruos.entities.table import Table, place_keys
from siruos.errors import SiruosError
from siruos.options import Options
from tests.entities.reference import Reference
from tests.entities.streams import START, Rig, purchases, remembered, script

BOTH = ("card", "shop")
DAY = 86_400


def stored(rig):
    return storage.dumps(rig.memory.get_state(), "model")


def test_the_kernel_agrees_with_a_plain_reference():
    events, labels = purchases(700)
    events = [{name: one[name] for name in one if name != "country"} for one in events]
    rig = remembered(events, labels, delay=25, entity=BOTH)
    features, reference = rig.features(), Reference()
    (floor,) = rig.memory.plan.stage.wiring.floors
    for row, is_event, label, _ in script(events, labels, 25):
        if not is_event:
            reference.add_label(events[row], label)
            continue
        quantities = reference.quantities(events[row], floor, events[32]["time"])
        expected = {name: math.log(quantity) for name, quantity in quantities.items()}
        expected["hour of the day"] = events[row]["time"] % DAY // 225 / 16
        expected["weekday"] = np.datetime64(int(events[row]["time"]), "s").item().weekday()
        assert features[row] == pytest.approx(expected, abs=0.01), row
        reference.add_event(events[row])


def test_features_fit_two_bytes():
    values = np.array([*remembered(*purchases(600)).features()[-1].values()])
    assert len(values) > 50 and (values.astype(np.float16) == values).all()


@pytest.mark.parametrize("options", [{}, {"entity": ("card", "card+shop"), "timed": False}])
def test_batches_and_snapshots_change_nothing(options):
    events, labels = purchases(1_500, cards=400)
    events[700]["late_field"] = 1.5
    steps = script(events, labels, 40)
    whole, parts = Rig(**options).run(events, steps, 5_000), Rig(**options)
    cuts = [0, 1, 16, 17, 31, 32, 33, 90, 215, 216, 217, 700, 701, 1_999, len(steps)]
    for start, stop in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        parts.run(events, steps[start:stop], 97)
        state, waiting = storage.loads(stored(parts), "model"), parts.memory.waiting
        parts.memory = EntityMemory.from_state(state, parts.options, parts.encoder)
        parts.memory.waiting = waiting
    assert parts.layouts == whole.layouts and parts.features() == whole.features()
    assert stored(parts) == stored(whole) and len(whole.features()[-1]) > 40


def test_no_later_event_and_no_label_on_its_way_changes_a_feature():
    (events, labels), (others, _) = purchases(900), purchases(900, seed=1)
    flipped = labels[:549] + [1 - label for label in labels[549:]]
    first = remembered(events, labels, delay=50).features()
    second = remembered(events[:600] + others[600:], flipped, delay=50).features()
    assert first[:600] == second[:600]
    assert first[600:] != remembered(events, flipped, delay=50).features()[600:]


def test_a_peek_gives_the_next_events_features_and_changes_nothing():
    events, labels = purchases(601)
    rig = remembered(events[:600], labels)
    before = stored(rig)
    rig.peek(events[600] | {"card": "new", "time": 1e12})
    assert rig.peek(events[600]) == remembered(events, labels).features()[600]
    assert stored(rig) == before


@pytest.mark.parametrize("wild", [None, 0, 4e9, 1e300])
def test_a_wild_time_poisons_nothing(wild):
    events = [{"time": START + 600 * row, "card": "a"} for row in range(60)]
    clean = remembered(events, entity=("card",)).features()[-1]
    events[30]["time"] = wild
    assert remembered(events, entity=("card",)).features()[-1] == pytest.approx(clean, abs=0.02)


def test_an_event_that_comes_late_takes_nothing_from_the_counts():
    events = [{"time": START + 600 * row, "card": "a"} for row in range(60)]
    clean = remembered(events, entity=("card",)).features()[-1]
    events[55]["time"] -= 10 * DAY
    late = remembered(events, entity=("card",)).features()[-1]
    name = "this card's events in the last day"
    assert late[name] == pytest.approx(clean[name], abs=0.02)


def test_the_clock_follows_a_real_jump():
    times = [START + 60 * row + 400 * DAY * (row >= 20) for row in range(30)]
    rig = remembered([{"time": time, "card": "a"} for time in times], entity=("card",))
    age = rig.features()[-1]["time since this card was first seen"]
    assert math.exp(age) == pytest.approx(400 * DAY, rel=0.01)


def test_reports_count_at_once_and_a_correction_takes_one_back():
    events = [{"time": START + row, "card": "a"} for row in range(5)]
    rig = Rig(entity=("card",), default_label="0").run(events, script(events, [], 5))

    def after(*steps):
        seen = rig.run(events, steps).peek(events[-1])
        names = ("this card's positives so far", "this card's positives in a row")
        return [round(math.expm1(seen[name])) for name in names]

    assert after((3, False, 1, NO_CLASS), (4, False, 1, NO_CLASS)) == [2, 2]
    assert after((0, False, 0, NO_CLASS)) == [2, 2]
    assert after((4, False, 0, 1)) == [1, 1]
    assert after((0, False, 1, 0)) == [2, 2]


def test_the_commonest_class_is_no_positive_even_if_another_comes_first():
    events = [{"time": START + row, "card": "a"} for row in range(60)]
    rig = remembered(events, [1] * 5 + [0] * 50 + [1] * 5, entity=("card",))
    assert round(math.expm1(rig.peek(events[-1])["this card's positives so far"])) == 5


def test_another_models_report_joins_the_label_history():
    events, _ = purchases(50)
    sender, receiver = remembered(events, entity=BOTH), remembered(events[:9], entity=BOTH[::-1])
    receiver.memory.take_in(receiver.encoder, sender.memory.traces[-1:], np.int32([1]))
    seen = receiver.peek(events[-1])
    assert seen["this card's positives so far"] == seen["this shop's positives so far"] > 0


def test_the_stalest_values_are_forgotten_under_the_budget():
    cards = ["regular" if row % 100 == 0 else f"c{row}" for row in range(20_000)]
    events = [{"card": card} for card in cards]
    options = {"entity": ("card",), "timed": False, "entity_mb": 1.5}
    rig = remembered(events, **options)
    counts = [
        rig.peek({"card": card})["this card's events so far"]
        for card in (cards[1], cards[-1], "regular")
    ]
    assert np.expm1(counts) == pytest.approx([0, 1, 200], rel=0.02)
    assert rig.memory.recall.forgotten > 10_000 and rig.memory.nbytes < 1.5 * 2**20
    assert stored(remembered(events, batch=777, **options)) == stored(rig)


def test_a_value_takes_at_most_200_bytes():
    table = Table(history.VALUE, 2**30)
    keys = np.random.default_rng(0).integers(1, 2**64, (100, 500, 2), np.uint64)
    rows = np.empty((500, 2), np.int32)
    for number, part in enumerate(keys):
        table.make_room(part.size)
        place_keys(table.store, part, rows)
        assert number < 5 or table.nbytes <= 200 * table.size
    place_keys(table.store, keys[3], rows)
    assert rows.ravel().tolist() == list(range(3_000, 4_000))


def test_a_state_holds_no_id():
    events, _ = purchases(100)
    ids = [one | {"card": "holder-" + one["card"]} for one in events]
    assert "holder" not in repr(remembered(ids).memory.get_state())


def test_features_are_put_into_words_without_an_id():
    events = [
        {"time": START + 7_200 * row, "card": "4111", "amount": 69 + row % 3} for row in range(99)
    ]
    rig = remembered(
        [*events, events[-1] | {"time": START + 7_200 * 98 + 90, "amount": 980}], entity=("card",)
    )
    words = [rig.memory.word(rig.encoder, at, rig.rows[-1]) for at in rig.memory.plan.features]
    assert {
        "amount 980 is 14 times this card's usual",
        "time since this card's last event: 1.5 minutes",
        "time since this card's last positive: never",
    } <= set(words)
    assert "4111" not in str(words)


def test_options_cannot_contradict_a_saved_memory():
    rig = remembered(*purchases(100), entity=("card",))
    for state, options in [
        (None, Options(entity=("card",))),
        (rig.memory.get_state(), Options(entity=("shop",))),
        (rig.memory.get_state(), Options(no_entities=True)),
    ]:
        with pytest.raises(SiruosError, match="Leave the option out"):
            EntityMemory.from_state(state, options, rig.encoder)
    assert EntityMemory.from_state(None, Options(), rig.encoder).get_state() is None
