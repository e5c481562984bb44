"""Loan applicants (Agrawal, Imielinski and Swami, 1993). Their group A is class 0."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos_producers.generators.concept import Columns, Family, Mask

PERTURBATION = 0.05

Bands = tuple[tuple[int, int], ...]
"""A range for each age group: under 40, 40 to 59, and from 60."""

SALARY: Bands = ((50_000, 100_000), (75_000, 125_000), (25_000, 75_000))
EDUCATION: Bands = ((0, 1), (1, 3), (2, 4))
SALARY_IF_EDUCATION_FITS: Bands = ((25_000, 75_000), (50_000, 100_000), (50_000, 100_000))
LOAN_IF_SALARY_FITS: Bands = ((100_000, 300_000), (200_000, 400_000), (300_000, 500_000))
LOAN_OTHERWISE: Bands = ((200_000, 400_000), (300_000, 500_000), (100_000, 300_000))


def _group_a(function: int, row: Columns) -> Mask:
    age_group = np.digitize(row["age"], (40, 60))
    salary, loan, education = row["salary"], row["loan"], row["elevel"]
    income = salary + row["commission"]
    spare = 2 * income / 3

    def fits(values: NDArray[Any], bands: Bands) -> Mask:
        low, high = np.array(bands).T
        return np.asarray((low[age_group] <= values) & (values <= high[age_group]))

    rules = (
        lambda: age_group != 1,
        lambda: fits(salary, SALARY),
        lambda: fits(education, EDUCATION),
        lambda: np.where(
            fits(education, EDUCATION), fits(salary, SALARY_IF_EDUCATION_FITS), fits(salary, SALARY)
        ),
        lambda: np.where(
            fits(salary, SALARY), fits(loan, LOAN_IF_SALARY_FITS), fits(loan, LOAN_OTHERWISE)
        ),
        lambda: fits(income, SALARY),
        lambda: spare - loan / 5 > 20_000,
        lambda: spare - 5000 * education > 20_000,
        lambda: spare - 5000 * education - loan / 5 > 10_000,
        lambda: spare - 5000 * education + _equity(row) / 5 > 10_000,
    )
    return np.asarray(rules[function - 1](), dtype=bool)


def _equity(row: Columns) -> NDArray[np.float64]:
    return np.asarray(row["hvalue"] * np.maximum(row["hyears"] - 20, 0) / 10)


def _draw(rng: np.random.Generator, function: int, size: int) -> tuple[Columns, Mask]:
    salary = rng.uniform(20_000, 150_000, size)
    zipcode = rng.integers(9, size=size)
    typical_house = (9 - zipcode) * 100_000
    row: Columns = {
        "salary": salary,
        "commission": rng.uniform(10_000, 75_000, size) * (salary < 75_000),
        "age": rng.integers(20, 81, size),
        "elevel": rng.integers(5, size=size),
        "car": rng.integers(20, size=size),
        "zipcode": zipcode,
        "hvalue": typical_house * rng.uniform(0.5, 1.5, size),
        "hyears": rng.integers(1, 31, size),
        "loan": rng.uniform(0, 500_000, size),
    }
    labels = ~_group_a(function, row)

    def perturb(name: str, low: int, high: int, spread: NDArray[Any] | None = None) -> None:
        shift = rng.uniform(-PERTURBATION, PERTURBATION, size)
        moved = np.clip(row[name] + shift * (high - low if spread is None else spread), low, high)
        whole = row[name].dtype.kind == "i"
        row[name] = np.rint(moved).astype(np.int64) if whole else moved.round(2)

    perturb("salary", 20_000, 150_000)
    perturb("commission", 10_000, 75_000)
    row["commission"] *= salary < 75_000
    perturb("age", 20, 80)
    perturb("hvalue", 0, 1_350_000, spread=typical_house)
    perturb("hyears", 1, 30)
    perturb("loan", 0, 500_000)
    return row, labels


AGRAWAL = Family(
    _draw,
    functions=10,
    categories={
        "elevel": [f"level{level}" for level in range(5)],
        "car": [f"car{make}" for make in range(1, 21)],
        "zipcode": [f"zipcode{area}" for area in range(1, 10)],
    },
)
