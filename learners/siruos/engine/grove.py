"""A forest together with its stream and scratch space: all that a policy's kernel works on."""

from typing import NamedTuple

import numpy as np

from siruos.engine import pools
from siruos.engine.forest import Forest, Rule, prepare
from siruos.engine.stream import Stream, make_stream, restore_stream, stream_state
from siruos.engine.trees import Work, make_work
from siruos.engine.votes import Votes, make_votes
from siruos.learner import Layout, State


class Grove(NamedTuple):
    forest: Forest
    stream: Stream
    votes: Votes
    work: Work


def bare_grove(rules: list[Rule], seed: int, floor_ratio: float = 1e-6) -> Grove:
    """A grove with no tree planted and no field known."""
    return _around(pools.bare_forest(rules, seed), make_stream(Layout(), floor_ratio))


def widen_grove(grove: Grove, old: Layout, new: Layout, budget: int) -> Grove:
    """Move a grove to a larger layout."""
    stream = _stream_like(grove, new, stream_state(grove.stream))
    return _around(pools.widen(grove.forest, old, stream, budget), stream)


def plant_trees(grove: Grove, start: int, stop: int) -> None:
    """Put new trees in a range of places."""
    prepare(grove.forest, grove.stream, np.arange(start, stop), False)


def tidy_grove(grove: Grove, budget: int) -> Grove:
    """Tidy the pools if their allowance is used up. Do this whenever a kernel returns."""
    if grove.forest.head["room"][0] >= 0:
        return grove
    return grove._replace(forest=pools.tidy(grove.forest, grove.stream, budget))


def fork_grove(grove: Grove) -> Grove:
    """The same trees, with a copy of the stream and scratch space of its own."""
    return _around(grove.forest, Stream(*map(np.copy, grove.stream)))


def grove_state(grove: Grove) -> State:
    """A copy of what a grove has learned."""
    forest = pools.forest_state(grove.forest, grove.stream)
    return {"forest": forest, "stream": stream_state(grove.stream)}


def restore_grove(like: Grove, layout: Layout, state: State) -> Grove:
    """The grove that `grove_state` copied, given one with the same settings."""
    stream = _stream_like(like, layout, state["stream"])
    return _around(pools.restore_forest(state["forest"], stream), stream)


def _stream_like(grove: Grove, layout: Layout, state: State) -> Stream:
    stream = make_stream(layout, grove.stream.head["floor_ratio"][0])
    restore_stream(stream, state)
    return stream


def _around(forest: Forest, stream: Stream) -> Grove:
    size = len(forest.roots), len(stream.class_weights)
    return Grove(forest, stream, make_votes(*size), make_work(*size))
