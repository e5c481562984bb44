import csv
import json
import os
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import metrics
from typer import Typer
from typer.testing import CliRunner

from siruos.compare import paper
from siruos.errors import SiruosError
from siruos_cli.compare import command
from tests.ray_cluster import local_ray

LEARNERS = ["--learner", "naive-bayes", "--learner", "hoeffding-tree"]
STREAMS = ["sea:minority=0.2", "agrawal:minority=0.3"]


@pytest.fixture
def compare(tmp_path):
    """Runs the command in this process, and gives what it printed."""
    app = Typer()
    app.command()(command)

    def run(*arguments, output=tmp_path / "out"):
        arguments = [*map(str, arguments), "--output", str(output), "--jobs", "1"]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run


def records(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def scores(folder):
    runs = records(folder / "runs.csv")
    return {(run["stream"], run["learner"], run["seed"]): run["macro_f1"] for run in runs}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], set(), []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts.append(data)


def test_scores_agree_with_scikit_learn_on_the_predictions_of_evaluate(compare, siruos, tmp_path):
    options = ["agrawal:minority=0.3", "--learner", "hoeffding-tree", "--limit", 4000, "--seed", 5]
    options += ["--label-delay", 50, "--categorical", "hyears", "--ignore", "loan"]
    [run] = json.loads(compare(*options, "--json").stdout)["runs"]
    assert siruos("evaluate", *options, "--predictions", tmp_path / "p.csv").returncode == 0
    pairs = np.array([(row["label"], row["prediction"]) for row in records(tmp_path / "p.csv")])

    assert set(pairs[:51, 1]) == {""} and "" not in pairs[51:, 1]  # Those came before any label.
    scored, windows = pairs[51:], np.split(pairs[51:], np.arange(400, 4000, 400) - 51)

    def f1(rows):
        return metrics.f1_score(*rows.T, labels=["0", "1"], average="macro")

    assert run["whole_macro_f1"] == pytest.approx(f1(scored))
    mean = np.average([f1(rows) for rows in windows], weights=[len(rows) for rows in windows])
    assert run["macro_f1"] == pytest.approx(mean)
    assert run["rare_recall"] == pytest.approx(np.mean(scored[scored[:, 0] == "1", 1] == "1"))


def test_the_files_tell_one_story(compare, tmp_path):
    printed = compare(*STREAMS, *LEARNERS, "--limit", 2005, "--seeds", 2).stdout
    found = scores(tmp_path / "out")
    assert len(set(found.values())) == 8
    for standing in records(tmp_path / "out/summary.csv"):
        own = [float(score) for cell, score in found.items() if cell[1] == standing["learner"]]
        assert float(standing["score"]) == pytest.approx(np.mean(own))
        assert float(standing["ram_hours"]) > 0
        assert f"{100 * np.mean(own):.2f}" in printed
    assert len(records(tmp_path / "out/curves.csv")) == 8 * 10
    assert len(records(tmp_path / "out/tests.csv")) == 3 * 2
    page = Page(tmp_path / "out/report.html")
    assert page.tags.count("svg") == 1 + 3 + len(STREAMS)
    assert not page.attributes & {"src", "href"}


