"""Times in their usual spellings, as seconds since 1970. One without a zone is in UTC."""

import datetime
import math
import re
from contextlib import suppress
from functools import lru_cache
from itertools import compress, repeat
from operator import is_not, sub
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.reading.columns import Column, Indexed, Sparse, as_floats, as_list
from siruos.reading.values import name_words, to_number

FIRST_SERIAL, LAST_SERIAL = 10_000, 73_051
"""The years 1927 to 2099, in a spreadsheet's days."""
_DAY = 86_400
_SERIAL_OF_1970 = 25_569
_START = datetime.datetime(1970, 1, 1)
_START_IN_UTC = _START.replace(tzinfo=datetime.UTC)
_UNITS = (1.0, 1e3, 1e6, 1e9)
_EARLIEST, _LATEST = 1e8, 1e10
"""Seconds since 1970, between which a large number is taken for a time in a smaller unit."""
_DATE_WORDS = {"date", "datetime"}
_TIME_WORDS = {"time", "timestamp", "ts", "epoch", "at", "created", "updated", *_DATE_WORDS}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_FLAGS = re.VERBOSE | re.IGNORECASE | re.ASCII

DATE_OR_TIME = re.compile(
    rf"""\s*(?: (?:19|20)\d\d([-/.])\d\d?\1\d\d?                    # 2031-12-24
           | \d\d?([-/.])\d\d?\2(?:19|20)\d\d                       # 24.12.2031, 12/24/2031
           | \d\d?/\d\d?/\d\d | [0-3]\d([-.])[01]\d\3\d\d           # 12/24/31, 24.12.31
           | \d\d?[-\ ]{_MONTH}[-\ ]\d\d(?:\d\d)?                   # 24 Dec 2031, 24-Dec-31
           | \d\d/{_MONTH}/\d{{4}}:\d\d:\d\d:\d\d                   # 24/Dec/2031:18:30:00
           | (?:19|20)\d{{6}}T\d{{4,6}}(?:\.\d+)?                   # 20311224T183000
           | {_MONTH}\.?\ \d\d?,?\ \d{{4}}                          # Dec 24, 2031
           | (?:[a-z]{{3}},?\ .{{5,12}}\ )?[0-2]?\d:[0-5]\d(?::[\d.]+)?  # 18:30, Wed Dec 24 18:30
         )(?:$|[T,\ Z+])""",
    _FLAGS,
)
_CLOCK = re.compile(
    r"""(?:(?<!\d{4}:)(?<!\d)|(?<=/\d{4}:)) (\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?(?!\d) \ ?([ap]m)?
        \ ?(?:z|utc|gmt)? (?:([+-])(\d\d):?(\d\d)?)?""",
    _FLAGS,
)
_PARTS = re.compile(rf"\d+|{_MONTH}", _FLAGS)


class Dates(NamedTuple):
    """How one field writes its dates, where a value alone does not tell."""

    day_first: bool | None = None
    """Of 01/02/2031. By default the day is first between dots, and otherwise the month is."""
    in_numbers: bool = False
    """Whether numbers are dates, as in 20311224 or a spreadsheet's 48206.5."""


_USUAL = Dates()


def is_timestamp(value: Any) -> bool:
    """Whether a value is a date or a time of day, as an object or as text."""
    if isinstance(value, str):
        return DATE_OR_TIME.match(value) is not None
    return isinstance(value, datetime.date | datetime.time | np.datetime64)


def since_1970(number: float) -> bool:
    """Whether a number could be a time of this age, in seconds or a smaller unit."""
    return any(1e9 <= number / unit < 2.5e9 for unit in _UNITS)


@lru_cache(256)
def dates_of(name: str, day_first: bool | None = None) -> Dates:
    """Numbers are dates in a field that is named as one."""
    return Dates(day_first, not _DATE_WORDS.isdisjoint(name_words(name)))


def is_clock(name: str, number: float) -> bool:
    """Whether a number is a time, going by its size and by its field's name."""
    named = not _TIME_WORDS.isdisjoint(name_words(name))
    dated = dates_of(name).in_numbers and not math.isnan(_date_number(number))
    return dated or (named and since_1970(number))


def is_time(name: str, value: Any) -> bool:
    """Whether a field's value says when something happened. A bare time of day does not."""
    if is_timestamp(value):
        return not math.isnan(read_time(value))
    return (number := to_number(value)) is not None and is_clock(name, number)


