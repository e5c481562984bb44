"""Numbers as people write them: with a decimal comma, grouped digits or a unit."""

import re
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

Decimal = Literal["point", "comma"]

_SPACES = " \u00a0\u202f"
_GROUPING: dict[Decimal, str] = {"point": f"[,'{_SPACES}]", "comma": f"[.'{_SPACES}]"}
_MARKS: dict[Decimal, str] = {"point": ".", "comma": ","}
_PATTERNS = {
    decimal: (
        rf"^[+-]?((\d+|[1-9]\d?\d?({_GROUPING[decimal]}\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)"
        r"([eE][+-]?\d+)?$|^[+-]?(?i:inf|infinity)$"
    )
    for decimal, mark in _MARKS.items()
}
_WITH_UNIT = re.compile(
    rf"[+-]?([$€£¥])?\s?[+-]?\.?\d[\d.,'{_SPACES}]*?(?:[eE][+-]?\d+)?"
    r"(?:\s?([%$€£¥])|\s([^\W\d]{1,8}))?"
)


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number in any of the spellings."""
    return _WITH_UNIT.fullmatch(cell) is not None


def unit_of(cell: str) -> str:
    """The currency sign, percent sign or short word beside a number, if there is one."""
    match = _WITH_UNIT.fullmatch(cell)
    return next(filter(None, match.groups()), "") if match else ""


def without_unit(cells: pa.Array, unit: str) -> pa.Array:
    """Remove the unit from either end, keeping a sign that stands before it."""
    if not unit:
        return cells
    unit = re.escape(unit)
    pattern = f"^([+-]?){unit}[{_SPACES}]?|[{_SPACES}]?{unit}$"
    return pc.replace_substring_regex(cells, pattern, r"\1")


def are_numbers(cells: pa.Array, decimal: Decimal) -> pa.Array:
    """Which cells are numbers under that decimal mark."""
    return pc.match_substring_regex(cells, _PATTERNS[decimal])


def to_floats(cells: pa.Array, decimal: Decimal) -> pa.Array:
    """The numbers, with null for any other text."""
    numbers = pc.if_else(are_numbers(cells, decimal), cells, None)
    digits = pc.replace_substring_regex(numbers, _GROUPING[decimal], "")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64())
