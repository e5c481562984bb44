"""Nested events, Arrow batches and data frames as flat, named columns."""

import struct
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, repeat, starmap
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.errors import Cause, RefusalError
from siruos.options import MAX_DEPTH, MAX_FIELDS, MAX_NAME_LENGTH

WRAPPER = "features"
"""The fields of a top-level object with this name go by their own names."""

FEW = 12
"""Fewer values than this are quicker to read one by one."""

CONTAINERS = (dict, list, tuple, set, np.ndarray)
_NUMBERS_IN_LIST = 256
_TEXTS_IN_LIST = 4
_MANY_KEYS = 64
_NOTHING: dict[str, Any] = {}


class Indexed(NamedTuple):
    """A column as its distinct values, and the place of each row's value among them."""

    distinct: list[Any]
    places: NDArray[np.integer]


class Sparse(NamedTuple):
    """A column that few rows have, as those rows and their values."""

    size: int
    rows: list[int]
    values: list[Any]


Column = list[Any] | NDArray[Any] | Indexed | Sparse
"""An array holds floats, whole numbers or `datetime64[us]`."""
Tree = dict[str, Any]
"""Columns by key, and a `Tree` for each key whose values are objects."""


def as_list(column: Column) -> list[Any]:
    if isinstance(column, Indexed):
        return list(map(column.distinct.__getitem__, column.places.tolist()))
    if isinstance(column, Sparse):
        return list(map(dict(zip(column.rows, column.values, strict=True)).get, range(column.size)))
    return column if isinstance(column, list) else column.tolist()


def cells(column: Column) -> Iterator[tuple[int, Any]]:
    """Rows and their values. Some of those that are None may be left out."""
    if isinstance(column, Sparse):
        return zip(column.rows, column.values, strict=True)
    return enumerate(as_list(column))


def cut(column: Column, start: int, stop: int | None = None) -> Column:
    """Some rows of a column."""
    if isinstance(column, Indexed):
        return Indexed(column.distinct, column.places[start:stop])
    if not isinstance(column, Sparse):
        return column[start:stop]
    stop = column.size if stop is None else stop
    kept = slice(bisect_left(column.rows, start), bisect_left(column.rows, stop))
    return Sparse(stop - start, [row - start for row in column.rows[kept]], column.values[kept])


