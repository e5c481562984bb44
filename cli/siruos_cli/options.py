"""Options that several commands share."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

from siruos.registry import DEFAULT_LEARNER, LEARNERS, WRAPPERS

WINDOW = 1000
ENTITY_MB = 512
LABEL_WAIT: Any = "8d"
MAX_WAITING = 10_000_000
NO_DELAY: Any = "0"

_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds(text: str) -> float:
    """Parse a duration above 0."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|[smhdw]?)", text.strip().lower())
    if match is None or not float(match[1]):
        raise BadParameter(f"{text!r} is not a duration above 0, such as 30, 90s, 15m, 2h or 7d.")
    return float(match[1]) * _UNITS[match[2]]


def _delay(text: str) -> int | timedelta:
    text = str(text).strip()
    if text.isdecimal() or re.fullmatch(r"0+[a-z]{1,2}", text):
        return int(text) if text.isdecimal() else 0
    if not text[-1:].isalpha():
        raise BadParameter(f"{text!r} is neither a number of rows nor a time, such as 90s or 7d.")
    return timedelta(seconds=min(seconds(text), 1e10))


Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A file, a dataset (covertype, kdd99, intel-lab, bank-marketing, shuttle) or a "
        "generator (payments, agrawal, sea, asset-negotiation, random-tree). Settings follow a "
        "colon, as in agrawal:minority=0.01.",
    ),
]
BootstrapServers = Annotated[
    str | None,
    Option(
        "--bootstrap-servers",
        "-b",
        metavar="HOST:PORT",
        help="Kafka brokers, separated by commas. Default: those in --kafka-config, or else "
        "127.0.0.1:9092.",
    ),
]
KafkaConfig = Annotated[
    Path | None,
    Option(
        "--kafka-config",
        metavar="FILE",
        help="A properties file of librdkafka settings, such as those for SASL and TLS.",
    ),
]
Learners = Annotated[
    list[str] | None,
    Option(
        "--learner",
        metavar="NAME",
        help=f"One of {', '.join(LEARNERS)}; or {' or '.join(WRAPPERS)} for a model of your own. "
        "Settings follow a colon, as in siruos:groups=10,lam=4. Repeat it to run several side by "
        f"side. Default: {DEFAULT_LEARNER}, unless the text above says otherwise.",
    ),
]
Seed = Annotated[
    int, Option("--seed", min=0, max=2**32 - 1, metavar="N", help="Seeds every random choice.")
]
Window = Annotated[
    int, Option("--window", min=1, metavar="ROWS", help="Events in a metrics window.")
]
Categorical = Annotated[
    list[str] | None,
    Option(
        "--categorical", metavar="FIELD", help="Read this field's numbers as codes. Repeatable."
    ),
]
Numeric = Annotated[
    list[str] | None,
    Option(
        "--numeric",
        metavar="FIELD",
        help="Use this field's numbers even if they look like ids or timestamps. Repeatable.",
    ),
]
Ignore = Annotated[
    list[str] | None,
    Option("--ignore", metavar="FIELD", help="Keep this field from the learners. Repeatable."),
]
TimeField = Annotated[
    str | None,
    Option(
        "--time-field",
        metavar="FIELD",
        help="Says when an event happened. Default: a source's one column of times in order; in "
        "the worker, the field that --start-from's model used, or else the record's timestamp.",
    ),
]
Entity = Annotated[
    list[str] | None,
    Option(
        "--entity",
        metavar="FIELD",
        help="Remember this field's values, or those of a pair a+b. Repeatable. Default: the ids "
        "and codes that recur.",
    ),
]
NoEntities = Annotated[bool, Option("--no-entities", help="Judge each event alone.")]
EntityMemory = Annotated[
    float, Option("--entity-mb", min=1, metavar="MB", help="The most that entities may take.")
]
LabelWait = Annotated[
    float,
    Option(
        "--label-wait",
        parser=seconds,
        metavar="TIME",
        help="How long an event waits for its label, in event time.",
    ),
]
MaxWaiting = Annotated[
    int,
    Option("--max-waiting", min=1, metavar="EVENTS", help="The most events that a model holds."),
]
DefaultLabel = Annotated[
    str | None,
    Option(
        "--default-label",
        metavar="LABEL",
        help="The class of every event that gets no label, as when only fraud is reported.",
    ),
]
Target = Annotated[
    str | None,
    Option(
        "--target",
        metavar="COLUMN",
        help="A file's label column. Default: the one called label, or else the last.",
    ),
]
Limit = Annotated[
    int | None, Option("--limit", min=1, metavar="ROWS", help="Stop after this many rows.")
]
LabelDelay = Annotated[
    Any,
    Option(
        "--label-delay",
        parser=_delay,
        metavar="TIME|ROWS",
        help="Give each label this late: in event time, such as 7d, or in rows.",
    ),
]
LabelTimeField = Annotated[
    str | None,
    Option(
        "--label-time-field",
        metavar="FIELD",
        help="The column that says when each label became known. It is no feature.",
    ),
]
Jobs = Annotated[
    int | None,
    Option("--jobs", min=1, metavar="N", help="Tasks at a time. Default: one for each core."),
]
RayAddress = Annotated[
    str | None, Option("--ray-address", metavar="HOST:PORT", help="Run on this Ray cluster.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, for programs to read.")]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"],
    Option("--log-level", case_sensitive=False, help="The least severe messages to log."),
]
