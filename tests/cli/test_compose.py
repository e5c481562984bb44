"""What can be checked of docker-compose.yml without a Docker engine."""

from pathlib import Path

import pytest
import yaml

from siruos_cli import main

COMPOSE = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())


@pytest.mark.parametrize("name", ["worker", "replay", "watch"])
def test_a_service_runs_a_valid_command_against_the_advertised_broker(name, monkeypatch):
    service = COMPOSE["services"][name]
    for variable, value in service["environment"].items():
        monkeypatch.setenv(variable, value)
    command, *arguments = service["command"]
    parsed = main.build().commands[command].make_context(command, arguments).params
    listeners = COMPOSE["services"]["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"CONTAINERS://{parsed['bootstrap_servers']}" in listeners.split(",")
