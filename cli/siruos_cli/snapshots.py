"""`siruos snapshots`"""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from siruos_cli import options, output

if TYPE_CHECKING:
    from siruos_worker.state.application import Application

app = typer.Typer(help="List, inspect and export a worker's models, resize it or reset it.")

Name = Annotated[
    str, Option("--name", metavar="NAME", help="The worker's --name, or else its topic.")
]
Partition = Annotated[int, Option(min=0, metavar="N", help="The model, by its partition.")]


def open_application(
    name: str, bootstrap_servers: str | None, kafka_config: Path | None
) -> "Application":
    from siruos_schemas.clients import Cluster
    from siruos_worker.observe import logs
    from siruos_worker.state.application import Application

    logs.configure("warning")
    return Application(Cluster.load(bootstrap_servers, kafka_config), name)


def utc(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _pairs(settings: dict[str, Any]) -> str:
    return ", ".join(f"{key}={value}" for key, value in settings.items())


@app.command("list")
def list_snapshots(
    name: Name,
    bootstrap_servers: options.BootstrapServers = None,
    kafka_config: options.KafkaConfig = None,
    as_json: options.Json = False,
) -> None:
    """List each partition's snapshots, newest first."""
    rows: list[dict[str, Any]] = [
        {
            "partition": checkpoint.partition,
            "committed_offset": checkpoint.offset,
            "offset": pointer.offset,
            "bytes": pointer.size,
            "timestamp": pointer.timestamp,
        }
        for checkpoint in open_application(name, bootstrap_servers, kafka_config).checkpoints()
        for pointer in checkpoint.snapshots
    ]
    if as_json:
        output.print_json(rows)
    elif rows:
        columns = ["Partition", "Committed offset", "Snapshot's offset", "Bytes", "Taken"]
        cells = [[*(f"{n:,}" for n in counts), utc(at)] for *counts, at in map(dict.values, rows)]
        output.show(output.table(columns, cells))
    else:
        output.say(f"{name} has no snapshots.")


@app.command()
def inspect(
    name: Name,
    partition: Partition = 0,
    bootstrap_servers: options.BootstrapServers = None,
    kafka_config: options.KafkaConfig = None,
    as_json: options.Json = False,
) -> None:
    """Show a snapshot's learners and counts, and how it reads each field."""
    found = open_application(name, bootstrap_servers, kafka_config).describe(partition)
    if as_json:
        output.print_json(found)
        return
    output.say(f"Partition {partition} at offset {found['offset']:,}, {utc(found['timestamp'])}")
    output.say(f"Topics: {', '.join(found['topics'])}")
    output.say(f"Options: {_pairs(found['options'])}")
    output.say(f"Counts: {_pairs(found['counts'])}")
    for learner, stored in found["learners"].items():
        output.say(f"Learner {learner}: {stored['kind']} with {_pairs(stored['settings'])}")
    output.show(output.table(["Field", "Read as"], found["fields"].items(), text_columns=2))


@app.command()
def export(
    name: Name,
    path: Annotated[Path, Option("--output", metavar="FILE", help="Where to write the model.")],
    partition: Partition = 0,
    learner: Annotated[
        str | None, Option(metavar="NAME", help="Only this learner. Default: all of them.")
    ] = None,
    bootstrap_servers: options.BootstrapServers = None,
    kafka_config: options.KafkaConfig = None,
) -> None:
    """Save a partition's newest model, for siruos.load or `worker --start-from`."""
    from siruos.storage.saved import write_model

    model = open_application(name, bootstrap_servers, kafka_config).model(partition, learner)
    write_model(path, model)
    output.say(f"Saved {', '.join(model['learners'])} of partition {partition} to {path}.")


@app.command()
def resize(
    name: Name,
    models: Annotated[int, Option(min=1, max=1024, metavar="N", help="The new number.")],
    bootstrap_servers: options.BootstrapServers = None,
    kafka_config: options.KafkaConfig = None,
) -> None:
    """Give an application more or fewer models. Stop its workers first.

    What is learned, and the events that wait for labels, are kept. With a multiple of the present
    number, each card or other key also keeps its history. With fewer, the others are retired: they
    get no more events, but still join their labels and pass on the rare rows.
    """
    open_application(name, bootstrap_servers, kafka_config).resize(models)
    output.say(f"{name} has {models} models. Start its workers with --models {models}.")


@app.command()
def reset(
    name: Name,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    bootstrap_servers: options.BootstrapServers = None,
    kafka_config: options.KafkaConfig = None,
) -> None:
    """Delete an application's models and offsets. Stop its workers first.

    The next worker starts from the earliest event, and predicts every event again. What is
    published already stays in its topics.
    """
    from siruos.errors import SiruosError

    application = open_application(name, bootstrap_servers, kafka_config)
    if not yes:
        warning = f"This deletes the models of {name}, and its events will be predicted again."
        if not sys.stdin.isatty():
            raise SiruosError(f"{warning} Add --yes to go ahead.")
        typer.confirm(f"{warning} Go ahead?", abort=True)
    application.reset()
    output.say(f"Reset {name}. Its next worker starts afresh from the earliest event.")
