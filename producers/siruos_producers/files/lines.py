"""A text file's lines, a chunk at a time."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from siruos.errors import SiruosError
from siruos_producers.files.table import MAX_LINE


@dataclass(frozen=True)
class TextFile:
    """Text that can be read any number of times."""

    open: Callable[[], BinaryIO]
    encoding: str = "utf-8-sig"

    def chunks(self, skip: int = 0) -> Iterator[tuple[int, str]]:
        """Runs of whole lines that end in a line feed, each with the number of its first line."""
        with io.TextIOWrapper(self.open(), self.encoding) as text:
            for _ in range(skip):
                text.readline(MAX_LINE)
            number = skip + 1
            while chunk := text.read(MAX_LINE // 4):
                rest = text.readline(MAX_LINE)
                if len(rest) == MAX_LINE:
                    line = number + chunk.count("\n")
                    raise SiruosError(f"line {line:,} is longer than {MAX_LINE:,} characters.")
                chunk += rest
                yield number, chunk if chunk.endswith("\n") else chunk + "\n"
                number += chunk.count("\n")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line that is not blank, with its number."""
        for first, chunk in self.chunks():
            yield from numbered(first, chunk)


def numbered(first: int, chunk: str) -> Iterator[tuple[int, str]]:
    """A chunk's lines that are not blank, stripped, with their numbers."""
    for number, line in enumerate(chunk.split("\n"), first):
        if line := line.strip():
            yield number, line
