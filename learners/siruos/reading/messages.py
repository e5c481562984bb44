"""The special fields of a parsed message."""

from collections.abc import Collection, Sequence
from itertools import repeat
from typing import Any

from siruos.reading.alike import Alike
from siruos.reading.columns import paths_of

Message = dict[str, Any]
Messages = Sequence[Message] | Alike


def pluck(message: Message, path: str) -> Any:
    """The value at a dotted path, or None. A key may itself hold dots."""
    if path in message:
        return message[path]
    dot = path.find(".")
    while dot >= 0:
        inner = message.get(path[:dot])
        if isinstance(inner, dict) and (value := pluck(inner, path[dot + 1 :])) is not None:
            return value
        dot = path.find(".", dot + 1)
    return None


def outlines(messages: Messages) -> Sequence[Message]:
    """For each message, a dictionary that has its keys."""
    return [messages.tree] * len(messages) if isinstance(messages, Alike) else messages


def pick(column: Sequence[Any], indices: Sequence[int]) -> Sequence[Any]:
    """The items at increasing indices."""
    if indices and indices[-1] - indices[0] + 1 == len(indices):
        return column[indices[0] : indices[-1] + 1]
    return [column[index] for index in indices]


def select(messages: Messages, positions: list[int]) -> Messages:
    if isinstance(messages, Alike):
        return messages.take(positions)
    return list(map(messages.__getitem__, positions))


def pluck_all(messages: Messages, path: str) -> list[Any]:
    if isinstance(messages, Alike):
        found = pluck(messages.tree, path)
        return found if isinstance(found, list) else [found] * len(messages)
    return list(map(pluck if "." in path else dict.get, messages, repeat(path)))


def pluck_field(message: Message, name: str) -> Any:
    top, wrapped = paths_of(name)
    return pluck(message, wrapped) if (value := pluck(message, top)) is None else value


def pluck_fields(messages: Messages, name: str) -> list[Any]:
    top, wrapped = paths_of(name)
    if None not in (values := pluck_all(messages, top)):
        return values
    pairs = zip(values, pluck_all(messages, wrapped), strict=True)
    return [inner if outer is None else outer for outer, inner in pairs]


def has_features(message: Message, special: Collection[str]) -> bool:
    """Whether a message holds anything besides the `special` paths."""
    if len(message) > len(special):
        return True
    for key, value in message.items():
        if key not in special:
            inner = [path[len(key) + 1 :] for path in special if path.startswith(key + ".")]
            if not inner or not isinstance(value, dict) or has_features(value, inner):
                return True
    return False
