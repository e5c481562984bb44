"""Models that were stored in format 1 must open, and go on learning, in every later version."""

from pathlib import Path

import pytest

import siruos

STORED = sorted(Path(__file__).with_name("stored").glob("*.siruos"))


def payments(start, stop):
    """The stored models learned rows 0 to 1,500 of these."""
    for row in range(start, stop):
        amount, country = row * 37 % 101, ["DE", "FR", "US"][row % 3]
        yield {"amount": amount, "country": country}, amount > 70


def test_every_kind_of_state_is_stored():
    assert len(STORED) >= 12


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_model_opens_whole(path):
    model = siruos.load(path)
    for stop in 1700, 2700:
        assert sum(model.predict_one(x) == y for x, y in payments(stop - 200, stop)) > 180
        for x, y in payments(stop - 200, stop + 800):
            model.learn_one(x, y)
