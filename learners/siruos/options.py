"""What a user can say about a stream, and the limits that hold for every stream."""

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from siruos.errors import SiruosError

MAX_FIELDS = 2_000
MAX_DEPTH = 32
MAX_NAME_LENGTH = 500
MAX_ID_LENGTH = 1_000
MAX_CLASSES = 128
MAX_CATEGORIES = 256
MAX_TEXT_LENGTH = 256
"""The longest label, and the longest text that can be a category."""


@dataclass(frozen=True)
class Options:
    """How events are read, joined with late labels, and scored. Nested fields are `a.b`."""

    id_field: str = "id"
    label_field: str = "label"
    categorical: tuple[str, ...] = ()
    """Names or glob patterns of fields that are categories, even where they hold numbers."""
    numeric: tuple[str, ...] = ()
    """Fields that are numbers, even where they look like ids, counters or timestamps."""
    ignore: tuple[str, ...] = ()
    time_field: str | None = None
    """Says when an event happened. Without it, the records' timestamps do, if there are any."""
    entity: tuple[str, ...] = ()
    """Fields whose values are remembered, or pairs as `a+b`. Without any, they are found."""
    no_entities: bool = False
    entity_mb: float = 512
    """The budget of the entity memory."""
    window: int = 1_000
    """Events in a metrics window, of those that have or may get a label."""
    max_waiting: int = 10_000_000
    """An event waits for its label until this many newer ones have come, and a label likewise."""
    label_wait: float = 8 * 86_400.0
    """How long they wait, in seconds of event time. It covers labels that take about a week."""
    default_label: str | None = None
    """The class of every event that gets no label."""
    label_id_field: str | None = None
    """The id's field on the label topic, if it is not `id_field`."""
    label_value_field: str | None = None
    """The label's field on the label topic, if it is not `label_field`."""
    label_value: str | None = None
    """The label that a message on the label topic gives by being there."""

    def __post_init__(self) -> None:
        for name in ("window", "max_waiting", "label_wait", "entity_mb"):
            if not getattr(self, name) > 0:
                raise SiruosError(f"{flag(name)} must be above 0, not {getattr(self, name)}.")
        if self.id_field == self.label_field:
            raise SiruosError(f"--id-field and --label-field are both {self.id_field!r}.")
        if self.entity and self.no_entities:
            raise SiruosError("Give either --entity or --no-entities.")
        if self.label_value is not None and self.label_value_field:
            raise SiruosError("Give either --label-value or --label-value-field.")
        if both := set(self.categorical) & set(self.numeric):
            raise SiruosError(f"{min(both)!r} is given to both --categorical and --numeric.")


ADJUSTABLE = (
    "ignore",
    "max_waiting",
    "label_wait",
    "default_label",
    "time_field",
    "label_value_field",
    "label_value",
)
"""The options that can change in the middle of a stream."""


def flag(name: str) -> str:
    """The command-line spelling of an option."""
    return "--" + name.replace("_", "-")


def check_same_options(options: Options, stored: dict[str, Any], but: Collection[str] = ()) -> None:
    for name, value in options_state(options).items():
        if value != stored.get(name, value) and name not in but:
            raise SiruosError(
                f"{flag(name)} is {value!r}, but the snapshot was made with {stored[name]!r}."
            )


def options_state(options: Options) -> dict[str, Any]:
    return {
        name: sorted(value) if isinstance(value, tuple | list) else value
        for name, value in asdict(options).items()
    }
