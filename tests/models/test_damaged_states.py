"""A state whose checksum holds but whose parts do not fit is refused, or else runs safely."""

import copy

import numpy as np
import pytest

import siruos
from siruos import registry, storage
from siruos.engine.contract import Layout, Rows
from tests.models.streams import make, mixed, part

SMALL = {"adaptive-siruos": "trees=3,young_trees=2,", "rose": "trees=3,window=100,"}


def places(state):
    for name, value in state.items():
        yield state, name
        if isinstance(value, dict):
            yield from places(value)


def damage(state, random):
    """Change one entry, a shape, a type, or the keys."""
    options = list(places(state))
    holder, name = options[random.integers(len(options))]
    value, way = holder[name], random.integers(12)
    if way == 0:
        del holder[name]
    elif not isinstance(value, np.ndarray) or way == 1:
        holder[name] = [None, -1, 3, 10**12, "x", [], [1, 0], {}, np.zeros(3)][random.integers(9)]
    elif way == 2:
        holder[name] = value[..., :-1] if random.random() < 0.5 else np.concatenate([value, value])
    elif way == 3:
        holder[name] = value.reshape(-1).view(np.uint8)
    elif value.size:
        array = value[random.choice(value.dtype.names)] if value.dtype.names else value
        wild = [0, 1, 2, 7, 100, 65_000, 2**31 - 1, -1, -(2**62)]
        wild += [np.nan, np.inf, 1e30] * (array.dtype.kind == "f")
        place = tuple(map(random.integers, array.shape)) if way % 2 else ...
        array[place] = np.array(wild[random.integers(len(wild))]).astype(array.dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.usefixtures("remembered_trainings")
@pytest.mark.parametrize("kind", registry.LEARNERS)
def test_random_damage_never_crashes(kind, trials=40):
    settings, rows = SMALL.get(kind, "") + "memory_mb=4", mixed(4800, missing=0.02)
    model, random, refused = make(kind, settings), np.random.default_rng(0), 0
    model.run(part(rows, 0, 4500))
    sound, later = model.get_state(), part(rows, 4500, 4800)
    categories = (*rows.layout.categories, *[0] * 8)
    wider = Rows(Layout(categories, 4), np.pad(later.values, ((0, 0), (0, 8))), later.labels)
    for _ in range(trials):
        state, model = copy.deepcopy(sound), make(kind, settings)
        damage(state, random)
        try:
            model.set_state(state)
            model.run(later)
            model.run(wider)
            model.get_state()
        except siruos.SiruosError:
            refused += 1
    assert 0.2 * trials < refused < trials


@pytest.mark.parametrize("field", ["child", "slot", "fallback", "fan"])
def test_a_node_that_points_outside_is_refused(field):
    model = make("hoeffding-tree")
    model.run(mixed(5000))
    state = model.get_state()
    state["ensemble"]["forest"]["nodes"][field][1] = 60_000
    with pytest.raises(siruos.SiruosError, match="damaged: its nodes"):
        make("hoeffding-tree").set_state(state)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_file_with_a_valid_checksum_never_crashes(tmp_path, trials=60):
    path, model, random = tmp_path / "model", make("hoeffding-tree"), np.random.default_rng(0)
    events = [{"amount": row % 97 + 0.5, "shop": f"s{row % 5}"} for row in range(600)]
    for event in events:
        model.learn_one(event, event["amount"] > 90)
    model.save(path)
    sound, refused = path.read_bytes(), 0
    for _ in range(trials):
        damage(state := storage.loads(sound, "model"), random)
        path.write_bytes(storage.dumps(state, "model"))
        try:
            model = siruos.load(path)
            for event in events[:20]:
                model.predict_one(event)
                model.learn_one(event, False)
        except siruos.SiruosError:
            refused += 1
    assert 0.2 * trials < refused < trials
