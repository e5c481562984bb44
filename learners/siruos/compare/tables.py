"""Results as tables of text, for the terminal and the report alike."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from siruos.compare.statistics import ALPHA
from siruos.compare.summary import METRICS, Summary, mean

BASELINE = "(last label)"


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


def percent(score: float, digits: int = 2) -> str:
    return "-" if math.isnan(score) else f"{100 * score:.{digits}f}"


def amount(value: float) -> str:
    """Three significant digits, with an exponent only for small values."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 0.01 else f"{value:.1e}"


def standings(summary: Summary, *, brief: bool = False) -> Table:
    """A row for each learner and for the baseline, with the paper's figures if there are any."""
    metric = METRICS[summary.metric]
    rows = []
    for one in summary.standings:
        row = {
            "Learner": one.learner,
            metric: percent(one.score),
            "Whole stream": percent(one.whole_score),
            "Rank": f"{one.mean_rank:.2f}",
        }
        if not brief:
            row[METRICS["macro_f1"]] = percent(one.macro_f1)
            row[METRICS["moa_f1"]] = percent(one.moa_f1)
            row["µs a row"] = amount(one.microseconds_per_row)
        row |= {"CPU s": amount(one.cpu_seconds), "RAM hours": amount(one.ram_hours)}
        if one.published:
            row["Paper F1"] = percent(one.published.moa_f1)
            row["Paper CPU s"] = amount(one.published.cpu_seconds)
            row["Paper RAM hours"] = amount(one.published.ram_hours)
        rows.append(row)
    whole = summary.cells(lambda run: run.baseline.whole[summary.metric])
    baseline = percent(mean(summary.baselines).item()), percent(mean(whole)[0])
    rows.append({"Learner": BASELINE, metric: baseline[0], "Whole stream": baseline[1]})
    columns = [*{column: None for row in rows for column in row}]
    if brief and summary.group.published:
        columns.remove("Whole stream")
    return Table(columns, [[row.get(column, "-") for column in columns] for row in rows])


def by_stream(summary: Summary) -> Table:
    """A row for each stream, beside the baseline that repeats the last label."""
    rows = summary.cells(lambda run: run.rows)[:, 0]
    return Table(
        ["Stream", "Rows", *summary.learners, BASELINE],
        [
            [stream, f"{count:,.0f}", *map(percent, [*scores, baseline])]
            for stream, count, scores, baseline in zip(
                summary.group.streams, rows, summary.scores, summary.baselines, strict=True
            )
        ],
    )


def verdicts(summary: Summary) -> list[str]:
    """What the tests say about score, time and memory, in a sentence or two each."""
    lines = []
    for figure, ranking in summary.rankings.items():
        if ranking.critical_distance is None:
            return ["The Friedman and Nemenyi tests need at least two streams and two learners."]
        line = f"{figure}: Friedman χ² {ranking.chi_square:.1f}, p {ranking.p_value:.2g}."
        if not ranking.significant:
            lines.append(f"{line} No difference at {ALPHA:.0%}.")
            continue
        ranked = sorted(zip(ranking.mean_ranks, summary.learners, strict=True))
        best = [name for rank, name in ranked if rank - ranked[0][0] <= ranking.critical_distance]
        distance = f"Nemenyi's critical distance of {ranking.critical_distance:.2f}"
        if len(best) > 1:
            lines.append(f"{line} {best[0]} leads; within {distance}: {', '.join(best[1:])}.")
        else:
            lines.append(f"{line} {best[0]} leads all others by more than {distance}.")
    return lines
