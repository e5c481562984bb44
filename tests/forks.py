"""The `siruos` command in a process that is forked from one that has imported what it needs.

Imports take seconds, and the tests start hundreds of processes. Those that check how the command
starts and ends use a new interpreter instead.
"""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from subprocess import CompletedProcess

from siruos_cli.main import main

context = multiprocessing.get_context("forkserver")
context.set_forkserver_preload(["tests.worker.launcher", "tests.preload"])


def command(arguments: list[str], env: Mapping[str, str], stdout: Path, stderr: Path) -> None:
    """The body of a process, which has no other variables than `env`."""
    os.environ.clear()
    os.environ.update(env)
    for stream, path in enumerate((stdout, stderr), 1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), stream)
    sys.argv = ["siruos", *arguments]
    main()


def run(
    *arguments: object, env: Mapping[str, str] | None = None, timeout: float = 300
) -> CompletedProcess[str]:
    words = list(map(str, arguments))
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "stdout"), Path(folder, "stderr")
        process = context.Process(target=command, args=(words, os.environ | (env or {}), *streams))
        process.start()
        try:
            process.join(timeout)
            assert process.exitcode is not None, f"{words} took over {timeout} s"
        finally:
            process.kill()
        return CompletedProcess(words, process.exitcode, *(path.read_text() for path in streams))
