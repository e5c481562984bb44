"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from siruos.registry import DEFAULT_LEARNER, LEARNERS, WRAPPERS

WINDOW = 1000

Source = Annotated[
    str,
    Argument(
        metavar="SOURCE",
        help="A file, a dataset (covertype, kdd99, intel-lab, bank-marketing, shuttle) or a "
        "generator (agrawal, sea, asset-negotiation, random-tree). Settings follow a colon, as in "
        "agrawal:minority=0.01.",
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
    int, Option("--window", min=1, metavar="ROWS", help="Labelled rows in a metrics window.")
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
Target = Annotated[
    str | None,
    Option("--target", metavar="COLUMN", help="A file's label column. Default: the last."),
]
Limit = Annotated[
    int | None, Option("--limit", min=1, metavar="ROWS", help="Stop after this many rows.")
]
LabelDelay = Annotated[
    int,
    Option("--label-delay", min=0, metavar="ROWS", help="Give each label this many rows late."),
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
