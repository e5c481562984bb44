"""CSV and TSV, as programs write them and as spreadsheets save them."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from siruos.errors import SiruosError
from siruos_producers.files.columns import MISSING, cleaned
from siruos_producers.files.header import Header, find_header, rows_of
from siruos_producers.files.lines import MAX_LINE, TextFile, split_columns
from siruos_producers.files.numbers import Decimal
from siruos_producers.files.table import Table, choose_target
from siruos_producers.files.typed import Cells, FirstPass

_LABEL_NAMES = {"label", "class", "target", "y"}
_TOTALS = r"(?i)^\s*(grand )?(totals?|sum):?\s*$"


def read_delimited(
    file: TextFile,
    target: str | None,
    limit: int | None,
    delimiter: str | None = None,
    header: bool | None = None,
    decimal: Decimal | None = None,
) -> Table:
    """Read a delimited file. What is not given is inferred."""
    _, sample = next(file.chunks(), (0, ""))
    found = find_header(sample, delimiter, header)
    given = ["" if re.fullmatch(r"Unnamed: \d+", name) else name for name in found.names]
    names = [name or f"column{number}" for number, name in enumerate(given, 1)]
    choose_target(names, None)
    notes = dict.fromkeys(found.notes)

    def read(plain: Collection[str]) -> Iterator[Cells]:
        def is_float(index: int) -> bool:
            # Totals show in the first column, and among semicolons 1.234 may be a whole number.
            return (
                index > 0
                and names[index] in plain
                and decimal != "comma"
                and found.delimiter != ";"
            )

        for columns in _without_totals(_columns(file, found, is_float), notes):
            yield dict(zip(names, columns, strict=True))

    scan = FirstPass(read, limit)
    # A column without a name is an index if it stands first, and padding if it is empty.
    kept = [
        name
        for index, name in enumerate(names)
        if given[index] or (index and scan.surveys[name].filled)
    ]
    label = choose_target(kept, target)
    if target is None and not scan.surveys[label].filled:
        raise SiruosError(f"its last column, {label!r}, is empty. Name the label with --target.")
    rivals = [name for name in kept if name.lower() in _LABEL_NAMES]
    if target is None and rivals and label not in rivals:
        notes[f"The label is the last column, {label!r}. For {rivals[0]!r}, use --target."] = None
    usual: Decimal | None = "point" if found.delimiter == "," else None
    return scan.table(kept, label, list(notes), decimal, usual)


def _columns(
    file: TextFile, header: Header, is_float: Callable[[int], bool]
) -> Iterator[list[pa.Array]]:
    texts = [pa.string()] * len(header.names)
    for first, chunk in _whole_rows(file, header):
        types = [pa.float64() if is_float(index) else kind for index, kind in enumerate(texts)]
        columns = None
        padded = '"' in chunk and f'{header.delimiter} "' in chunk
        for attempt in [] if padded else [types, texts]:
            with suppress(pa.ArrowInvalid):
                columns = columns or split_columns(chunk, attempt, header.delimiter, MISSING)
        yield _without_blanks(columns or _split_slowly(first, chunk, header))


def _without_blanks(columns: list[pa.Array]) -> list[pa.Array]:
    """Drop the rows in which every value is missing."""
    blank = pa.scalar(True)
    for column in reversed(columns):
        blank = pc.and_(blank, cleaned(column).is_null())
        if not blank.true_count:
            return columns
    return [column.filter(pc.invert(blank)) for column in columns]


def _whole_rows(file: TextFile, header: Header) -> Iterator[tuple[int, str]]:
    """Chunks that do not end inside a quoted value."""
    quoted = re.compile(rf'(?<![^\n{re.escape(header.delimiter)}]) *+"(?:[^"]++|"")*+("?)')
    line, pending = 0, ""
    for first, chunk in file.chunks(skip=header.lines):
        line, pending = line if pending else first, pending + chunk
        if '"' not in pending or pending.count('"') % 2 == 0 or all(quoted.findall(pending)):
            yield line, pending
            pending = ""
        elif len(pending) > MAX_LINE:
            break
    if pending:
        # A stray quote pairs with the next one, so the first value that spans lines is the suspect.
        start = next(match.start() for match in quoted.finditer(pending) if "\n" in match[0])
        line += pending.count("\n", 0, start)
        raise SiruosError(f"a quote that opens on line {line:,} or later is never closed.")


def _split_slowly(first: int, chunk: str, header: Header) -> list[pa.Array]:
    width, rows = len(header.names), []
    reader = rows_of(chunk, header.delimiter)
    for cells in reader:
        if not any(map(str.strip, cells)):
            continue
        if len(cells) == width - 1 and not header.names[-1]:
            cells.append("")
        if len(cells) < width or any(map(str.strip, cells[width:])):
            line = first + reader.line_num - 1
            raise SiruosError(
                f"line {line:,} should have {width} values, not {len(cells)}: "
                f"{header.delimiter.join(cells)[:60]!r}"
            )
        rows.append(cells)
    return [pa.array([row[index] for row in rows], pa.string()) for index in range(width)]


def _without_totals(
    batches: Iterator[list[pa.Array]], notes: dict[str, None]
) -> Iterator[list[pa.Array]]:
    """Drop a last row that is the only one to begin with a word such as Total."""
    held: list[pa.Array] | None = None
    seen = 0
    for columns in filter(lambda columns: len(columns[0]), batches):
        if held:
            yield held
        totals = pc.match_substring_regex(columns[0], _TOTALS)
        seen += totals.true_count
        held = columns if seen == 1 and totals[-1].as_py() else None
        if not held:
            yield columns
    if held:
        notes["The last row is taken for totals, and skipped."] = None
        yield [column[:-1] for column in held]
