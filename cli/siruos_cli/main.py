"""The `siruos` command: finds subcommands, and turns users' mistakes into short errors."""

import gc
import importlib
import io
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from siruos_cli import output

COMMANDS = (
    "demo",
    "worker",
    "watch",
    "change",
    "serve",
    "snapshots",
    "replay",
    "evaluate",
    "compare",
    "tune",
    "automl",
)
"""Modules of this package, each with a function `command` or a group `app`."""

_NOT_FROM_VARIABLES = {"--yes", "--version"}
_HELP = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and exit.")] = False,
) -> None:
    """Find rare events in a Kafka stream with models that keep learning.

    Start with `siruos demo`. Each option can also come from a variable, such as SIRUOS_TOPIC
    for --topic.
    """
    if version:
        from importlib import metadata

        output.say(f"siruos {metadata.version('siruos')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        output.say(context.get_help())


def _complete(command: Any) -> None:
    """Keep summaries whole, and let SIRUOS_LABEL_FIELD stand for --label-field, and so on."""
    command.short_help = command.help.partition("\n")[0]
    for option in command.params:
        if isinstance(option, TyperOption):
            flag = max(option.opts, key=len)
            if flag not in _NOT_FROM_VARIABLES:
                option.envvar = "SIRUOS_" + flag.lstrip("-").replace("-", "_").upper()
                option.show_envvar = False
    if isinstance(command, TyperGroup):
        for subcommand in command.commands.values():
            _complete(subcommand)


def build(names: tuple[str, ...] = COMMANDS) -> TyperGroup:
    """The command line, with these subcommands."""
    # Plain help is twice as quick to show as Rich's, and reads no markup in users' arguments.
    app = typer.Typer(rich_markup_mode=None, add_completion=False, context_settings=_HELP)
    app.callback(invoke_without_command=True)(_root)
    for name in names:
        module = importlib.import_module(f"siruos_cli.{name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, no_args_is_help=True)
        else:
            app.command(name)(module.command)
    group = typer.main.get_group(app)
    _complete(group)
    return group


def _explain(error: Exception) -> str | None:
    """The message for an error that the user can mend, or None for a bug."""
    from confluent_kafka import KafkaError, KafkaException

    from siruos.errors import SiruosError

    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.strerror}: {error.filename}"
    if isinstance(error, SiruosError | OSError):
        return str(error)
    if isinstance(error, KafkaException) and error.args and isinstance(error.args[0], KafkaError):
        return f"Kafka answered {error.args[0].name().lstrip('_')}: {error.args[0].str()}"
    return None


def main() -> None:
    gc.set_threshold(50_000)  # By default, collections take a tenth of the time to start.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    asked = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build(asked or COMMANDS).main(prog_name="siruos")
    except Exception as error:
        import traceback

        from siruos_schemas.secrets import redact

        message = _explain(error)
        output.note(redact(f"Error: {message}" if message else traceback.format_exc().rstrip()))
        sys.exit(1)