def test_only_runs_whose_inputs_changed_are_done_again(compare, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("x,y\n" + "1.5,a\n2.5,b\n" * 50)

    def new_runs(*arguments):
        before = {path: path.read_bytes() for path in tmp_path.glob("out/runs/*")}
        compare(file, *arguments)
        return sum(before.get(path) != path.read_bytes() for path in tmp_path.glob("out/runs/*"))

    assert new_runs("--learner", "naive-bayes") == 1
    assert new_runs(*LEARNERS) == 1
    assert new_runs(*LEARNERS, "--metric", "kappa") == 0
    assert new_runs("--learner", "hoeffding-tree:name=renamed") == 0
    assert new_runs("--learner", "hoeffding-tree:memory_mb=5") == 1
    for option in ("--limit", "--window", "--label-delay", "--seed"):
        assert new_runs(*LEARNERS, option, 7) == 2
    file.write_text("x,y\n" + "1.5,a\n2.25,a\n" * 50)
    assert new_runs(*LEARNERS) == 2
    for path in tmp_path.glob("out/runs/*"):
        path.write_bytes(path.read_bytes()[:50])
    assert new_runs(*LEARNERS) == 2


def test_an_interrupted_comparison_resumes_with_the_same_scores(compare, tmp_path):
    options = [*STREAMS, *LEARNERS, "--limit", "60000", "--seeds", "5"]
    arguments = [sys.executable, "-m", "siruos_cli", "compare", *options, "--jobs", "2"]
    with subprocess.Popen([*arguments, "--output", tmp_path / "out"], process_group=0) as process:
        while process.poll() is None and len(list(tmp_path.glob("out/runs/*"))) < 2:
            time.sleep(0.005)
        os.killpg(process.pid, signal.SIGKILL)
    assert "Runs reused" in compare(*options).stderr
    compare(*options, output=tmp_path / "unbroken")
    assert scores(tmp_path / "out") == scores(tmp_path / "unbroken")


@pytest.mark.long
def test_a_ray_cluster_gives_the_same_scores(compare, siruos, tmp_path):
    options = [*STREAMS, *LEARNERS, "--limit", 2000]
    compare(*options)
    with local_ray() as address:
        done = siruos("compare", *options, "--ray-address", address, "--output", tmp_path / "ray")
    assert done.returncode == 0, done.stderr
    assert scores(tmp_path / "ray") == scores(tmp_path / "out")


@pytest.mark.parametrize("text", ["<script>alert(1)<", "=1+1", "\x1b[31mred", "[bold]'\"&amp"])
def test_users_text_stays_text(compare, tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / f"{text}.csv").open("w", newline="") as file:
        rows = [[text, "y"], *[[0.5, "common"]] * 30, [9.5, text], ["stray", text]]
        csv.writer(file).writerows(rows)
    result = compare(
        f"{text}.csv", "sea:rows=50", "--learner", f"naive-bayes:name={text}", *LEARNERS
    )
    shown = text.replace("\x1b", r"\x1b")
    assert shown in result.stdout
    assert "\x1b" not in result.output

    page = Page(tmp_path / "out/report.html")
    assert "script" not in page.tags
    assert {shown, f"{shown}.csv"} <= set(page.texts)
    assert ElementTree.parse(tmp_path / "out/score-against-cost.svg").getroot().tag.endswith("svg")
    run = records(tmp_path / "out/runs.csv")[0]
    cell = f"'{shown}" if text.startswith("=") else shown
    assert (run["stream"], run["learner"], run["rare_class"]) == (f"{cell}.csv", cell, cell)


def test_a_stream_with_one_class_still_gets_a_report(compare, tmp_path):
    compare("sea:minority=0,rows=3", "sea:minority=1,rows=1", *LEARNERS, "--metric", "mcc")
    assert [row["score"] for row in records(tmp_path / "out/summary.csv")] == ["", ""]


def test_a_failed_run_is_named(compare, tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"1,c{n}\n" for n in range(200)))
    with pytest.raises(SiruosError, match=r"naive-bayes on .*rows\.csv: .*128"):
        compare(tmp_path / "rows.csv", "--learner", "naive-bayes")


def test_the_papers_suite_lists_what_it_lacks(compare, tmp_path, monkeypatch):
    monkeypatch.setenv("SIRUOS_DATA", str(tmp_path))
    rows = "".join(f"{n},{n % 2},{n % 7}\n" for n in range(50))
    (tmp_path / "cs-training.csv").write_text(",SeriousDlqin2yrs,age\n" + rows)
    options = ["--suite", "paper", "--no-download", "--limit", 200, "--learner", "siruos", "--json"]
    result = json.loads(compare(*options).stdout)
    assert len(result["runs"]) == 28 + 4 + 1
    published = [row["published_moa_f1"] for row in result["summary"]]
    assert published == [0.8092, 0.7593, 0.884, 0.732]
    assert [len(group.streams) for group in paper.groups(["one"], None)] == [33, 16, 4, 1]
    report = " ".join(Page(tmp_path / "out/report.html").texts)
    for lacking in ("bank-marketing", "covertype", "intel-lab", "kdd99", "CSDS-1"):
        assert f"Left out {lacking}" in report
    assert "cut at 200 rows" in report


def test_each_learner_of_the_paper_has_its_published_figures():
    for group in paper.groups(["bank-marketing"], None):
        assert group.published.keys() == set(paper.LEARNERS)
