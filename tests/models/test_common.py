"""What every learner must do. A learner is tested here as soon as it is in the registry."""

import itertools
import math
import pickle
import random

import numpy as np
import pytest
from river import checks

import siruos
from siruos import registry, storage
from siruos.engine.contract import NO_CLASS, Layout, Rows
from tests.models.streams import make, mixed, part, recalls, rows_of

pytestmark = pytest.mark.parametrize("kind", registry.LEARNERS)
SINGLE = "hoeffding-tree", "naive-bayes"


def taught(kind, pairs, **fields):
    model = make(kind).with_fields(**fields)
    for x, y in pairs:
        model.learn_one(x, y)
    return model


def is_distribution(probabilities):
    return min(probabilities.values()) >= 0 and math.isclose(sum(probabilities.values()), 1)


def two_groups(count):
    """Rows whose class is whether `a` is about 0 or about 5."""
    chance = random.Random(0)
    for row in range(count):
        yield {"a": chance.gauss(5 * (row % 2), 1), "b": chance.random(), "c": row % 3}, row % 2


@pytest.mark.long
def test_it_passes_rivers_checks(kind):
    checks.check_estimator(make(kind))


def test_it_is_exported_with_the_same_settings(kind):
    model = registry.build(f"{kind}:name=mine,memory_mb=7", seed=3)
    assert model[0] == "mine"
    assert type(model[1]) is getattr(siruos, type(model[1]).__name__)
    assert (model[1].memory_mb, model[1].seed) == (7, 3)


def test_a_setting_out_of_range_is_named(kind):
    with pytest.raises(siruos.SiruosError, match="memory_mb must be from"):
        make(kind, "memory_mb=0")


def test_a_changed_setting_takes_effect_or_is_refused(kind):
    rows, model = mixed(150), make(kind, seed=1).with_fields(ignore=["note"])
    encoder, model.seed = model.encoder, 2
    assert np.array_equal(model.run(rows)[0], make(kind, seed=2).run(rows)[0])
    with pytest.raises(siruos.SiruosError, match="memory_mb cannot change"):
        model.memory_mb = 7
    assert model.memory_mb == 128 and model.encoder is encoder


def test_it_learns_three_classes_with_values_missing(kind):
    rows = mixed(8000, missing=0.02, noise=0)
    decisions = make(kind).run(rows).decisions
    assert decisions[0] == NO_CLASS
    assert np.mean(recalls(rows.labels[4000:], decisions[4000:])) > 0.7


