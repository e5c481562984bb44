"""The one reader of users' files."""

from pathlib import Path

import pyarrow as pa

from siruos_producers.files.arff import read_arff
from siruos_producers.files.lines import TextFile
from siruos_producers.source import Source


def open_file(path: Path, target: str | None) -> Source:
    return read_arff(TextFile(lambda: pa.input_stream(path)), target).source()
