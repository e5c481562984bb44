"""The experiment of the OnlineSIRUOS paper, with the figures of its Tables 2 to 5."""

from collections.abc import Collection

from siruos.compare.summary import Group, Published

_ADAC2 = "adac2:majority_cost=0.1"
LEARNERS = ("siruos", "arf", "arfre", "csarf", "kue", "levbag", _ADAC2, "uob")

_GENERATORS = ("agrawal", "asset-negotiation", "random-tree", "sea")


def _generated(*minorities: str) -> list[str]:
    return [f"{name}:minority={minority}" for name in _GENERATORS for minority in minorities]


_IMBALANCED = _generated("0.1", "0.05", "0.01", "0.005")
_DRIFTING = _generated("drifting")
SYNTHETIC = _generated("0.5", "0.3", "0.2", "0.1", "0.05", "0.01", "0.005", "drifting")
REAL_COUNT = 12

# For each learner and table: MOA's F1 in percent, seconds, and GB-hours.
_TABLES = {
    "siruos": (
        (80.92, 254.04, 8.19e-3),
        (75.93, 185.65, 4.10e-3),
        (88.40, 313.47, 1.52e-2),
        (73.20, 234.36, 4.40e-3),
    ),
    "arf": (
        (77.91, 2533.74, 1.46),
        (66.21, 2171.39, 8.77e-1),
        (90.41, 3576.24, 1.67),
        (74.66, 322.62, 3.75e-2),
    ),
    "arfre": (
        (79.55, 1160.28, 3.55e-1),
        (70.87, 606.77, 9.04e-2),
        (88.93, 2186.98, 6.99e-1),
        (74.91, 259.87, 7.67e-3),
    ),
    "csarf": (
        (80.22, 2571.95, 1.48),
        (74.46, 2213.22, 8.59e-1),
        (85.26, 3577.41, 1.65),
        (74.25, 357.82, 6.83e-2),
    ),
    "kue": (
        (80.27, 477.29, 4.00e-2),
        (74.68, 594.44, 4.65e-2),
        (88.76, 592.22, 4.86e-2),
        (72.33, 148.79, 1.15e-2),
    ),
    "levbag": (
        (79.85, 917.02, 1.70e-1),
        (71.59, 936.49, 1.33e-1),
        (87.38, 1331.61, 2.53e-1),
        (74.33, 220.89, 1.48e-2),
    ),
    _ADAC2: (
        (56.04, 896.30, 1.55e-1),
        (65.48, 622.11, 6.43e-2),
        (61.74, 1443.84, 2.63e-2),
        (35.76, 254.05, 4.40e-3),
    ),
    "uob": (
        (72.90, 142.50, 1.57e-3),
        (58.97, 143.88, 1.84e-3),
        (83.86, 120.28, 8.87e-4),
        (73.23, 150.37, 1.73e-3),
    ),
}


def groups(real: Collection[str], limit: int | None) -> list[Group]:
    """The paper's four tables, over its synthetic streams and the real ones that are at hand."""
    cut = f"Streams are cut at {limit:,} rows, and the paper's are not. " if limit else ""
    partial = f"The paper's figures cover {REAL_COUNT} real datasets, and ours cover {len(real)}."
    tables = (
        ("Table 2: all streams", [*SYNTHETIC, *real], partial),
        ("Table 3: minorities of 10% or less", _IMBALANCED, ""),
        ("Table 4: drifting class ratios", _DRIFTING, ""),
        ("Table 5: real datasets", list(real), partial),
    )
    return [
        Group(title, streams, _published(index), (cut + remark).strip())
        for index, (title, streams, remark) in enumerate(tables)
        if streams
    ]


def _published(table: int) -> dict[str, Published]:
    return {
        name: Published(round(rows[table][0] / 100, 4), *rows[table][1:])
        for name, rows in _TABLES.items()
    }
