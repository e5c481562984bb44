"""JSON Lines: one object to a line. Nested objects become columns with dotted names."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from siruos.errors import SiruosError
from siruos_producers.files.lines import TextFile, numbered
from siruos_producers.files.table import Table, check_width, choose_target
from siruos_producers.files.typed import Cells, FirstPass

MAX_DEPTH = 32
_LIST = "[]"

# Numbers stay text, so that 12.5 and "12.5" are surveyed alike.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode


def read_json_lines(file: TextFile, target: str | None, limit: int | None) -> Table:
    """The default label is the field called label, or else the first object's last field."""

    def read() -> Iterator[Cells]:
        for first, chunk in file.chunks():
            records = [_record(number, line) for number, line in numbered(first, chunk)]
            cells: dict[str, pa.Array] = {"": pa.nulls(len(records))}
            _add_objects(cells, "", records, depth=1)
            yield cells

    scan = FirstPass(read, limit)
    names = [name for name in scan.types if name]
    if target is None and "label" in names:
        target = "label"
    elif target is None:
        first: dict[str, pa.Array] = {}
        _add_objects(first, "", [_record(*next(file.lines()))], depth=1)
        target = next(reversed(first), None)
    table = scan.table(names, choose_target(names, target))
    # Lists keep their mark only where the same field also holds single values.
    plain = [name.removesuffix(_LIST) for name in names]
    shown = [new if new not in scan.types else old for old, new in zip(names, plain, strict=True)]
    return replace(table, names=shown)


def _record(number: int, line: str) -> dict[str, Any]:
    try:
        record = _decode(line)
    except json.JSONDecodeError as error:
        cause = f"is not valid JSON ({error.msg}, at character {error.colno})"
    except RecursionError:
        cause = f"is nested more than {MAX_DEPTH} deep"
    else:
        if isinstance(record, dict):
            return record
        cause = "is not an object"
    raise SiruosError(f"line {number:,} {cause}. Each line must hold one whole JSON object.")


def _add_objects(
    cells: dict[str, pa.Array], prefix: str, objects: Sequence[dict[str, Any]], depth: int
) -> None:
    if depth > MAX_DEPTH:
        raise SiruosError(f"the field {prefix[:60]!r} is nested more than {MAX_DEPTH} deep.")
    keys = dict.fromkeys(chain.from_iterable(objects))
    check_width(len(cells) + len(keys))
    for key in keys:
        name, values = prefix + key, [each.get(key) for each in objects]
        kinds = set(map(type, values))
        if dict in kinds:
            nested = [value if type(value) is dict else {} for value in values]
            _add_objects(cells, f"{name}.", nested, depth + 1)
        if list in kinds:
            lists = [list(map(_text, value)) if type(value) is list else None for value in values]
            cells[name + _LIST] = pa.array(lists, pa.list_(pa.string()))
        if kinds & {str, bool} or not kinds & {dict, list}:
            texts = list(map(_text, values)) if kinds & {bool, dict, list} else values
            column = pa.array(texts, pa.string())
            # The keys "a.b" and "b" inside "a" are one field.
            cells[name] = pc.coalesce(cells[name], column) if name in cells else column


def _text(value: object) -> str | None:
    if isinstance(value, bool):
        return "true" if value else "false"
    return value if isinstance(value, str) else None
