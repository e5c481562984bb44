"""From the text that names a source to its rows."""

from dataclasses import replace
from pathlib import Path

from siruos import settings
from siruos_producers.files import open_file
from siruos_producers.generators import GENERATORS
from siruos_producers.generators.stream import generator
from siruos_producers.source import Source


def open_source(
    spec: str, *, target: str | None = None, seed: int = 0, limit: int | None = None
) -> Source:
    """Open a generator or a file, written as `name:key=value,...`."""
    if spec.partition(":")[0] in GENERATORS:
        name, chosen = settings.parse(spec)
        source = settings.call(
            generator(GENERATORS[name], seed, limit), chosen, f"generator {name}"
        )
    else:
        source = open_file(Path(spec), target)
    return replace(source.head(limit), name=spec)
