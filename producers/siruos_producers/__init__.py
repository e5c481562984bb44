"""Sources of rows, and their replay onto Kafka topics."""

from siruos_producers.catalogue import open_source
from siruos_producers.source import Source

__all__ = ["Source", "open_source"]
