import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from river import checks

import siruos
from siruos.errors import SiruosError
from siruos_producers import open_source
from tests.pipeline.helpers import payments, published, real


@pytest.fixture
def table():
    frame = pd.DataFrame(payments(800)).set_index("id")
    frame.loc[500, "label"] = "refund"
    return frame, frame.pop("label")


def test_rivers_checks_pass():
    checks.check_estimator(siruos.AdaptiveSIRUOS())


def test_one_row_calls_predict_as_the_pipeline_does():
    events, model, chances = payments(1000), siruos.HoeffdingTree(), []
    expected = [one[3] for one in published(real("hoeffding-tree").process(events))]
    for event in events:
        x = {"amount": event["amount"], "country": event["country"]}
        chances.append(model.predict_proba_one(x))
        model.learn_one(x, event["label"])
    assert chances == expected


def test_batch_methods_equal_a_loop(table):
    (frame, labels), many, one = table, siruos.HoeffdingTree(), siruos.HoeffdingTree()
    weights = np.arange(len(frame)) % 3
    many.learn_many(frame, labels, weights)
    for x, y, w in zip(frame.to_dict("records"), labels, weights, strict=True):
        one.learn_one(x, y, w)
    test = frame[100:200]
    rows = test.to_dict("records")
    assert many.predict_proba_many(test).to_dict("records") == list(
        map(one.predict_proba_one, rows)
    )
    assert many.predict_many(test).to_dict() == dict(enumerate(map(one.predict_one, rows), 100))
    assert many.predict_many(pa.Table.from_pylist(rows)).to_pylist() == list(
        map(one.predict_one, rows)
    )


def test_predicting_changes_nothing(table):
    model = siruos.NaiveBayes()
    assert model.predict_one({"a": 1}) is None and model.predict_many(table[0]).isna().all()
    model.learn_many(*table)
    before = pickle.dumps(model)
    model.predict_one({"amount": "text", "country": "new", "other": [1]})
    model.predict_many(pd.DataFrame({"country": ["new"] * 5, "other": 1}))
    assert pickle.dumps(model) == before


def test_a_saved_model_keeps_its_field_overrides(tmp_path):
    model = siruos.NaiveBayes().with_fields(categorical="zip", ignore=["leak"]).clone()
    model.learn_one({"zip": 10115, "leak": 1}, np.int64(1))
    model.save(tmp_path / "model")
    loaded = siruos.load(tmp_path / "model")
    loaded.learn_one({"zip": 80331, "leak": 0}, 0)
    assert loaded.fields == {"zip": "category"} and loaded.predict_one({"zip": 10115}) == 1
    with pytest.raises(SiruosError, match="holds a NaiveBayes"):
        siruos.HoeffdingTree.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.learn_one([1], 1), "x must be a dictionary"),
        (lambda model: model.predict_one(None), "x must be a dictionary"),
        (lambda model: model.learn_one({"a": 1}, {1}), "label in y must be"),
        (lambda model: model.learn_one({"a": 1}, 1, w="heavy"), "w must hold numbers"),
        (lambda model: model.with_fields(ignore=3), "ignore must be"),
        (lambda model: model.save(None), "path must be"),
        (lambda model: model.learn_one({"a": 1}, [1]), "label is a list"),
        (lambda model: model.learn_one({"a": 1}, 1, w=-1), "weight must be"),
        (lambda model: model.learn_many(pd.DataFrame({"a": [1, 2]}), [1]), "X has 2 rows"),
        (lambda model: model.learn_many(pd.DataFrame({"a": [1, 2]}), None), "y must be a list"),
        (lambda model: model.learn_many(pd.DataFrame({"a": [1, 2]}), np.eye(2)), "y must be"),
        (lambda model: model.learn_many([[1]], [1]), "must be a pandas"),
    ],
)
def test_bad_input_is_explained_and_not_learned(call, message):
    model = siruos.NaiveBayes()
    with pytest.raises(SiruosError, match=message):
        call(model)
    assert model.fields == {} and model.predict_proba_one({}) == {}


def test_threads_that_share_a_model_get_their_own_answers():
    model = siruos.OnlineSIRUOS(seed=0)
    events = [{"amount": amount % 100} for amount in range(3000)]
    for event in events:
        model.learn_one(event, event["amount"] > 60)
    expected = list(map(model.predict_proba_one, events))
    with ThreadPoolExecutor(4) as threads:
        for answers in threads.map(lambda _: list(map(model.predict_proba_one, events)), range(4)):
            assert answers == expected


@pytest.fixture(scope="module")
def purchases():
    frame = open_source("payments:cards=60,merchants=40", limit=1_300).table().to_pandas()
    frame.loc[::9, "label"] = 1
    return frame, frame.pop("label")


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"entity": ["card+device", "merchant"], "ignore": "time"},
        {"time_field": "time", "ignore": "time"},
    ],
)
def test_rows_tables_and_saved_models_remember_alike(purchases, fields, tmp_path):
    frame, labels = purchases
    one, many = (siruos.NaiveBayes().with_fields(**fields).clone() for _ in range(2))
    many.learn_many(frame[:1_200], labels[:1_200])
    for row, (x, y) in enumerate(zip(frame[:1_200].to_dict("records"), labels, strict=False)):
        one.predict_one(x)
        one.learn_one({"features": x} if row % 2 else x, y)
        if row in (20, 700):
            one.save(tmp_path / "model")
            one = pickle.loads(pickle.dumps(siruos.load(tmp_path / "model")))
    rest = frame[1_200:]
    chances = list(map(one.predict_proba_one, rest.to_dict("records")))
    assert many.predict_proba_many(rest).to_dict("records") == chances
    assert one.feature_names == many.feature_names and one.fields["merchant"] == "entity"
    assert ("hour of the day" in one.feature_names) == ("entity" not in fields)
    assert one.reader.memory.recall.head["now"] in (frame["time"][1_199], 1_199)
    assert "amount against this merchant's usual" in one.feature_names


def test_a_missing_label_teaches_nothing():
    model = siruos.NaiveBayes()
    model.learn_many(pd.DataFrame({"a": [1.5, 2.5, 3.5]}), pd.Series([1, None, 0], dtype="Int64"))
    learned = pickle.dumps(model.get_state())
    for label in (None, np.nan, pd.NA, "N/A"):
        model.learn_one({"a": 9.5}, label)
        model.learn_many(pd.DataFrame({"a": [9.5]}), [label])
    assert list(model.predict_proba_one({"a": 1})) == [1, 0]
    assert pickle.dumps(model.get_state()) == learned
