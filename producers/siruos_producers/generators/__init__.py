"""Synthetic streams of two classes."""

from siruos_producers.generators.agrawal import AGRAWAL
from siruos_producers.generators.asset_negotiation import ASSET_NEGOTIATION
from siruos_producers.generators.random_tree import RANDOM_TREE
from siruos_producers.generators.sea import SEA

GENERATORS = {
    "agrawal": AGRAWAL,
    "sea": SEA,
    "asset-negotiation": ASSET_NEGOTIATION,
    "random-tree": RANDOM_TREE,
}
