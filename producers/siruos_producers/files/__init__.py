"""The one reader of users' files."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal
from zipfile import BadZipFile

import pyarrow as pa

from siruos.errors import SiruosError
from siruos_producers.files.arff import read_arff
from siruos_producers.files.delimited import read_delimited
from siruos_producers.files.header import DELIMITERS
from siruos_producers.files.json_lines import read_json_lines
from siruos_producers.files.lines import TextFile
from siruos_producers.files.numbers import Decimal
from siruos_producers.files.parquet import read_parquet
from siruos_producers.source import Source

Format = Literal["csv", "arff", "jsonl", "parquet"]

_FORMATS: dict[str, Format] = {
    ".arff": "arff",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_UNSUPPORTED = {".xlsx", ".xls", ".ods", ".zip", ".xz", ".npz", ".feather", ".avro", ".orc"}


def file_reader(
    path: Path, target: str | None, limit: int | None, ignore: Sequence[str]
) -> Callable[..., Source]:
    """A function from the user's settings to the file's rows."""
    compression = _COMPRESSIONS.get(path.suffix.lower())
    suffix = (path.with_suffix("") if compression else path).suffix.lower()

    def build(
        target: str | None = target,
        format: Format | None = None,
        encoding: str = "utf-8-sig",
        delimiter: Literal["comma", "semicolon", "tab", "pipe"] | None = None,
        header: bool | None = None,
        decimal: Decimal | None = None,
    ) -> Source:
        text = TextFile(lambda: pa.input_stream(path, compression), encoding)
        with explained(path):
            if not path.is_file():
                raise SiruosError("it is not a regular file, and it has to be read twice.")
            if format is None and suffix in _UNSUPPORTED:
                raise SiruosError("unpack it, or save it as CSV, ARFF, JSON Lines or Parquet.")
            match format or _FORMATS.get(suffix):
                case "arff":
                    table = read_arff(text, target)
                case "jsonl":
                    table = read_json_lines(text, target, limit, ignore)
                case "parquet":
                    table = read_parquet(path, target, limit)
                case _:
                    mark = delimiter and DELIMITERS[delimiter]
                    table = read_delimited(text, target, limit, mark, header, decimal)
        return named_errors(path, table.source())

    return build


def named_errors(path: Path, source: Source) -> Source:
    """The same rows, with the file's name in whatever goes wrong while they are read."""

    def read() -> Iterator[pa.RecordBatch]:
        with explained(path):
            rows = 0
            for batch in source.read():
                rows += len(batch)
                yield batch
            if not rows:
                raise SiruosError("it has no rows.")

    return replace(source, read=read)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn a failure to read the file into an error for the user."""
    try:
        yield
    except UnicodeError as error:
        raise SiruosError(
            f"Cannot read {path}: {error}. Save it as UTF-8, or name its encoding, "
            f"as in {path.name}:encoding=cp1252 or {path.name}:encoding=utf-16."
        ) from error
    except (SiruosError, pa.ArrowException, csv.Error, BadZipFile, OSError) as error:
        raise SiruosError(f"Cannot read {path}: {error}") from error
