"""The special fields of a parsed message."""

from collections.abc import Collection, Sequence
from itertools import repeat
from operator import attrgetter
from typing import Any

import msgspec

from siruos.shapes import Shaped

Message = dict[str, Any]
Messages = Sequence[Message] | Sequence[Shaped]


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


def pluck_all(messages: Messages, path: str) -> list[Any]:
    if messages and isinstance(messages[0], Shaped):
        attributes = pluck(messages[0].outline, path)
        if isinstance(attributes, dict):
            return pluck_all(msgspec.to_builtins(messages), path)
        return list(map(attrgetter(attributes), messages)) if attributes else [None] * len(messages)
    return list(map(pluck if "." in path else dict.get, messages, repeat(path)))  # type: ignore[arg-type]


def outlines(messages: Messages) -> Sequence[Message]:
    """For each message, a dictionary that has its keys."""
    if messages and isinstance(messages[0], Shaped):
        return [messages[0].outline] * len(messages)
    return messages  # type: ignore[return-value]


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
