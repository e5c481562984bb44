import numpy as np

from siruos import storage
from siruos.labels import shelf
from siruos.labels.shelf import Shelf


def size_of(held):
    return sum(one.nbytes for part in held.get_state()["sealed"] for one in part.arrays.values())


def test_it_gives_back_exactly_what_was_put_through_sealing_thinning_and_restores(monkeypatch):
    monkeypatch.setattr(shelf, "_OPEN_ROWS", 64)
    random, held, expected, last = np.random.default_rng(0), Shelf(np.float64, np.nan), {}, 0
    for turn in range(200):
        slots = last + random.integers(1, 3 if turn % 3 else 2, random.integers(1, 40)).cumsum()
        rows = random.normal(size=(len(slots), 4 + turn // 50)) * 1e3
        rows[:, 0], rows[:, 1], rows[:, 2] = 7, rows[:, 1].round(), rows[:, 2].astype("f4")
        rows[random.random(rows.shape) < 0.1] = np.nan
        held.put(slots, rows)
        expected.update(zip(slots.tolist(), rows, strict=True))
        last = slots[-1]
        expected = {slot: row for slot, row in expected.items() if random.random() > 0.05}
        held.drop_before(min(expected))
        held.thin(lambda slots: np.isin(slots, list(expected)))  # noqa: B023
        if turn % 7 == 0:
            state = storage.loads(storage.dumps(held.get_state(), "snapshot"), "snapshot")
            (held := Shelf(np.float64, np.nan)).set_state(state)
        wanted = random.permutation(list(expected))
        padded = [[*expected[slot], *[np.nan] * (8 - len(expected[slot]))] for slot in wanted]
        np.testing.assert_array_equal(held.take(wanted, 8), padded)


def test_one_wide_row_does_not_widen_those_before_it():
    held, count = Shelf(np.float64, np.nan), 300_000
    held.put(np.arange(1, count + 1), np.arange(count)[:, None] % [3.0, 5.0])
    held.put(np.array([count + 1]), np.ones((1, 2000)))
    assert size_of(held) < 5 * count
    assert np.isnan(held.take(np.array([1, count + 1]), 2000)).sum(axis=1).tolist() == [1998, 0]
