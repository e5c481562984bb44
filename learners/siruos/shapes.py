"""Parsing a batch of JSON objects that all have the same keys, as nearly every batch does.

They become structs, which hold the values that dictionaries would, at half the cost.
"""

from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any, ClassVar

import msgspec
import orjson

from siruos.options import MAX_DEPTH, MAX_FIELDS

_FEWEST = 32
"""For fewer objects, finding their shape costs more than it saves."""

# msgspec and orjson read larger whole numbers differently, so those are left to orjson.
_Scalar = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | float | str | bool | None
_Keys = tuple[Any, ...]
"""Each key of an object, or a pair of a key and its `_Keys` if its value is an object too."""


class Shaped(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An object of a known shape."""

    outline: ClassVar[dict[str, Any]]
    """Such an object, with the dotted attributes that lead to each value in place of it."""


def parse_alike(texts: list[bytes]) -> list[Shaped] | None:
    """The objects, or None unless all are valid and of one shape."""
    if len(texts) >= _FEWEST:
        with suppress(ValueError, TypeError):
            first, last = (_keys(orjson.loads(texts[place]), 1) for place in (0, -1))
            if first == last:
                return list(map(_decoder(first).decode, texts))
    return None


def _keys(sample: dict[str, Any], depth: int) -> _Keys:
    if type(sample) is not dict or len(sample) > 2 * MAX_FIELDS or depth > MAX_DEPTH:
        raise ValueError("It is no object, or past a limit.")
    if dict not in map(type, sample.values()):
        return tuple(sample)
    return tuple(
        (key, _keys(value, depth + 1)) if type(value) is dict else key
        for key, value in sample.items()
    )


@lru_cache(maxsize=32)
def _decoder(keys: _Keys) -> msgspec.json.Decoder[Shaped]:
    return msgspec.json.Decoder(_struct(keys, ""))


def _struct(keys: _Keys, prefix: str) -> type[Shaped]:
    fields: dict[str, Any] = {}
    outline: dict[str, Any] = {}
    for place, key in enumerate(keys):
        attribute = f"value_{place}"
        if isinstance(key, str):
            fields[attribute], outline[key] = _Scalar | list[_Scalar], prefix + attribute
        elif "." in key[0]:
            raise ValueError("A dotted path could then lead to two values.")
        else:
            fields[attribute] = _struct(key[1], f"{prefix}{attribute}.")
            outline[key[0]] = fields[attribute].outline
    return msgspec.defstruct(  # type: ignore[return-value]
        "Object",
        list(fields.items()),
        bases=(Shaped,),
        namespace={"outline": outline},
        rename=dict(zip(fields, outline, strict=True)),
    )
