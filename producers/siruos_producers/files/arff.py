"""Weka's and MOA's ARFF, dense or sparse."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from siruos.errors import SiruosError
from siruos_producers.files.lines import TextFile, numbered, split_columns
from siruos_producers.files.table import Table, choose_target

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^,\s{{}}%]+")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC = {"numeric", "real", "integer"}


class _Attribute(NamedTuple):
    name: str
    type: pa.DataType
    values: Sequence[str] = ()
    """What a nominal attribute may hold."""


def read_arff(file: TextFile, target: str | None) -> Table:
    """The header gives the types, so the rows are read only once."""
    attributes, header_lines = _header(file)
    names = [attribute.name for attribute in attributes]

    def read() -> Iterator[Sequence[pa.Array]]:
        for first, chunk in file.chunks(skip=header_lines):
            yield _plain_rows(chunk, attributes) or _any_rows(first, chunk, attributes)

    return Table(names, read, choose_target(names, target))


def _header(file: TextFile) -> tuple[list[_Attribute], int]:
    attributes: list[_Attribute] = []
    for number, line in file.lines():
        if line.lower().startswith("@data"):
            return attributes, number
        if line.lower().startswith(("%", "@relation")):
            continue
        match = _ATTRIBUTE.fullmatch(line)
        kind = _tokens(match[2]) if match else []
        if not match or not kind:
            raise SiruosError(f"line {number} should be @attribute or @data, not {line[:60]!r}.")
        name = _unquote(match[1])
        if kind[0] == "{":
            values = [_unquote(token) for token in kind[1:] if token != "}"]
            attributes.append(_Attribute(name, pa.string(), values))
        elif kind[0].lower() in _NUMERIC:
            attributes.append(_Attribute(name, pa.float64()))
        elif kind[0].lower() in ("string", "date"):
            attributes.append(_Attribute(name, pa.string()))
        else:
            raise SiruosError(f"line {number}: attributes of type {kind[0]!r} are not supported.")
    raise SiruosError("it has no @data line.")


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token[0] != "%"]


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _plain_rows(chunk: str, attributes: Sequence[_Attribute]) -> list[pa.Array] | None:
    """Arrow's CSV parser reads dense rows without quotes, many times as fast as `_any_rows`."""
    if any(mark in chunk for mark in "'\"{%"):
        return None
    with suppress(pa.ArrowInvalid):
        types = [attribute.type for attribute in attributes]
        columns = split_columns(chunk.replace(",\n", "\n"), types, missing=["?"])
        if all(map(_declared, columns, attributes)):
            return columns
    return None


def _declared(column: pa.Array, attribute: _Attribute) -> bool:
    return not attribute.values or set(pc.unique(column).to_pylist()) <= {*attribute.values, None}


def _any_rows(first: int, chunk: str, attributes: Sequence[_Attribute]) -> list[pa.Array]:
    # Sparse rows leave out zeros, and a nominal attribute's first value.
    zeros = [each.values[0] if each.values else "0" for each in attributes]
    allowed = [set(each.values) for each in attributes]
    columns: list[list[str | float | None]] = [[] for _ in attributes]
    numeric = [pa.types.is_floating(each.type) for each in attributes]
    for number, line in numbered(first, chunk):
        if not (tokens := _tokens(line)):
            continue
        for index, cell in enumerate(_cells(number, tokens, zeros)):
            try:
                if cell is not None and allowed[index] and cell not in allowed[index]:
                    raise ValueError(cell)
                columns[index].append(float(cell) if cell is not None and numeric[index] else cell)
            except ValueError:
                raise SiruosError(
                    f"line {number:,}: {cell!r} does not fit the declaration of "
                    f"{attributes[index].name!r}. Write ? for a missing value."
                ) from None
    return [pa.array(cells, each.type) for cells, each in zip(columns, attributes, strict=True)]


def _cells(number: int, tokens: list[str], zeros: Sequence[str]) -> list[str | None]:
    if "{" in tokens[1:]:
        raise SiruosError(f"line {number:,} has a row weight, which is not supported.")
    cells = [None if token == "?" else _unquote(token) for token in tokens]
    if tokens[0] != "{":
        if len(cells) != len(zeros):
            raise SiruosError(f"line {number:,} should have {len(zeros)} values, not {len(cells)}.")
        return cells
    row: list[str | None] = list(zeros)
    try:
        for index, cell in zip(tokens[1:-1:2], cells[2:-1:2], strict=True):
            row[range(len(row)).index(int(index))] = cell
    except ValueError:
        raise SiruosError(
            f"line {number:,} should hold pairs of an index below {len(row)} and a value."
        ) from None
    return row
