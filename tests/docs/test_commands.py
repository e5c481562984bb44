"""Every `siruos` command that the README and the docs show must parse."""

import re

import pytest

from siruos_cli import main
from tests.docs.pages import FENCED, PAGES, command_lines, find, flags


@pytest.fixture(scope="module")
def root():
    return main.build()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_parse(root, page, monkeypatch):
    text = page.read_text()
    for language, block in FENCED.findall(text):
        for variable, value in re.findall(r"\b(SIRUOS_\w+)=(\S+)", block):
            monkeypatch.setenv(variable, value)
        for line in command_lines(language, block):
            command, words = find(root, line)
            if "--help" not in words:
                command.make_context(line, words)
        monkeypatch.undo()
    # In a sentence, a command may lack arguments or have placeholders. Its options must exist.
    for line in re.findall(r"`siruos ([a-z][^`]*)`", FENCED.sub("", text)):
        command, words = find(root, line)
        used = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert used <= flags(command) | {"--help"}, f"siruos {line}"
