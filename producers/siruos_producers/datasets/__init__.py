"""Public datasets, downloaded once."""

from collections.abc import Callable

from siruos_producers.datasets.intel import intel_lab
from siruos_producers.datasets.uci import bank_marketing, covertype, kdd99, shuttle
from siruos_producers.source import Source

DATASETS: dict[str, Callable[..., Source]] = {
    "covertype": covertype,
    "kdd99": kdd99,
    "intel-lab": intel_lab,
    "bank-marketing": bank_marketing,
    "shuttle": shuttle,
}
