"""OnlineSIRUOS as published: Algorithms 1 and 2 and Equation 3 of its paper."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from siruos.engine.arrays import saved
from siruos.engine.bank import Bank, learn_bank, make_bank, score_bank
from siruos.engine.chance import draw_poissons, poisson_table
from siruos.engine.compiler import Array, inline, unsigned
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.ensemble import (
    Ensemble,
    bare_ensemble,
    ensemble_state,
    plant_trees,
    restore_ensemble,
    tidy_ensemble,
    widen_ensemble,
)
from siruos.engine.forest import NAIVE_BAYES, Rule, is_short
from siruos.engine.handles import Handle, RowKernel, pin, unpin
from siruos.engine.lessons import learn_trees
from siruos.engine.pools import used_bytes
from siruos.engine.stream import Batch, decide, note_row, read_row, screen_numbers
from siruos.engine.trees import rescore_trees, score_trees
from siruos.engine.votes import Votes, make_votes, share_votes
from siruos.models.base import MAX_MEMBERS, CompiledLearner, check, check_choice

_MEMBERS = {
    "hoeffding-tree+naive-bayes": (1, 1),
    "hoeffding-tree": (1, 0),
    "naive-bayes": (0, 1),
}
_META_RULES = {"naive-bayes": NAIVE_BAYES, "hoeffding-tree": Rule()}
_META_FLOOR_RATIO = 1e-9
_META_BUDGET_SHARE = 16


class _Policy(NamedTuple):
    trees: int
    models: int
    """The number of Naive Bayes members."""
    indexes: Array
    """Per class, the number that the meta-learner reads a vote for it as."""
    poissons: Array
    bank: Bank
    bank_votes: Votes


@inline
def _stack(ensemble: Ensemble, policy: _Policy, meta: Handle) -> None:
    """Score the members' votes, Y', with the meta-learner."""
    inputs = unpin(meta).stream
    for tree in range(policy.trees):
        inputs.values[tree] = policy.indexes[unsigned(ensemble.votes.chosen[tree])]
    for model in range(policy.models):
        vote = unsigned(policy.bank_votes.chosen[model])
        inputs.values[policy.trees + model] = policy.indexes[vote]
    screen_numbers(inputs)


@RowKernel
def _advance(task: Handle, start: int) -> int:
    batch, ensemble, policy, stacker = unpin(task)
    forest, stream, votes, _ = ensemble
    trees, meta = pin(ensemble), pin(stacker)
    bank, classes = pin((policy.bank, stream, policy.bank_votes)), len(stream.class_weights)
    for row in range(start, len(batch.labels)):
        if is_short(forest) or is_short(stacker.forest):
            return row
        # Algorithm 2: the meta-learner predicts from the members' votes.
        read_row(stream, batch.values, row)
        if policy.trees:
            score_trees(trees, 0, policy.trees)
        score_bank(bank, 0, classes)
        _stack(ensemble, policy, meta)
        score_trees(meta, 0, 1)
        share_votes(stacker.votes, 1)
        for label in range(classes):
            batch.probabilities[row, label] = stacker.votes.shares[label, 0]
        decide(batch, row, stream)

        label, weight = int(batch.labels[row]), batch.weights[row]
        if label == NO_CLASS:
            continue
        # Algorithm 1: each group learns with one weight from Equation 3...
        note_row(stream, label, weight)
        seen = stream.head[0]
        rarity = 1 - stream.class_weights[label] / seen.weight
        draw_poissons(policy.poissons, forest.head[0].seed, seen.learned, votes.weights)
        for group in range(len(votes.weights)):
            votes.weights[group] = np.ceil(rarity * votes.weights[group]) * weight
        learn_trees(trees, 0, policy.trees, label)
        learn_bank(bank, votes.weights, label)

        # ...and votes again, and the meta-learner learns from those votes.
        rescore_trees(trees, 0, policy.trees, label)
        wrong = 0
        for model in range(policy.models):
            wrong += policy.bank_votes.chosen[model] != label
        if wrong:
            score_bank(bank, label, label + 1)
        _stack(ensemble, policy, meta)
        if stacker.forest.rules[0].splits:
            score_trees(meta, 0, 1)
        note_row(stacker.stream, label, weight)
        stacker.votes.weights[0] = weight
        learn_trees(meta, 0, 1, label)
    return len(batch.labels)


class OnlineSIRUOS(CompiledLearner):
    """Online stacking with inverse random under- and oversampling, as published.

    Groups of members learn each row with a Poisson weight that is larger the rarer its class is.
    A meta-learner predicts from their votes.

    Parameters
    ----------
    groups
        The number of groups.
    lam
        The mean of the Poisson distribution.
    members
        What each group holds. It may also be a River classifier, or a list of them and of names.
    meta
        The meta-learner, by name or as a River classifier. River models run in plain Python.
    memory_mb
        The memory budget.
    seed
        Makes the run repeatable.

    Examples
    --------
    >>> model = OnlineSIRUOS(seed=1)
    >>> for amount in range(1000):
    ...     model.learn_one({"amount": amount % 100}, amount % 100 > 94)
    >>> model.predict_one({"amount": 98})
    True
    """

    _kernel = _advance

    def __new__(cls, *args: Any, **settings: Any) -> "OnlineSIRUOS":
        """River models cannot be compiled, so with any of them this is a plain Python subclass."""
        parts = [*args[2:4], *(settings[name] for name in ("members", "meta") if name in settings)]
        if cls is not OnlineSIRUOS or all(isinstance(part, str) for part in parts):
            return super().__new__(cls)
        from siruos.adapters.river_stack import RiverSIRUOS

        return super().__new__(RiverSIRUOS)

    def __init__(
        self,
        groups: int = 50,
        lam: float = 6,
        members: Literal[
            "hoeffding-tree+naive-bayes", "hoeffding-tree", "naive-bayes"
        ] = "hoeffding-tree+naive-bayes",
        meta: Literal["naive-bayes", "hoeffding-tree"] = "naive-bayes",
        memory_mb: float = 128,
        seed: int | None = None,
    ) -> None:
        check("groups", groups, 1, MAX_MEMBERS)
        check("lam", lam, 0.01, 100)
        check_choice("members", members, _MEMBERS)
        check_choice("meta", meta, _META_RULES)
        self.groups, self.lam, self.members, self.meta = groups, lam, members, meta
        self._trees, self._models = (groups * count for count in _MEMBERS[members])
        super().__init__([Rule()] * groups, memory_mb, seed, planted=self._trees)
        self._stacker = bare_ensemble([_META_RULES[meta]], 0, _META_FLOOR_RATIO)

    def _votes_layout(self, classes: int) -> Layout:
        return Layout((0,) * (self._trees + self._models), classes)

    @property
    def _meta_budget(self) -> int:
        return int(self.memory_mb * 2**20) // _META_BUDGET_SHARE

    @property
    def _budget(self) -> int:
        return super()._budget - self._meta_budget

    @property
    def nbytes(self) -> int:
        """The memory that the model uses."""
        return super().nbytes + used_bytes(self._stacker.forest)

    def _make_policy(self, old: Layout, state: State) -> _Policy:
        before, now = self._votes_layout(old.classes), self._votes_layout(self._layout.classes)
        if state:
            self._stacker = restore_ensemble(self._stacker, before, state["meta"])
        if not state or before != now:
            self._stacker = widen_ensemble(self._stacker, before, now, self._meta_budget)
        if not state:
            plant_trees(self._stacker, 0, 1)
        return _Policy(
            trees=self._trees,
            models=self._models,
            indexes=np.array(self._layout.indexes or range(max(now.classes, 1)), float),
            poissons=poisson_table(np.full(self.groups, self.lam)),
            bank=make_bank(self._models, self._ensemble.stream, old, state.get("bank")),
            bank_votes=make_votes(self._models, now.classes),
        )

    def _policy_state(self) -> State:
        return {"bank": saved(self._policy.bank), "meta": ensemble_state(self._stacker)}

    def _bind(self, batch: Batch) -> Callable[[int], int]:
        return self._kernel.bind(batch, self._ensemble, self._policy, self._stacker)

    def _follow_up(self) -> None:
        if self._stacker.forest.head["room"][0] < 0:
            self._stacker, self._one_row = tidy_ensemble(self._stacker, self._meta_budget), None
