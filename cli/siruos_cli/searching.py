"""What `siruos automl` and `siruos tune` share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Protocol

from typer import Option

from siruos_cli import output

SHOWN_TRIALS = 10

Trials = Annotated[
    int | None, Option("--trials", min=1, metavar="N", help="How many candidates to try.")
]
TimeBudget = Annotated[
    float | None,
    Option(
        "--time-budget",
        metavar="SECONDS",
        help="Stop after about this long. Without --trials, search until then.",
    ),
]


class Line(Protocol):
    """A trial as a leaderboard shows it."""

    @property
    def state(self) -> str: ...
    @property
    def score(self) -> float | None: ...
    @property
    def error(self) -> str | None: ...


@contextmanager
def reporting(total: int | None) -> Iterator[Callable[[str, Line], None]]:
    """Show a bar on a terminal, and on standard error each failure and each new best."""
    done, best = 0, float("-inf")
    with output.progress("Searching", total) as advance:

        def report(name: str, line: Line) -> None:
            nonlocal done, best
            done += 1
            advance(1)
            if line.error:
                output.note(f"After trial {done}: {name} failed. {output.safe(line.error)}")
            elif line.score is not None and line.score > best:
                best = line.score
                output.note(f"After trial {done}: best is {name}, with {output.score(best)}")

        yield report


def tally(states: Sequence[str]) -> str:
    """Such as "20 trials: 14 complete, 6 dropped"."""
    counts = ", ".join(f"{states.count(state)} {state}" for state in sorted(set(states)))
    return f"{len(states)} trial{'s' * (len(states) > 1)}: {counts}"
