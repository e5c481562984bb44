import pytest
from river import checks, compose, linear_model, naive_bayes, preprocessing, tree

import siruos
from siruos.adapters.river_learner import KEY_VARIABLE
from siruos.errors import SiruosError
from tests.pipeline.helpers import payments, published, real, stored

HERE = "river:factory=tests.adapters.test_river"


def build():
    return tree.HoeffdingTreeClassifier(grace_period=50, nominal_attributes=["country"])


def numbers_only():
    return preprocessing.StandardScaler() | naive_bayes.GaussianNB()


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "a secret of the operator's")


def test_a_river_model_predicts_as_it_does_in_a_loop():
    events, model, expected = payments(600), build(), []
    for event in events:
        x = {"amount": event["amount"], "country": event["country"]}
        expected.append(model.predict_one(x))
        model.learn_one(x, event["label"])
    spelled = [event | {"amount": str(event["amount"]), "gap": "n/a"} for event in events]
    assert [one[2] for one in published(real(f"{HERE}.build").process(spelled))] == expected


def test_it_learns_late_labels_across_a_restore():
    events, unbroken = payments(400), real(f"{HERE}.build")
    labels = [{"id": event["id"], "label": event.pop("label")} for event in events]
    unbroken.process(events + labels[:100])
    restored = real(f"{HERE}.build")
    restored.set_state(stored(unbroken))
    rest = [*labels[100:], {"amount": 99, "country": "us"}]
    expected = published(real(f"{HERE}.build").process([*payments(400), rest[-1]]))[-1:]
    assert published(restored.process(rest)) == published(unbroken.process(rest)) == expected


@pytest.mark.parametrize("change", ["pickle", "signature", "key"])
def test_a_pickle_is_not_loaded_without_its_signature(change, monkeypatch):
    state = stored(real(f"{HERE}.build"))
    learner = state["learners"]["river"]["state"]
    if change == "pickle":
        learner["pickle"][-2] ^= 1
    elif change == "signature":
        learner["signature"] = ""
    else:
        monkeypatch.setenv(KEY_VARIABLE, "another secret, just as long")
    monkeypatch.setattr("pickle.loads", lambda _: pytest.fail("It was unpickled."))
    with pytest.raises(SiruosError, match="no valid signature"):
        real(f"{HERE}.build").set_state(state)


def test_saving_needs_a_secret(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE)
    with pytest.raises(SiruosError, match=KEY_VARIABLE):
        real(f"{HERE}.build").get_state()


def test_one_failure_is_a_null_prediction_and_only_failures_are_an_error(caplog):
    events = payments(300)
    odd = {"id": "odd", "amount": "lots"}
    output = real(f"{HERE}.numbers_only", ignore=("country",)).process([*events, odd, events[0]])
    assert [one[2] for one in published(output)[-2:]] == [None, "ok"] and "failed" in caplog.text
    with pytest.raises(SiruosError, match="100 rows in a row"):
        real(f"{HERE}.numbers_only").process(events)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("river", "needs the setting factory"),
        ("river:factory=nowhere.build", "Cannot import"),
        ("river:factory=builtins.object", "not a River classifier"),
        ("river:factory=math.pi", "raised TypeError"),
    ],
)
def test_a_wrong_factory_is_explained(spec, message):
    with pytest.raises(SiruosError, match=message):
        real(spec)


@pytest.mark.parametrize(
    "parts",
    [
        {"members": build()},
        {"members": [build(), compose.Select("amount") | naive_bayes.GaussianNB(), "naive-bayes"]},
        {"meta": linear_model.LogisticRegression()},
    ],
)
def test_river_classifiers_work_inside_online_siruos(parts):
    model = siruos.OnlineSIRUOS(groups=3, seed=1, **parts)
    for event in payments(1200):
        x = {"amount": event["amount"], "country": event["country"]}
        model.learn_one(x, event["label"] == "fraud")
    assert model.predict_one({"amount": 95, "country": "us"}) is True
    assert model.predict_one({"amount": 20, "country": "de"}) is False


@pytest.mark.long
def test_such_a_stack_passes_rivers_checks():
    parts = {"members": [naive_bayes.GaussianNB()], "meta": linear_model.LogisticRegression()}
    checks.check_estimator(siruos.OnlineSIRUOS(groups=1, lam=1, **parts))
