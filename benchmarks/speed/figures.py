"""A line of the final table."""

from typing import NamedTuple


class Figure(NamedTuple):
    what: str
    value: float
    unit: str
    least: float | None = None
    most: float | None = None

    def cells(self) -> tuple[str, str, str]:
        target = ""
        if self.least or self.most:
            met = self.value >= self.least if self.least else self.value <= self.most
            target = f"At least {self.least:g}" if self.least else f"At most {self.most:g}"
            target += ": met" if met else ": **missed**"
        return self.what, f"{self.value:.3g} {self.unit}", target