def from_arrow(array: Any) -> Column:
    """An Arrow array, with no Python object for each row where its type allows."""
    kind = str(array.type)
    if kind.startswith(("float", "double", "halffloat")):
        return np.asarray(array.to_numpy(zero_copy_only=False), float)
    if kind.startswith(("timestamp", "date")):
        return np.asarray(array.to_numpy(zero_copy_only=False), "datetime64[us]")
    if kind.startswith("duration"):
        return np.asarray(array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if kind.startswith(("int", "uint")):
        numbers = array.to_numpy(zero_copy_only=False)
        if not array.null_count and kind != "uint64":
            return np.asarray(numbers, np.int64)
        if not (np.abs(numbers) >= 2**53).any():
            return np.asarray(numbers, float)
    elif kind.startswith("dictionary"):
        distinct = [*array.dictionary.to_pylist(), None]
        return Indexed(distinct, array.indices.cast("int32").fill_null(-1).to_numpy())
    elif kind in ("string", "large_string", "bool"):
        coded = array.dictionary_encode(null_encoding="encode")
        return Indexed(coded.dictionary.to_pylist(), coded.indices.to_numpy())
    values: list[Any] = array.to_pylist()
    return values


def as_floats(values: list[Any]) -> NDArray[np.float64] | None:
    """The values as an array if all are numbers. No other way of making one is as fast."""
    try:
        return np.frombuffer(struct.pack(f"{len(values)}d", *values))
    except (struct.error, OverflowError):
        return None


class Flattener:
    """Collects the columns of one batch. It raises RefusalError for input past a limit.

    Work goes a column or a block at a time, so that the loops are Python's own.
    """

    def __init__(
        self,
        ignored: Callable[[str], bool],
        plain: Mapping[str, str] | None = None,
        special: Collection[str] = (),
        adopt: Callable[[Any], None] | None = None,
    ) -> None:
        """`plain` names, by path, the fields that may be given as floats.

        `special` paths, such as the label's, are left out. `adopt` is shown each Arrow schema.
        """
        self.columns: dict[str, Column] = {}
        self._ignored = ignored
        self._plain = plain or {}
        self._special = special
        self._adopt = adopt
        self._paths = 0

    def add_events(self, events: Sequence[Mapping[Any, Any]]) -> None:
        if events:
            self._add_objects(events, "", 1)

    def add_tree(self, tree: Tree, prefix: str = "", depth: int = 1) -> None:
        """No two paths may give one name."""
        self._count(len(tree), prefix[:-1])
        for key in sorted(tree):
            if isinstance(column := tree[key], np.ndarray):
                self.columns[field_name(prefix + key)] = column
            elif prefix + key not in self._special:
                self._add(prefix + key, column, depth)

    def add_arrow(self, batch: Any) -> None:
        if self._adopt:
            self._adopt(batch.schema)
        for name, array in sorted(
            zip(batch.schema.names, batch.columns, strict=True), key=itemgetter(0)
        ):
            self._count(1, name)
            if array.null_count < len(array):
                self._add(name, from_arrow(array), 1)

    def add_frame(self, frame: Any) -> None:
        """Add a Narwhals data frame."""
        if self._adopt and frame.implementation.is_pyarrow():
            self._adopt(frame.to_native().schema)
        for series in sorted(frame.iter_columns(), key=lambda series: str(series.name)):
            name, kind = str(series.name), series.dtype
            self._count(1, name)
            nulls = series.is_null().to_numpy()
            if kind.is_float() and not nulls.any():
                self._add(name, series.to_numpy().astype(float, copy=False), 1)
            elif kind.is_signed_integer() and not nulls.any():
                self._add(name, series.to_numpy().astype(np.int64, copy=False), 1)
            elif kind.is_temporal():
                self._add(name, from_arrow(series.to_arrow()), 1)
            else:
                values = series.to_list()
                for row in np.flatnonzero(nulls).tolist():
                    values[row] = None
                self._add(name, values, 1)

    def _add_objects(self, objects: Sequence[Mapping[Any, Any]], prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise RefusalError(
                f"The field {_top(prefix)!r} is nested deeper than the limit of {MAX_DEPTH} "
                "levels.",
                Cause.FIELDS,
            )
        keys = list(objects[0])
        plain = [key for key in keys if f"{prefix}{key}" in self._plain]
        fetched = _fetch_if_alike(objects, keys, plain)
        if fetched is None:
            keys = list(set().union(*objects))
        self._count(len(keys), prefix[:-1])
        if fetched is None and len(keys) > _MANY_KEYS:
            fetched = _fetch_sparse(objects)
        for key in sorted(keys, key=str):
            if (path := f"{prefix}{key}") in self._special:
                continue
            column = None if fetched is None else fetched[key]
            if isinstance(column, np.ndarray) and self._is_plain(path):
                self.columns[self._plain[path]] = column
                continue
            if not isinstance(column, list | Sparse):
                column = list(map(dict.get, objects, repeat(key)))  # type: ignore[arg-type]
            self._add(path, column, depth)

    def _add(self, path: str, column: Column | Tree, depth: int) -> None:
        name = field_name(path)
        if len(name) > MAX_NAME_LENGTH:
            raise RefusalError(
                f"The field name {name[:40]!r}... is longer than the limit of "
                f"{MAX_NAME_LENGTH} characters.",
                Cause.FIELDS,
            )
        if self._ignored(name):
            return
        if isinstance(column, dict):
            self.add_tree(column, path + ".", depth + 1)
            return
        if isinstance(column, Sparse) and any(map(isinstance, column.values, repeat(CONTAINERS))):
            column = as_list(column)
        if isinstance(column, list):
            if self._is_plain(path) and (floats := as_floats(column)) is not None:
                self.columns[name] = floats
                return
            types = set(map(type, column))
            if containers := {kind for kind in types if issubclass(kind, CONTAINERS)}:
                objects = column if types == {dict} else list(map(_as_object, column))
                self._add_objects(objects, path + ".", depth + 1)
                if not types - containers - {type(None)}:
                    return
                column = [None if type(value) in containers else value for value in column]
            elif types == {type(None)}:
                return
        self._put(name, column)

    def _put(self, name: str, column: Column) -> None:
        """Two paths can give one name. In a row that has both, the second gets a prime."""
        if name not in self.columns:
            self.columns[name] = column
            return
        pairs = list(zip(as_list(self.columns[name]), as_list(column), strict=True))
        self.columns[name] = [second if first is None else first for first, second in pairs]
        if any(first is not None and second is not None for first, second in pairs):
            self._put(name + "'", [None if first is None else second for first, second in pairs])

    def _is_plain(self, path: str) -> bool:
        return path in self._plain and self._plain[path] not in self.columns

    def _count(self, paths: int, parent: str) -> None:
        self._paths += paths
        if self._paths > 2 * MAX_FIELDS:  # Objects and null fields count here, too.
            raise too_many_fields(parent)


def field_name(path: str) -> str:
    return path.removeprefix(WRAPPER + ".")


def paths_of(name: str) -> tuple[str, str]:
    """Where an event may have a field: at its top, or else in its wrapper."""
    return name, f"{WRAPPER}.{name}"


def too_many_fields(name: str) -> RefusalError:
    where = f" at {name[:80]!r}" if name else ""
    return RefusalError(
        f"The limit of {MAX_FIELDS:,} fields is passed{where}. If an object's keys are data, "
        "such as ids, leave it out with --ignore.",
        Cause.FIELDS,
    )


def _top(prefix: str) -> str:
    return field_name(prefix).partition(".")[0][:80]


def _fetch_if_alike(
    objects: Sequence[Mapping[Any, Any]], keys: list[Any], plain: list[Any]
) -> dict[Any, Column] | None:
    """Each key's column, if every object has just these keys.

    It visits the objects in the order in which they lie in memory, and packs the `plain` keys'
    numbers on the way.
    """
    if sum(map(len, objects)) != len(keys) * len(objects):
        return None
    columns: dict[Any, Column] = {}
    try:
        if len(plain) > 1:
            pack = struct.Struct(f"{len(plain)}d").pack
            with suppress(struct.error, OverflowError):
                packed = b"".join(starmap(pack, map(itemgetter(*plain), objects)))
                columns.update(
                    zip(plain, np.frombuffer(packed).reshape(-1, len(plain)).T, strict=True)
                )
        if others := [key for key in keys if key not in columns]:
            rows = map(itemgetter(*others), objects)
            flat = list(chain.from_iterable(rows) if len(others) > 1 else rows)
            columns.update((key, flat[place :: len(others)]) for place, key in enumerate(others))
    except KeyError:
        return None
    return columns


def _fetch_sparse(objects: Sequence[Mapping[Any, Any]]) -> dict[Any, Column]:
    """Each key's column, in time that grows with the values and not with keys times rows."""
    found: dict[Any, Sparse] = {}
    for row, each in enumerate(objects):
        for key, value in each.items():
            if key not in found:
                found[key] = Sparse(len(objects), [], [])
            found[key].rows.append(row)
            found[key].values.append(value)
    return {
        key: as_list(column) if 4 * len(column.rows) > len(objects) else column
        for key, column in found.items()
    }


def _as_object(value: Any) -> dict[Any, Any]:
    """A list is read as its length and its first items: many numbers, or a few texts."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, set):
        value = sorted(value, key=str)
    if not isinstance(value, list | tuple | np.ndarray):
        return _NOTHING
    items: dict[str, Any] = {"length": len(value)}
    for place, item in enumerate(value[:_NUMBERS_IN_LIST]):
        if not isinstance(item, CONTAINERS) and (
            place < _TEXTS_IN_LIST or not isinstance(item, str)
        ):
            items[str(place)] = item
    return items
