"""The array models against the libraries and definitions that they follow."""

import lightgbm
import numpy as np
import pytest
from sklearn import metrics
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from siruos.automl import ensembles, folds, libraries
from siruos.automl.decisions import judged_classes, measure
from siruos.automl.presets import PRESETS
from siruos.automl.trees import Growth

BOOSTER = {"trees": 12, "rate": 1.0, "depth": 1, "column_power": 1.0}


def training(rows=600, weights=(0.85, 0.15), thin=False):
    """Columns have few enough distinct values that binning loses nothing."""
    values, labels = make_classification(
        rows, 6, n_informative=5, n_redundant=0, n_classes=len(weights), weights=[*weights],
        random_state=1,
    )  # fmt: skip
    data = folds.Dataset((values * 5).round(), np.zeros(6, bool), labels, len(weights))
    return folds.prepare(data, np.zeros(0, int), thin, seed=0).training


@pytest.mark.parametrize("weights", [(0.85, 0.15), (0.6, 0.3, 0.1)])
def test_a_tree_equals_scikit_learns(weights):
    data, random = training(weights=weights), np.random.default_rng(0)
    row_weights = random.random(len(data.labels))
    ours = data.grow(row_weights, Growth(depth=3, columns=6, leaf_rows=15), random)
    theirs = DecisionTreeClassifier(max_depth=3, min_samples_leaf=15, random_state=0)
    theirs.fit(data.rows, data.labels, row_weights)
    assert ours.sums(data.rows) == pytest.approx(theirs.predict_proba(data.rows), abs=1e-6)


@pytest.mark.parametrize("booster", [ensembles.ada_u_boost, ensembles.asym_boost])
def test_a_booster_without_costs_is_adaboost(booster):
    data = training()
    ours = booster(data, BOOSTER | {"cost_power": 0}, 0).scores(data.rows).argmax(axis=1)
    theirs = AdaBoostClassifier(n_estimators=12, random_state=0).fit(data.rows, data.labels)
    assert np.array_equal(ours, theirs.predict(data.rows))


@pytest.mark.parametrize(
    "booster", [ensembles.ada_cost, ensembles.ada_u_boost, ensembles.asym_boost]
)
def test_costs_make_a_booster_find_more_rare_rows(booster):
    data = training()
    rare = data.rows[data.labels == 1]
    plain, costly = (
        booster(data, BOOSTER | {"cost_power": power}, 0).scores(rare).argmax(axis=1).mean()
        for power in (0, 1)
    )
    assert costly > plain + 0.1


def test_undersampling_is_balanced():
    labels = np.repeat([0, 1, 2], [500, 30, 10])
    counts = ensembles.undersample(labels, 2, np.random.default_rng(0))()
    assert np.bincount(labels, counts).tolist() == [20, 20, 10]


@pytest.mark.parametrize("weights", [(0.85, 0.15), (0.6, 0.3, 0.1)])
def test_lightgbm_scores_survive_conversion(monkeypatch, weights):
    data, boosters, train = training(weights=weights), [], lightgbm.train

    def spy(*arguments, **settings):
        boosters.append(train(*arguments, **settings))
        return boosters[-1]

    monkeypatch.setattr(lightgbm, "train", spy)
    settings = PRESETS["default"].portfolio[0].settings | {"trees": 20}
    ours = libraries.gradient_boosting(data, settings, 0).scores(data.rows)
    theirs = boosters[0].predict(data.binned.codes.T.astype(float), raw_score=True, num_threads=1)
    assert (ours[:, 1] if data.classes == 2 else ours) == pytest.approx(theirs, abs=1e-4)


def test_the_working_set_comes_close_to_the_whole_svm():
    data = training(4000, (0.95, 0.05))
    machine = libraries.support_vectors(data, {"c": 3, "gamma": 1, "focus": 0, "cost_power": 0}, 0)
    whole = SVC(C=3, gamma=machine.scales[0] ** 2).fit(data.rows, data.labels)
    ours = np.diff(machine.scores(data.rows))[:, 0]
    assert np.abs(ours - whole.decision_function(data.rows)).mean() < 0.02


@pytest.mark.parametrize("kernel", ["gaussian", "laplace"])
def test_kernel_logistic_beats_a_line_on_a_curved_boundary(kernel):
    data = training(weights=(0.6, 0.3, 0.1))
    settings = {"c": 10, "gamma": 1, "focus": 0, "cost_power": 0, "kernel": kernel}
    curved, straight = (
        np.mean(fit(data, settings, 0).scores(data.rows).argmax(axis=1) == data.labels)
        for fit in (libraries.kernel_logistic, libraries.logistic)
    )
    assert curved > straight + 0.1


def test_thinning_keeps_every_rare_row_and_the_class_sizes():
    whole, thinned = (training(15_000, (0.99, 0.01), thin) for thin in (False, True))
    assert len(thinned.labels) < 7000
    assert np.all(thinned.weights[thinned.labels == 1] == 1)
    assert np.bincount(thinned.labels, thinned.weights) == pytest.approx(np.bincount(whole.labels))


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_equal_scikit_learns(classes):
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=300) * (random.random(300) < 0.5)
    probabilities = random.dirichlet(np.ones(classes), 300)
    decisions, average = probabilities.argmax(axis=1), "binary" if classes == 2 else "macro"
    expected = {
        "f1": metrics.f1_score(labels, decisions, average=average),
        "precision": metrics.precision_score(labels, decisions, average=average),
        "recall": metrics.recall_score(labels, decisions, average=average),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, decisions),
        "average_precision": metrics.average_precision_score(
            labels, probabilities[:, 1] if classes == 2 else probabilities
        ),
    }
    judged = judged_classes(labels, classes)
    found = {name: measure(name, labels, probabilities, decisions, judged) for name in expected}
    assert found == pytest.approx(expected)
