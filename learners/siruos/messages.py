"""The special fields of a parsed message."""

from collections.abc import Collection, Sequence
from itertools import repeat
from typing import Any

Message = dict[str, Any]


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


def pluck_all(messages: Sequence[Message], path: str) -> list[Any]:
    return list(map(pluck if "." in path else dict.get, messages, repeat(path)))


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
