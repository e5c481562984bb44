"""Runs the examples of the README and of the task pages, on small inputs."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic

from siruos import SiruosError
from siruos_cli import main
from siruos_producers import open_source
from tests.docs.pages import FENCED, ROOT, command_lines, find, flags, split
from tests.worker.harness import wait_for

ROWS, LIVE = 2500, 500
SMALL = {"--limit": ROWS, "--trials": 2, "--jobs": 1}
"""Given last to each command that has the option, so that it wins over the page's value."""
NAMES = ("--topic", "--label-topic", "--name")


class Reader:
    """Types a page's examples in order. Without a broker, it skips those that need Kafka."""

    def __init__(self, capsys):
        self.root, self.capsys = main.build(), capsys
        self.broker, self.prefix, self.worker = None, "", None

    def follow(self, page):
        """What each command printed, by its line."""
        printed, names = {}, {}
        for language, block in FENCED.findall((ROOT / page).read_text()):
            if language == "python":
                exec(block, names)
            for line in command_lines(language, block):
                if self.broker or "--bootstrap-servers" not in flags(find(self.root, line)[0]):
                    printed[line] = self.run(line)
        assert printed or names
        return printed

    def run(self, line):
        words, known = split(line), flags(find(self.root, line)[0])
        for place, word in enumerate(words):
            if word in NAMES:
                words[place + 1] = self.prefix + words[place + 1]
        extra = SMALL | {"--bootstrap-servers": self.broker}
        words += [f"{flag}={value}" for flag, value in extra.items() if flag in known]
        if words[0] == "worker":
            return self._work(words)
        self.capsys.readouterr()
        status = self.root.main(words + ["--once"] * ("--once" in known), standalone_mode=False)
        assert not status, line
        return self.capsys.readouterr().out

    def _work(self, words):
        self.worker = subprocess.Popen([sys.executable, "-m", "siruos_cli", *words])
        if "--until-idle" in words:
            assert self.worker.wait(300) == 0
            return ""
        name = words[words.index("--topic") + 1].removeprefix(self.prefix)

        def caught_up():
            assert self.worker.poll() is None
            try:
                return f"{LIVE} events" in self.run(f"watch --name {name}")
            except (SiruosError, KafkaException):  # Its topics are still being made.
                return False

        wait_for(caught_up, "the worker to catch up")
        return ""


@pytest.fixture(scope="module")
def payments():
    """Few cards, so that the rows span weeks and late labels arrive among them."""
    table = open_source(f"payments:cards=40,merchants=40,rows={ROWS + LIVE}").table().to_pandas()
    return table.assign(time=pd.to_datetime(table["time"], unit="s", utc=True))


@pytest.fixture
def reader(payments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    payments[:ROWS].rename(columns={"label": "fraud"}).to_csv("payments.csv", index=False)
    reader = Reader(capsys)
    yield reader
    if reader.worker:
        reader.worker.kill()
        reader.worker.wait()


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/metrics.md"])
def test_the_offline_examples_run(reader, page, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    for _, block in FENCED.findall((ROOT / page).read_text()):
        if block.startswith("# challengers.py"):
            Path("challengers.py").write_text(block)
    assert all("macro F1" in text for text in reader.follow(page).values())


def test_trying_a_file(reader):
    for text in reader.follow("docs/try-a-file.md").values():
        assert "event time: time" in text
    scores = pd.read_csv("scores.csv")
    assert list(scores) == ["learner", "label", "prediction", "score"]
    assert len(scores) == ROWS


def test_comparing_learners(reader):
    *_, tuned = reader.follow("docs/compare.md").values()
    assert "--learner" in tuned.splitlines()[-1]
    page = (ROOT / "docs/compare.md").read_text()
    assert all(path.name in page for path in Path("comparison").iterdir())
    assert {"rose", "small"} <= set(pd.read_csv("comparison/summary.csv")["learner"])


def test_going_live_and_running_it(reader, payments, broker, cluster, topic):
    reader.broker, reader.prefix = broker, f"{topic}-"
    table = payments.rename(columns={"time": "at", "label": "fraud"}).astype({"fraud": bool})
    table["tx.ref"] = [f"A-{row}" for row in table.index]
    reported = (table["at"] + pd.Timedelta(days=3)).where(table["fraud"])
    table.assign(reported_at=reported)[:ROWS].to_parquet("history.parquet")

    events, chargebacks = f"{topic}-payments", f"{topic}-chargebacks"
    admin, producer = cluster.connect(), cluster.producer()
    for made in admin.create_topics([NewTopic(events, 2), NewTopic(chargebacks, 1)]).values():
        made.result()
    for event in json.loads(table[ROWS:].to_json(orient="records", date_format="iso")):
        reference, fraud = event.pop("tx.ref"), event.pop("fraud")
        producer.produce(events, json.dumps({"tx": {"ref": reference}, **event}), event["card"])
        if fraud:
            producer.produce(chargebacks, json.dumps({"payment_ref": reference}))
    assert producer.flush(60) == 0

    printed = reader.follow("docs/go-live.md")
    assert f"{ROWS:,} events, lag 0, 0 dead letters" in printed["watch --name cards --once"]

    printed = reader.follow("docs/operations.md")
    changes = printed["change list --name payments"]
    assert changes.count("applied") == 4
    assert "Champion: adaptive-siruos" in changes
    frauds = table["fraud"][ROWS:].sum()
    assert frauds
    counts = reader.run("snapshots inspect --name payments")
    assert f"events={LIVE}," in counts
    assert f"joined={frauds}," in counts
    assert Path("live.model").exists()
