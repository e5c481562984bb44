import csv
import json
import random

import pyarrow as pa
import pytest
from sklearn.metrics import f1_score

from siruos.errors import SiruosError
from siruos.evaluate import evaluate
from siruos.options import Options
from siruos.storage.saved import build_learners, load
from tests.pipeline.helpers import Spy, payments, published, real


def batches(events, size=700):
    return pa.Table.from_pylist(events).drop_columns("id").to_batches(size)


@pytest.fixture
def file(tmp_path):
    with (path := tmp_path / "payments.csv").open("w") as out:
        writer = csv.DictWriter(out, ["amount", "country", "label"], extrasaction="ignore")
        writer.writeheader()
        for event in payments(2500):
            writer.writerow(event | {"label": event["label"].replace("fraud", "=1+1")})
    return str(path)


@pytest.mark.parametrize("delay", [0, 1, 300, 5000])
@pytest.mark.parametrize("threads", [False, True])
def test_it_predicts_as_the_pipeline_does_on_the_same_log(delay, threads):
    events, outputs = payments(1500), []
    events[10]["label"] = None
    learners = build_learners(["naive-bayes", "hoeffding-tree"], 0)
    options = {"label_delay": delay, "threads": threads, "on_output": outputs.append}
    evaluation = evaluate(batches(events), learners, target="label", **options)
    timed = [(event["id"], event | {"label": None}) for event in events]
    del timed[10][1]["id"]  # It will never get a label.
    timed += [
        (event["id"] + delay + 0.5, {"id": event["id"], "label": event["label"]})
        for event in events
        if event["label"]
    ]
    pipeline = real("naive-bayes", "hoeffding-tree")
    expected = pipeline.process([message for _, message in sorted(timed, key=lambda one: one[0])])
    assert [one[1:] for one in published(*outputs)] == [one[1:] for one in published(expected)]
    result = evaluation.learners["naive-bayes"]
    assert [window["rows"] for window in result.windows] == [1000, 499]
    total = expected.windows[0].learners["naive-bayes"].tally
    total += pipeline.open_window().learners["naive-bayes"].tally
    assert result.scores() == total.scores()


def test_a_learner_is_a_trained_classifier_afterwards():
    learners = build_learners(["hoeffding-tree"], 0)
    evaluate(batches(payments(2500)), learners, target="label")
    assert learners["hoeffding-tree"].predict_one({"amount": 99, "country": "us"}) == "fraud"
    with pytest.raises(SiruosError, match="is trained"):
        evaluate(batches(payments(5)), learners, target="label")


def test_its_pipeline_still_scores_when_the_threads_have_ended():
    run = evaluate(batches(payments(500)), build_learners(["naive-bayes"], 0), target="label")
    (scored,) = run.pipeline.score([{"amount": 5.0}]).scored
    assert scored.predictions["naive-bayes"].probabilities.sum() == pytest.approx(1)


def test_a_delay_puts_that_many_events_between_an_event_and_its_label():
    spy = Spy()
    evaluate(batches(payments(20)), {"spy": spy}, target="label", label_delay=3)
    assert [late for *_, late in spy.rows] == [*[True, False] * 16, *[True] * 4]


def test_messy_events_score_as_the_clean_ones_do():
    rng, events = random.Random(0), payments(6000)
    messy = [
        {
            "id": event["id"],
            "payment": {"amount": str(event["amount"]), "place": {"country": event["country"]}},
            "sent": f"2031-01-01T00:{event['id'] // 100:02}:00Z",
            "timestamp": 1_900_000_000_000 + 37 * event["id"],
            "customer_id": rng.randrange(10**6),
            "note": " ".join(rng.choices(["pay", "rent", "gift", "for", "you", "me"], k=8)),
            "label": event["label"],
        }
        for event in events
    ]
    clean, dirty = (
        real("hoeffding-tree", window=6000).process(log).windows[0].learners["hoeffding-tree"].tally
        for log in (events, messy)
    )
    assert dirty.scores()["macro_f1"] == pytest.approx(clean.scores()["macro_f1"], abs=0.01)


def test_a_pattern_that_fits_no_column_is_refused():
    with pytest.raises(SiruosError, match=r"--ignore 'amout' fits no column.*'amount'"):
        evaluate(batches(payments(5)), {}, target="label", options=Options(ignore=("amout",)))


def test_the_command_reports_what_its_predictions_file_holds(siruos, file, tmp_path):
    learners = ["--learner", "naive-bayes", "--learner", "hoeffding-tree:name=tree"]
    outputs = ["--predictions", f"{tmp_path}/out.csv", "--save-model", f"{tmp_path}/model"]
    done = siruos("evaluate", file, *learners, *outputs, "--label-delay", "10", "--json")
    assert done.returncode == 0, done.stderr
    header, *rows = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert header == ["learner", "label", "prediction"] and len(rows) == 5000
    assert rows[:2] == [["naive-bayes", "ok", ""], ["tree", "ok", ""]]
    _, truth, said = zip(*rows[1::2], strict=True)
    expected = f1_score(truth[11:], said[11:], labels=["ok", "'=1+1"], average="macro")
    assert json.loads(done.stdout)["learners"]["tree"]["macro_f1"] == pytest.approx(expected)
    assert load(tmp_path / "model", "tree").predict_one({"amount": 99, "country": "us"}) == "=1+1"

    again = siruos("evaluate", file, "--start-from", f"{tmp_path}/model", "--limit", "100")
    assert all(text in again.stdout for text in ("tree", "same as last label", "Mean over windows"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--learner", "naive-bayes", "--learner", "naive-bayes"], "Two learners are named"),
        (["--predictions", "{file}"], "must be different files"),
        (["--predictions", "{file}/below"], "Cannot write"),
        (["--start-from", "{file}"], "not a siruos model"),
    ],
)
def test_a_mistake_gives_a_short_error(siruos, file, arguments, message):
    done = siruos("evaluate", file, *(argument.format(file=file) for argument in arguments))
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