def growing(count):
    """Runs of rows whose layout gains fields, categories and classes."""
    rows = mixed(count, missing=0.05)
    layouts = [((2, 0), 1), ((2, 0, 0), 2), ((4, *[0] * 8), 2), (rows.layout.categories, 3)]
    bounds = [0, 10, count // 4, count // 2, count]
    for (categories, classes), (start, stop) in zip(
        layouts, itertools.pairwise(bounds), strict=True
    ):
        run = part(rows, start, stop)
        labels = np.where(np.arange(stop - start) % 7 == 3, NO_CLASS, run.labels % classes)
        values = run.values[:, : len(categories)].copy()
        yield Rows(Layout(categories, classes), values, labels.astype(np.int32), run.weights)


@pytest.mark.usefixtures("remembered_trainings")
@pytest.mark.parametrize("memory_mb", [128, 0.3])
def test_batches_and_snapshots_change_nothing(kind, memory_mb):
    whole, pieces = (make(kind, f"memory_mb={memory_mb}") for _ in range(2))
    chance = random.Random(0)
    for run in growing(9000):
        expected, start = whole.run(run), 0
        while start < len(run.labels):
            stop = start + chance.choice([1, 2, 30, 700])
            scores = pieces.run(part(run, start, stop))
            assert np.array_equal(scores.probabilities, expected.probabilities[start:stop])
            assert np.array_equal(scores.decisions, expected.decisions[start:stop])
            data, start = storage.dumps(pieces.get_state(), "model"), stop
            pieces = make(kind, f"memory_mb={memory_mb}")
            pieces.set_state(storage.loads(data, "model"))
    assert pieces.drifts == whole.drifts


def test_scoring_alone_changes_nothing(kind):
    rows, asked, quiet = mixed(2500), make(kind), make(kind)
    others = mixed(50, seed=1)
    others.labels[:] = NO_CLASS
    for start in range(0, 2500, 500):
        asked.run(others)
        run = part(rows, start, start + 500)
        assert np.array_equal(asked.run(run).probabilities, quiet.run(run).probabilities)


def test_new_columns_leave_what_was_learned(kind):
    rows, model = mixed(4000), make(kind)
    rows = rows_of(rows.values[:, [0, 1, 9, 10]], rows.labels, (4, 0, 0, 12))
    model.run(rows)
    rows.labels[:] = NO_CLASS
    before = model.run(rows).decisions
    values = np.pad(rows.values, ((0, 0), (0, 10)), constant_values=np.nan)
    wide = Rows(Layout((8, 0, 0, 24, 3, *[0] * 9), 3), values, rows.labels)
    # Leaves that see a share of the fields choose anew, and so vote a little differently.
    assert np.mean(model.run(wide).decisions == before) > 0.85


def test_a_seed_matters_to_ensembles(kind):
    first, second = (make(kind, seed=seed).run(mixed(1500)).probabilities for seed in (1, 2))
    assert np.array_equal(first, second) == (kind in (*SINGLE, "boosted"))


def test_it_keeps_learning_within_its_budget(kind):
    random_rows = np.random.default_rng(0)
    budget = 0.25 if kind in SINGLE else 1
    model = make(kind, f"memory_mb={budget}")
    weights = np.full(5000, 20.0)
    for _ in range(12):
        values = random_rows.random((5000, 6))
        model.run(rows_of(values, values[:, :5].sum(axis=1) > 2.5, weights=weights))
        assert model.nbytes <= budget * 2**20
    for _ in range(8):  # The stream moves to where no row has been, with another concept.
        values = random_rows.random((5000, 6)) + 2
        rows = rows_of(values, values[:, 5] > 2.5, weights=weights)
        decisions = model.run(rows).decisions
        assert model.nbytes <= budget * 2**20
    assert kind == "naive-bayes" or np.mean(decisions == rows.labels) > 0.9


def test_many_fields_with_a_tiny_spread(kind):
    values = 1 + np.random.default_rng(0).normal(size=(600, 200)) * 1e-6
    probabilities = make(kind).run(rows_of(values, np.arange(600) % 2)).probabilities
    np.testing.assert_allclose(probabilities[1:].sum(axis=1), 1)


@pytest.mark.usefixtures("remembered_trainings")
def test_one_wild_value_does_no_harm(kind):
    rows = mixed(3000)
    rows.values[100, 1] = math.nan
    clean = make(kind).run(rows).decisions
    for wild in 1e200, -1e200, 1e15, math.inf:
        rows.values[100, 1] = wild
        assert np.mean(make(kind).run(rows).decisions == clean) > 0.99, wild


def test_a_field_that_changes_its_scale_is_still_used(kind):
    labels = np.arange(6000) % 2
    values = np.where(np.arange(6000) < 20, 1e-9, 1.0 + labels)[:, None]
    assert np.mean(make(kind).run(rows_of(values, labels)).decisions[-500:] == labels[-500:]) == 1


def test_a_field_constant_within_each_class_decides(kind):
    noise = np.random.default_rng(0).normal(size=(1500, 2))
    labels = np.arange(1500) % 3 == 0
    decisions = make(kind).run(rows_of(np.column_stack([noise, 3 + labels]), labels)).decisions
    assert np.array_equal(decisions[-500:], labels[-500:])


def test_ensembles_find_a_rare_class_behind_one_threshold(kind):
    values = np.random.default_rng(0).random((60_000, 3))
    labels = values[:, 1] > 0.995
    decisions = make(kind).run(rows_of(values, labels)).decisions
    assert kind in SINGLE or min(recalls(labels[30_000:], decisions[30_000:])) > 0.7


def test_a_pure_leaf_never_splits(kind):
    model, rows = make(kind), mixed(20_000)
    rows.labels[:] = 1
    model.run(rows)
    nodes = model.get_state()["ensemble"]["forest"]["nodes"]
    assert np.array_equal(nodes["child"], np.arange(len(nodes)))


def test_a_row_without_the_field_that_is_split_on(kind):
    model = taught(kind, two_groups(1500))
    assert is_distribution(before := model.predict_proba_one({"b": 0.5}))
    for _ in range(1000):
        model.learn_one({"b": 0.5}, "other")
    assert "other" not in before
    assert model.predict_proba_one({"b": 0.5})["other"] > 0


def test_a_category_is_never_an_index(kind):
    pairs = [({"code": code}, code == 3) for code in [-1, 3, 51] * 400]
    model = taught(kind, pairs, categorical=["code"])
    assert [model.predict_one({"code": code}) for code in (-1, 3, 51)] == [False, True, False]
    assert is_distribution(model.predict_proba_one({"code": 77}))
    model.learn_one({"code": 77}, True)
    assert is_distribution(model.predict_proba_one({"code": 77}))


def test_a_short_row_with_a_new_class_joins_the_probabilities(kind):
    model = taught(kind, [*two_groups(300), ({"a": 40}, 2)])
    for x in {"a": 40}, {"a": 0, "b": 0, "c": 0}:
        assert model.predict_proba_one(x).keys() == {0, 1, 2}
        assert is_distribution(model.predict_proba_one(x))


def test_the_order_of_keys_does_not_matter(kind):
    backwards = [(dict(reversed(x.items())), y) for x, y in two_groups(500)]
    x = {"a": 2.4, "b": 0.1, "c": 1}
    expected = taught(kind, two_groups(500)).predict_proba_one(x)
    assert taught(kind, backwards).predict_proba_one(x) == expected


def test_a_new_value_in_every_row_takes_no_memory(kind):
    model, sizes = make(kind), []
    for row in range(6000):
        model.learn_one({"card": f"card-{row}"}, row % 10 == 0)
        if row in (2000, 5999):
            # Boosted trees keep a sample of rows, which has a bound of its own.
            booster = model.get_state()["policy"].get("booster", {})
            sizes.append(len(pickle.dumps(model)) - len(pickle.dumps(booster)))
    assert sizes[1] < 1.3 * sizes[0]


def test_a_weight_counts(kind):
    def belief(weight):
        model = make(kind)
        for row in range(400):
            model.learn_one({"a": "same"}, row % 4 == 0, weight if row % 4 == 0 else 1)
        return model.predict_proba_one({"a": "same"})[True]

    assert belief(100) > belief(0.01)
