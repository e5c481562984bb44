"""What is wrong with a model's input. A restart would mend none of it."""

from collections.abc import Iterable

from siruos_schemas.messages import Status

_NAMED = 10


def concerns(statuses: Iterable[Status]) -> dict[str, str]:
    """One line for each matter, by its kind, however many models have it."""
    found: dict[str, str] = {}
    lacking: dict[str, None] = {}
    for status in (each for each in statuses if not each.retired):
        if status.labels_stopped:
            found["labels"] = (
                "The labels have stopped. Scoring goes on, and learning is held until they return."
            )
        lacking |= dict.fromkeys(status.lacking_fields)
        for move in status.alarms:
            found.setdefault(f"field {move.field}", f"The field {move.text}.")
    if lacking:
        more = f" and {len(lacking) - _NAMED} more" if len(lacking) > _NAMED else ""
        names = ", ".join(list(lacking)[:_NAMED])
        found["lacking"] = f"The events lack fields that the model relies on: {names}{more}."
    return found
