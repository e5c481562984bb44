"""Fetches MOA, and runs its learners on ARFF files."""

import csv
import io
import subprocess
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

_FOLDER = Path.home() / ".cache" / "siruos" / "moa"
_WHEEL, _AGENT = "capymoa==0.15.1", "com.github.fracpete:sizeofag:1.1.0"
_TREES = "-l trees.HoeffdingTree -s 100"
LEARNERS = {
    "levbag": "meta.LeveragingBag -s 100",
    "uob": f"meta.imbalanced.OnlineUnderOverBagging {_TREES}",
    "arf": "meta.AdaptiveRandomForest",
    "adac2": f"meta.imbalanced.OnlineAdaC2 {_TREES}",
}


@cache
def jars() -> tuple[Path, Path]:
    """MOA, from the CapyMOA wheel, and the agent with which it weighs its models."""
    moa, agent = _FOLDER / "capymoa/jar/moa.jar", _FOLDER / "sizeofag.jar"
    if not agent.exists():
        with tempfile.TemporaryDirectory() as scratch:
            download = ["download", "--quiet", "--no-deps", "--dest", scratch, _WHEEL]
            subprocess.run([sys.executable, "-m", "pip", *download], check=True)
            with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
                wheel.extract(moa.relative_to(_FOLDER).as_posix(), _FOLDER)
        copy = ["dependency:copy", f"-Dartifact={_AGENT}", f"-DoutputDirectory={_FOLDER}"]
        subprocess.run(["mvn", "-B", "-q", *copy, "-Dmdep.stripVersion"], check=True)
    return moa, agent


def _run(learner: str, arff: Path, *java_options: str) -> dict[str, str]:
    """MOA's figures at the end of a stream."""
    task = f"EvaluatePrequential -l ({LEARNERS[learner]}) -s (ArffFileStream -f {arff}) -f 1000000"
    command = ["java", "-XX:+UseSerialGC", *java_options, "-cp", jars()[0], "moa.DoTask", task]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    *_, last = csv.DictReader(io.StringIO(done.stdout.strip()))
    return last


@cache
def microseconds(learner: str, arff: Path) -> float:
    last = _run(learner, arff)
    return 1e6 * float(last["evaluation time (cpu seconds)"]) / float(last["classified instances"])


def megabytes(learner: str, arff: Path) -> float:
    """The agent may slow MOA down, so this is a run of its own."""
    options = f"-javaagent:{jars()[1]}", "--add-opens=java.base/java.util=ALL-UNNAMED"
    return float(_run(learner, arff, *options)["model serialized size (bytes)"]) / 2**20
