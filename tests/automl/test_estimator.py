"""ImbaML as its users call it."""

import time

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score, f1_score, precision_score, recall_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from siruos.automl import ImbaML, presets, tables
from siruos.automl.encoding import Encoding
from siruos.errors import SiruosError


def quick(**settings):
    return ImbaML(**{"trials": 3, "n_jobs": 1, "random_state": 0} | settings)


def noisy(rows=600, weights=(0.9, 0.1)):
    return make_classification(
        rows, 6, n_informative=4, n_classes=len(weights), weights=[*weights], random_state=0
    )


@pytest.mark.long
@parametrize_with_checks([quick(trials=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_with_checks([quick(preset="paper", trials=2)])
def test_scikit_learn_checks_with_the_paper_preset(estimator, check):
    check(estimator)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_frame_with_text_and_gaps(payments, preset):
    frame, labels = payments
    model = quick(preset=preset, trials=8).fit(frame[:600], labels[:600])
    assert f1_score(labels[600:], model.predict(frame[600:]), pos_label="fraud") > 0.85
    assert model.ignored_ == ["note"]
    strange = frame[:2].assign(channel=["never seen", None], amount=["n/a", 1e200])
    assert model.predict_proba(strange).sum(axis=1) == pytest.approx(1)


def test_other_column_types_give_the_same_model(payments):
    frame, labels = payments
    typed = frame.convert_dtypes().astype({"channel": "category"})
    spelled = frame.astype(object).fillna("n/a").astype(str)
    expected = quick(trials=2).fit(frame, labels).predict_proba(frame)
    for other in typed, spelled:
        assert quick(trials=2).fit(other, labels).predict_proba(other) == pytest.approx(expected)


def test_ids_and_times_cannot_give_a_sorted_label_away():
    labels = np.arange(200) >= 170
    frame = pd.DataFrame(
        {
            "order_id": np.arange(200),
            "created_at": 1_700_000_000 + np.arange(200),
            "day": pd.date_range("2030-01-01", periods=20).repeat(10),
            "noise": np.random.default_rng(0).normal(size=200),
        }
    )
    assert sorted(quick(trials=1).fit(frame, labels).ignored_) == ["created_at", "day", "order_id"]


def test_named_columns_are_categories_or_ignored(payments):
    model = quick(trials=1, categorical=["ag*"], ignore="abroad").fit(*payments)
    schema = model.model_.schema
    kinds = dict(zip(schema.names, schema.categorical, strict=True))
    assert kinds == {"age": True, "amount": False, "channel": True}


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_three_classes(preset):
    values, labels = noisy(1500, (0.8, 0.15, 0.05))
    model = quick(metric="balanced_accuracy", preset=preset, trials=5)
    model.fit(values[:1000], labels[:1000])
    assert balanced_accuracy_score(labels[1000:], model.predict(values[1000:])) > 0.65


def test_only_the_threshold_depends_on_the_metric():
    values, labels = noisy(2000)
    train, test = slice(500), slice(500, None)
    model = quick(trials=10).fit(values[train], labels[train])
    other = quick(trials=10, metric="balanced_accuracy").fit(values[train], labels[train])
    assert np.array_equal(model.predict(values, metric=other.metric), other.predict(values))
    wide, narrow = (model.predict(values[test], metric=name) for name in ("recall", "precision"))
    assert recall_score(labels[test], wide) > recall_score(labels[test], narrow)
    assert precision_score(labels[test], wide) < precision_score(labels[test], narrow)
    assert other.calibrated_proba(values[test])[:, 1].mean() == pytest.approx(0.1, abs=0.03)


def test_each_fold_is_encoded_without_its_held_out_rows(monkeypatch):
    values, labels = noisy(100)
    seen, fit = [], Encoding.fit
    monkeypatch.setattr(Encoding, "fit", lambda rows, kinds: seen.append(rows) or fit(rows, kinds))
    quick(preset="paper", trials=1).fit(values, labels)
    left_out = [np.setdiff1d(values[:, 0], rows[:, 0]) for rows in seen]
    assert [len(rows) for rows in left_out] == [13] * 4 + [12] * 4 + [0]
    assert len(np.unique(np.concatenate(left_out))) == 100


@pytest.mark.long
def test_the_paper_preset_keeps_the_best_of_70_trials_over_five_ensembles():
    model = quick(preset="paper", trials=None).fit(*noisy(120))
    board = model.leaderboard_
    assert board.state.tolist() == ["complete"] * 70
    assert board.model.nunique() == 5
    assert board.weight.tolist() == [1] + [0] * 69
    assert model.cv_score_ == board.score.max()


def break_models(monkeypatch, names, when=lambda training: True):
    for name in names:
        family = presets.FAMILIES[name]

        def fit(training, *rest, family=family):
            if when(training):
                raise MemoryError("no room")
            return family.fit(training, *rest)

        monkeypatch.setitem(tables.FAMILIES, name, family._replace(fit=fit))


@pytest.mark.parametrize("rows", [0, 600], ids=["in a fold", "on all rows"])
def test_a_failed_trial_does_not_end_the_search(monkeypatch, rows):
    break_models(monkeypatch, ["lightgbm"], lambda training: len(training.labels) >= rows)
    board = quick().fit(*noisy(600)).leaderboard_.set_index("model")
    assert board.state.to_dict() == {
        "svm": "complete",
        "logistic": "complete",
        "lightgbm": "failed",
    }
    assert board.error["lightgbm"] == "MemoryError: no room"
    assert board.weight.sum() == pytest.approx(1)


def test_a_search_in_which_all_fail_says_why(monkeypatch):
    break_models(monkeypatch, presets.FAMILIES)
    with pytest.raises(SiruosError, match=r"Every trial failed.*no room"):
        quick(trials=12).fit(*noisy())


def test_a_time_budget_ends_the_search(monkeypatch):
    finished = []
    monkeypatch.setattr(time, "monotonic", lambda: len(finished))  # Each trial takes a second.
    model = quick(trials=None, time_budget=12).fit(*noisy(100), on_trial=finished.append)
    assert len(model.leaderboard_) == 10


def test_one_trial_completes_however_short_the_budget():
    assert quick(time_budget=1e-9).fit(*noisy()).leaderboard_.state.tolist() == ["complete"]


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("tail", [[1, 1], [1, 1, 1], [1, 1, 1, 2]])
def test_fewer_rare_rows_than_folds(preset, tail):
    labels = np.array([0] * 60 + tail)
    values = np.random.default_rng(0).normal(5 * labels[:, None], size=(len(labels), 3))
    model = quick(preset=preset, trials=5).fit(values, labels)
    assert set(model.leaderboard_.state) == {"complete"}
    assert model.predict([[0, 0, 0], [5, 5, 5]]).tolist() == [0, 1]


def test_columns_that_say_nothing_still_give_a_model():
    model = quick(trials=8).fit(np.ones((50, 2)), np.arange(50) < 10)
    assert model.calibrated_proba([[1, 1]])[0] == pytest.approx([0.8, 0.2], abs=0.03)


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({}, ["a"] * 200, "only one class, 'a'"),
        ({}, ["a"] * 199 + ["b"], "'b' has only one row"),
        ({}, [0, 1] * 99 + [np.nan] * 2, "missing or infinite in 2 rows"),
        ({}, np.linspace(0, 1, 200), "continuous numbers"),
        ({}, range(200), "200 different values"),
        ({"metric": "auc"}, [0, 1] * 100, "Unknown metric 'auc'"),
        ({"preset": "papers"}, [0, 1] * 100, "Did you mean 'paper'"),
        ({"trials": 0}, [0, 1] * 100, "at least 1"),
        ({"time_budget": -1}, [0, 1] * 100, "positive number of seconds"),
        ({"categorical": ["x9"]}, [0, 1] * 100, "categorical 'x9' fits no column"),
        ({"ignore": ["x*"]}, [0, 1] * 100, "No column is left"),
    ],
)
def test_mistakes_are_named(settings, labels, message):
    with pytest.raises(SiruosError, match=message):
        quick(**settings).fit(noisy(200)[0], list(labels))


def test_rows_without_a_label_are_left_out(payments):
    frame, labels = payments
    holed = pd.Series([pd.NA, "N/A", *labels[2:]], dtype="string")
    with pytest.warns(UserWarning, match="2 rows have no label"):
        assert quick(trials=1).fit(frame, holed).classes_.tolist() == ["fine", "fraud"]


def test_an_explainer_may_blank_the_names_and_pass_arrays(payments):
    frame, labels = payments
    model = quick(trials=1).fit(frame, labels)
    expected = model.predict_proba(frame)
    model.feature_names_in_ = None
    assert model.predict_proba(frame.to_numpy()) == pytest.approx(expected)
    assert not hasattr(quick(trials=1).fit(*noisy(200)), "feature_names_in_")