def read_time(value: Any, dates: Dates = _USUAL) -> float:
    """One value of `read_times`."""
    if isinstance(value, str) and is_timestamp(value):
        try:
            value = datetime.datetime.fromisoformat(value)
        except ValueError:
            return _spelled(value, dates.day_first)
    if isinstance(value, datetime.datetime):
        if value != value:  # pandas' NaT
            return math.nan
        return datetime.timedelta.total_seconds(value - (_START_IN_UTC if value.tzinfo else _START))
    if isinstance(value, datetime.date):
        return float((value - _START.date()).days * _DAY)
    if isinstance(value, np.datetime64):
        return float(read_times(np.array([value]))[0])
    number = None if isinstance(value, bool) else to_number(value)
    if number is None or not math.isfinite(number):
        return math.nan
    if dates.in_numbers and not math.isnan(seconds := _date_number(number)):
        return seconds
    return next((number / unit for unit in _UNITS if _EARLIEST <= number / unit < _LATEST), number)


def read_times(column: Column, dates: Dates = _USUAL) -> NDArray[np.float64]:
    """Seconds since 1970, with NaN for what is missing or unreadable.

    A number of the size of today's time in ms, µs or ns is converted. Others stay as they are.
    """
    if isinstance(column, Indexed):
        return read_times(column.distinct, dates).take(column.places)
    if isinstance(column, Sparse):
        column = as_list(column)
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        micros = column.astype("datetime64[us]", copy=False)
        return np.where(np.isnat(micros), np.nan, micros.view(np.int64) / 1e6)
    kinds = set(map(type, column)) if isinstance(column, list) else {float}
    if type(None) in kinds:  # Late labels have no time, and should not slow the events down.
        there = list(map(is_not, column, repeat(None)))
        seconds = np.full(len(there), np.nan)
        seconds[np.array(there)] = read_times(list(compress(column, there)), dates)
        return seconds
    if kinds <= {int, float}:
        numbers = as_floats(column) if isinstance(column, list) else column.astype(float)
        if numbers is not None and dates.in_numbers:
            distinct, places = np.unique(numbers, return_inverse=True)
            return np.fromiter(map(read_time, distinct.tolist(), repeat(dates)), float)[places]
        if numbers is not None:
            seconds = np.where(np.isfinite(numbers), numbers, np.nan)
            for unit in _UNITS[1:]:
                scaled = numbers / unit
                np.copyto(seconds, scaled, where=(scaled >= _EARLIEST) & (scaled < _LATEST))
            return seconds
    if kinds == {str} and all(map(DATE_OR_TIME.match, column)):
        with suppress(ValueError, TypeError):
            times = list(map(datetime.datetime.fromisoformat, column))
            spans = map(sub, times, repeat(_START_IN_UTC if times[0].tzinfo else _START))
            return np.fromiter(map(datetime.timedelta.total_seconds, spans), float, len(times))
    values = column if isinstance(column, list) else column.tolist()
    return np.fromiter(map(read_time, values, repeat(dates)), float, len(values))


def _date_number(number: float) -> float:
    """A date as a spreadsheet counts days, or in digits with or without the time."""
    if FIRST_SERIAL <= number < LAST_SERIAL:
        return float(round((number - _SERIAL_OF_1970) * _DAY))
    if 1.97e7 <= number < 2.1e7 or 1.97e13 <= number < 2.1e13:
        digits = str(int(number)).ljust(14, "0")
        with suppress(ValueError):
            return read_time(datetime.datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}"))
    return math.nan


def _spelled(text: str, day_first: bool | None) -> float:
    if len(text) > 64:
        return math.nan
    if (clock := _CLOCK.search(text)) is None:
        return _midnight(text, day_first)
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    zone = int(sign + "1") * (int(zone_hours or 0) * 60 + int(zone_minutes or 0))
    if hours > 24 or int(minute) > 59:
        return math.nan
    midnight = _midnight(f"{text[: clock.start()]} {text[clock.end() :]}", day_first)
    return midnight + (hours * 60 + int(minute) - zone) * 60 + float(second.replace(",", ".") or 0)


@lru_cache(4096)
def _midnight(text: str, day_first: bool | None) -> float:
    parts = _PARTS.findall(text)
    if len(parts) != 3:
        return math.nan
    day_first = "." in text if day_first is None else day_first
    if len(parts[0]) == 4 and parts[0].isdigit():
        year, month, day = parts
    else:
        day, month, year = parts if day_first else (parts[1], parts[0], parts[2])
        if day.isalpha() or (month.isdigit() and int(month) > 12):
            day, month = month, day
    try:
        number = int(month) if month.isdigit() else _MONTHS.index(month[:3].lower()) + 1
        century = 0 if len(year) > 2 else 2000 if int(year) < 70 else 1900
        return read_time(datetime.date(century + int(year), number, int(day)))
    except (ValueError, OverflowError):
        return math.nan
