"""The pages of the manual, and the examples in them."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

from typer.core import TyperGroup

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
_START = re.compile(r"^\s*(?:\$ )?(?:\w+=\S+ )*(?:\.venv/bin/)?siruos ([a-z-].*)", re.MULTILINE)


def command_lines(language, block):
    """What follows `siruos` in each command of a fenced block."""
    shell = language in ("sh", "bash", "console")
    return _START.findall(block.replace("\\\n", " ")) if shell else []


def split(line):
    """A command's words, up to any pipe or redirection."""
    return list(takewhile(lambda word: not re.match(r"[|;&>]|2>", word), shlex.split(line, True)))


def find(command, line):
    """The innermost command of a line, and its arguments."""
    words = split(line)
    while isinstance(command, TyperGroup) and words and not words[0].startswith("-"):
        assert words[0] in command.commands, f"siruos {line}"
        command = command.commands[words.pop(0)]
    return command, words


def flags(command):
    return {flag for param in command.params for flag in param.opts + param.secondary_opts}
