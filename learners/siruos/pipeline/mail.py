"""The ids and labels of parsed messages, and whether they can be used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from siruos.errors import Cause, RefusalError
from siruos.labels.queue import digests
from siruos.options import MAX_ID_LENGTH, Options
from siruos.reading.alike import Alike
from siruos.reading.messages import Message, Messages, has_features, outlines, pluck_all
from siruos.reading.values import Label, id_key, label_key

Rejection = tuple[int, RefusalError]


@dataclass
class Mail:
    """Consecutive messages, by column."""

    messages: Messages
    outlines: Sequence[Message]
    ids: list[Any]
    labels: list[Label]
    only_label: list[bool]
    """Whether a message is surely a late label. Others may still prove to be one."""
    options: Options

    def part(self, start: int, stop: int) -> "Mail":
        if stop - start == len(self.ids):
            return self
        rows = slice(start, stop)
        columns = self.outlines[rows], self.ids[rows], self.labels[rows], self.only_label[rows]
        return Mail(self.messages[rows], *columns, self.options)

    def check(self) -> None:
        """Raise RefusalError if any message cannot be used as it is."""
        try:
            distinct: Any = set(self.labels)
        except TypeError:
            distinct = self.labels
        blanks = [label for label in distinct if label_key(label) is None]
        kinds = self._id_types
        if not (kinds <= {int, type(None)} or max(map(len, self._keys)) <= MAX_ID_LENGTH):
            id_key(max(self._keys, key=len))
        options = self.options
        if not set(blanks).isdisjoint(compress(self.labels, self.only_label)):
            field = options.label_value_field or options.label_field
            raise RefusalError(f"This late label has no {field!r}.", Cause.LABEL)
        if any(self.only_label) and not all(compress(self._keys, self.only_label)):
            field = options.label_id_field or options.id_field
            raise RefusalError(f"This late label has no id in {field!r}.", Cause.ID)

    def drop_bad_label(self, position: int) -> bool:
        """Take from an event a label that cannot be a class. False if there is no such label."""
        try:
            label_key(self.labels[position])
        except RefusalError:
            self.labels[position] = None
            return not self.only_label[position]
        return False

    def digests(self) -> NDArray[np.int64]:
        return digests(self._keys)

    @cached_property
    def _id_types(self) -> set[type]:
        return set(map(type, self.ids))

    @cached_property
    def _keys(self) -> list[str]:
        """The text of each id, or an empty one."""
        if self._id_types == {str}:
            return self.ids
        if self._id_types == {int}:
            return list(map(str, self.ids))
        return [str(one) if type(one) is int else id_key(one) or "" for one in self.ids]


def sort_mail(
    messages: Messages,
    keys: Sequence[str | None] | None,
    from_label_topic: Sequence[bool] | None,
    options: Options,
    spelled: Callable[[str], Label],
) -> Mail:
    """`keys` stand in for the id field. `spelled` gives the label that an option's text means."""
    labels = list(pluck_all(messages, options.label_field))
    ids = list(pluck_all(messages, options.id_field) if keys is None else keys)
    only_label = list(from_label_topic or [False] * len(messages))
    if any(only_label):
        if options.label_id_field:
            ids = _where(only_label, pluck_all(messages, options.label_id_field), ids)
        if options.label_value_field:
            labels = _where(only_label, pluck_all(messages, options.label_value_field), labels)
        elif options.label_value is not None:
            labels = _where(only_label, [spelled(options.label_value)] * len(labels), labels)
    shapes, special = outlines(messages), (options.id_field, options.label_field)
    if min(map(len, shapes[:1] if isinstance(messages, Alike) else shapes), default=3) <= 2:
        usual = set(special)
        only_label = [
            sure
            or (
                label is not None
                and len(shape) <= 2
                and (shape.keys() == usual or not has_features(shape, special))
            )
            for sure, shape, label in zip(only_label, shapes, labels, strict=True)
        ]
    return Mail(messages, shapes, ids, labels, only_label, options)


def _where(conditions: list[bool], these: list[Any], others: list[Any]) -> list[Any]:
    return [a if chosen else b for chosen, a, b in zip(conditions, these, others, strict=True)]
