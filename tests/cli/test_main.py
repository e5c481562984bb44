import json
import socket
import subprocess
import sys

import pytest
from typer.core import TyperGroup

from siruos_cli import main, output
from siruos_schemas.clients import Cluster


def commands(group, path=()):
    for name, command in group.commands.items():
        yield (*path, name), command
        if isinstance(command, TyperGroup):
            yield from commands(command, (*path, name))


def test_every_command_and_option_says_what_it_is_for():
    for path, command in commands(main.build()):
        assert command.help, path
        assert [option.name for option in command.params if not option.help] == [], path


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "siruos_cli", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported and "demo" in result.stdout
    assert not imported & {"numpy", "numba", "river", "pyarrow", "confluent_kafka", "rich"}


def test_options_come_from_variables_unless_they_are_given(siruos):
    variables = {"SIRUOS_LIMIT": "30", "SIRUOS_LEARNER": "naive-bayes", "SIRUOS_JSON": "true"}
    assert json.loads(siruos("evaluate", "sea", env=variables).stdout)["rows"] == 30
    assert json.loads(siruos("evaluate", "sea", "--limit", 40, env=variables).stdout)["rows"] == 40


def test_no_variable_can_confirm_a_deletion():
    options = [option for _, command in commands(main.build()) for option in command.params]
    assert {option.envvar for option in options if "--yes" in option.opts} == {None}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "--limt", "5"], "--limit"),
        (["demo", "--limit", "0"], "--limit"),
        (["dmeo"], "demo"),
        (["demo", "no-such.csv"], "no-such.csv"),
        (["demo", "--learner", "sirous"], "siruos"),
        (["watch", "--name", "a", "--kafka-config", "no-such.properties"], "no-such.properties"),
        (["watch", "--name", "\x1b[2J"], "cannot name"),
    ],
)
def test_a_mistake_gets_a_short_error(siruos, arguments, message):
    result = siruos(*arguments)
    assert result.returncode in (1, 2) and result.stdout == ""
    assert message in result.stderr.partition("Error:")[2]
    assert len(result.stderr.splitlines()) <= 6 and "\x1b" not in result.stderr


def test_every_kafka_command_gives_up_on_an_unreachable_broker():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", "siruos_cli", *arguments.split(), "-b", address],
                stderr=subprocess.PIPE,
                text=True,
            )
            for arguments in (
                "worker --topic a",
                "replay sea --topic a",
                "watch --name a",
                "snapshots list --name a",
            )
        ]
        errors = [process.communicate(timeout=300)[1] for process in processes]
    assert [process.returncode for process in processes] == [1] * 4
    for error in errors:
        assert f"Error: Cannot connect to Kafka at {address}" in error
        assert len(error.splitlines()) <= 4


def test_a_bug_shows_its_traceback_without_secrets(monkeypatch, capsys):
    def broken(_):
        raise RuntimeError("near " + "-".join(["pw", "64k"]))

    Cluster({"sasl.password": "pw-64k"})
    monkeypatch.setattr(main, "build", broken)
    with pytest.raises(SystemExit):
        main.main()
    error = capsys.readouterr().err
    assert error.startswith("Traceback") and "RuntimeError: near [hidden]" in error


def test_a_table_off_a_terminal_is_neither_cut_nor_interpreted(capsys):
    cell = "[bold]" + "x" * 200 + "\x1b[2J"
    output.show(output.table(["[/]"], [[cell]]))
    assert output.safe(cell) in capsys.readouterr().out


def test_json_is_strict_and_safe_on_a_terminal(capsys):
    output.print_json({"score": float("nan"), "label": "\x9b2J"})
    assert capsys.readouterr().out == '{"score": null, "label": "\\u009b2J"}\n'
