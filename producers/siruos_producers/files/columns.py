"""Chooses each text column's type from all of its cells, and converts it."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from siruos.errors import SiruosError
from siruos_producers.files import numbers
from siruos_producers.files.numbers import Decimal

MISSING = (
    *("", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NAN", "-nan", "NULL", "null", r"\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
_NO_NUMBER = ("None", "none", "-", "--", ".", "na")
"""Missing among numbers, but perhaps a category elsewhere."""

_TRACKED = 256
"""Distinct values that are counted in each column."""
_FEW_CODES = 32
_STRAY_SHARE = 0.2


class Reading(NamedTuple):
    """How to convert a column, and what to tell the user about that."""

    convert: Callable[[pa.Array], pa.Array]
    note: str = ""
    takes_floats: bool = False


def cleaned(cells: pa.Array) -> pa.Array:
    """Trimmed cells, with null for the usual ways to write a missing value."""
    if cells.type != pa.string():
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(MISSING)), None, cells)


class Survey:
    """What one column has held so far. It takes `cleaned` text or, while `plain`, floats."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.filled = 0
        self._values: Counter[str] = Counter()
        self._unit: str | None = None
        self._plain = True
        self._whole = True
        self._numbers: Counter[Decimal] = Counter()
        self._strays: dict[Decimal, dict[str, None]] = {"point": {}, "comma": {}}
        self._blanks = 0
        self._with_comma: str | None = None

    def add(self, cells: pa.Array) -> None:
        """Count the next cells."""
        cells = cells.drop_null() if cells.null_count else cells
        if not len(cells):
            return
        self.filled += len(cells)
        if len(self._values) <= _TRACKED:
            values, counts = cells.value_counts()[: _TRACKED + 1].flatten()
            texts = values.cast(pa.string()).to_pylist()
            self._values.update(dict(zip(texts, counts.to_pylist(), strict=True)))
        if cells.type != pa.string():
            self._whole = self._whole and _all_whole(cells)
            self._numbers.update({"point": len(cells), "comma": len(cells) * self._whole})
        elif not (self._plain and self._add_plain(cells)):
            self._plain = False
            self._add_mixed(*cells.value_counts().flatten())

    def _add_plain(self, cells: pa.Array) -> bool:
        try:
            cells[:1].cast(pa.float64())  # A cast that fails is slow, so try one cell first.
            floats = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            return False
        self._whole = self._whole and _all_whole(floats)
        # 1.234 may yet turn out to be a thousand and more, but 1.5 settles it.
        dotted = cells.filter(pc.match_substring(cells, "."))
        grouped = 0 if self.evidence == "point" else numbers.are_numbers(dotted, "comma").true_count
        self._numbers.update({"point": len(cells), "comma": len(cells) - len(dotted) + grouped})
        return True

    def _add_mixed(self, values: pa.Array, counts: pa.Array) -> None:
        blank = pc.is_in(values, pa.array(_NO_NUMBER))
        self._blanks += _total(counts.filter(blank))
        values, counts = values.filter(pc.invert(blank)), counts.filter(pc.invert(blank))
        if self._unit is None and len(values):
            self._unit = numbers.unit_of(values[0].as_py())
        bare = numbers.without_unit(values, self._unit or "")
        for decimal, strays in self._strays.items():
            valid = numbers.are_numbers(bare, decimal)
            self._numbers[decimal] += _total(counts.filter(valid))
            if len(strays) <= _TRACKED:
                found = values.filter(pc.invert(valid))[: _TRACKED + 1]
                strays.update(dict.fromkeys(found.to_pylist()))
            found = bare.filter(valid)
            self._whole = self._whole and _all_whole(numbers.to_floats(found, decimal))
            if len(found := found.filter(pc.match_substring(found, ","))):
                self._with_comma = found[0].as_py()

    @property
    def plain(self) -> bool:
        """Whether all cells so far were bare numbers, and none could have had a thousands point."""
        return self._plain and self.filled > 0 and (self._whole or self.evidence == "point")

    @property
    def varied(self) -> bool:
        """Whether there are too many different values for a label."""
        return len(self._values) > _TRACKED

    @property
    def evidence(self) -> Decimal | None:
        """The decimal mark under which more cells are numbers, if most are."""
        point, comma = self._numbers["point"], self._numbers["comma"]
        if point == comma or max(point, comma) < self.filled / 2:
            return None
        return "point" if point > comma else "comma"

    def reading(self, decimal: Decimal | None, *, label: bool = False) -> Reading:
        """Decide the type. `decimal` is the file's mark, for cells that fit either."""
        if self._values and all(value.lower() in ("true", "false") for value in self._values):
            return Reading(lambda cells: pc.equal(pc.utf8_lower(cells), "true"))
        decimal = self.evidence or decimal
        mark = decimal or "point"
        strays = self.filled - self._blanks - self._numbers[mark]
        if label and (strays or self._blanks or self._unit or not self._whole):
            return self._text()
        if not self._mostly_numbers(mark, strays):
            return self._text()
        if decimal is None and self._with_comma:
            raise SiruosError(
                f"{self._with_comma!r} in the column {self.name!r} could have a decimal comma or "
                "a thousands comma. Add :decimal=comma or :decimal=point to the file's name."
            )
        return self._number(mark, strays)

    def _mostly_numbers(self, decimal: Decimal, strays: int) -> bool:
        if not strays or not self._numbers[decimal]:
            return not strays and (self._numbers[decimal] > 0 or not self.filled)
        if self._whole and len(self._values) <= min(_FEW_CODES, self.filled / 2):
            return False  # Codes such as 1, 2, 3 and 4+ lose nothing as categories.
        few_words = len(self._values) > 10 * len(self._strays[decimal])
        return few_words or strays <= _STRAY_SHARE * self.filled

    def _number(self, decimal: Decimal, strays: int) -> Reading:
        plain = self._plain and decimal == "point"

        def convert(cells: pa.Array) -> pa.Array:
            if plain:
                floats = cells if cells.type == pa.float64() else cells.cast(pa.float64())
            else:
                floats = numbers.to_floats(numbers.without_unit(cells, self._unit or ""), decimal)
            return floats.cast(pa.int64()) if self._whole else floats

        if not strays:
            return Reading(convert, takes_floats=plain)
        example = next(iter(self._strays[decimal]))
        return Reading(
            convert,
            f"The column {self.name!r} is numeric, so text such as {example[:40]!r} is read as "
            f"missing ({strays:,} of {self.filled:,} cells).",
        )

    def _text(self) -> Reading:
        """Values that differ in case, Unicode form or a last dot take the commonest spelling."""
        usual: dict[str, str] = {}
        respelled: dict[str, str] = {}
        for value, _ in self._values.most_common() if len(self._values) <= _TRACKED else ():
            key = unicodedata.normalize("NFKC", value).removesuffix(".")
            key = key.casefold() if len(key) > 1 else key  # One letter's case is often a code.
            if usual.setdefault(key, value) != value:
                respelled[value] = usual[key]
        if not respelled:
            return Reading(lambda cells: cells)
        odd, normal = pa.array(list(respelled)), pa.array(list(respelled.values()))
        return Reading(
            lambda cells: pc.coalesce(normal.take(pc.index_in(cells, odd)), cells),
            f"In the column {self.name!r}, spellings such as {odd[0].as_py()!r} and "
            f"{normal[0].as_py()!r} are read as one value.",
        )


def _all_whole(floats: pa.Array) -> bool:
    values = floats.to_numpy()
    return bool(((np.floor(values) == values) & (np.abs(values) < 2.0**53)).all())


def _total(counts: pa.Array) -> int:
    return int(pc.sum(counts, min_count=0).as_py())
