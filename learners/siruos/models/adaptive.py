"""AdaptiveSIRUOS: stacking for rare classes that drift. docs/learners.md gives the reasons.

The members are the steady trees, then the young trees, then one Naive Bayes. Boosted trees join
what their stack says.
"""

import math
from typing import ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from siruos.engine.adwin import Adwins, clear_adwin, error_rose, make_adwins
from siruos.engine.arrays import carry, zeros
from siruos.engine.booster import (
    Booster,
    boost,
    boosted_say,
    credit_trees,
    needs_attention,
    sample_row,
    weigh_trees,
)
from siruos.engine.chance import draw_poissons, mix, poisson_table
from siruos.engine.compiler import Array, inline
from siruos.engine.contract import NO_CLASS, Layout, State
from siruos.engine.decisions import (
    Decider,
    choose,
    commonest,
    count_decision,
    count_truth,
    make_decider,
)
from siruos.engine.ensemble import Ensemble
from siruos.engine.forest import NAIVE_BAYES, Rule, is_short, plant
from siruos.engine.functions import exp, log
from siruos.engine.handles import Handle, RowKernel, pin, unpin
from siruos.engine.lanes import LANES, double, load, maximum, minimum, padded, single, store, total
from siruos.engine.lessons import learn_trees
from siruos.engine.memory import Memory, make_memory, read_remembered, remember
from siruos.engine.neighbours import (
    BLOCK,
    Neighbours,
    add_neighbour,
    make_neighbours,
    measure_distances,
)
from siruos.engine.reasons import credit_path, name_strongest, scale_credits, wants_reasons
from siruos.engine.stacker import Stacker, learn_stack, make_stacker, stack
from siruos.engine.stream import Batch, Stream, is_published, note_row, read_row
from siruos.engine.trees import route_learners, score_trees
from siruos.engine.votes import NEVER, Votes
from siruos.models.base import check
from siruos.models.deciding import DecidingLearner

_SMOOTHING = 0.3
"""The weight that each class is given in a leaf before its share is taken."""
_ODDS_SCALE = 3
"""Lets the stacker move the weight of the summed odds further than that of one member."""
_EASY, _EASY_STRIDE = 0.98, 4
_DRIFT = 1e-4
_SHORTEST_LIFE, _LONGEST_LIFE = 1_000, 400_000
_REPLAY_EVERY = 4
_MOST_OWED = 1_000
_REMEMBERED_ROWS, _NEIGHBOUR_ROWS = 4096, 1024
"""Rare rows per class, and neighbours over all classes, unless the memory budget allows fewer."""
_IMPORTANCE_DECAY = 0.999

_ROLE = np.dtype([("life", "i8"), ("watched", "i4"), ("replayed", "i4")])


class _Policy(NamedTuple):
    replays: float
    roles: Array
    """Per member: its life in rows or 0, whether drift resets it, and whether replays teach it."""
    poissons: Array
    stacker: Stacker
    decider: Decider
    adwins: Adwins
    owed: Array
    """Per class, the replays that its rows have earned."""
    importances: Array
    rare_rows: Memory
    neighbours: Neighbours
    booster: Booster
    inputs: Array
    credits: Array


@inline
def _gather_inputs(votes: Votes, policy: _Policy, common: int) -> None:
    """Per class: each member's log share and likelihood, then nearness and the summed odds."""
    classes, width = votes.priors.shape
    for first in range(0, width, LANES):
        mass, best = single(_SMOOTHING * classes), double(NEVER / 2)
        for label in range(classes):
            mass += load(votes.priors, (label, first))
            best = maximum(load(votes.likelihoods, (label, first)), best)
        for label in range(classes):
            share = (load(votes.priors, (label, first)) + _SMOOTHING) / mass
            store(policy.inputs, (label, first), log(share))
            # Naive Bayes is far too sure of itself, so its log ratios are taken on a log scale.
            behind = minimum(single(best - load(votes.likelihoods, (label, first))), 20.0)
            store(policy.inputs, (label, width + first), 0.0 - log(1.0 + behind))
    for label, distance in enumerate(policy.neighbours.distances):
        policy.inputs[label, 2 * width] = -math.log(distance + 1e-3)
        policy.inputs[label, 2 * width + 1] = -math.sqrt(distance)
        # A sum of logs drowns the one tree that has found a small pocket. A sum of odds does not.
        odds = single(0)
        for first in range(0, width, LANES):
            share = exp(load(policy.inputs, (label, first)))
            odds += share / (1.0001 - share)
        log_odds = _ODDS_SCALE * math.log(total(odds) + 1e-9)
        policy.inputs[label, 2 * width + 2] = log_odds
        policy.inputs[label, 2 * width + 3] = log_odds * (label != common)


@inline
def _renew_trees(trees: Handle, adwins: Handle, policy: _Policy, label: int) -> None:
    """Start a tree anew when its life is over, or when it is watched and its errors rise."""
    forest, stream, votes, _ = unpin(trees)
    for tree, role in enumerate(policy.roles):
        if role.life and stream.head[0].learned % role.life == 0:
            plant(forest, stream, tree)
        elif role.watched and error_rose(adwins, tree, votes.chosen[tree] != label, _DRIFT):
            plant(forest, stream, tree)
            clear_adwin(adwins, tree)
            forest.head[0].drifts += 1


@inline
def _replay(trees: Handle, policy: _Policy) -> None:
    """Teach a remembered row of the class that is owed most to the trees that take replays."""
    forest, stream, votes, _ = unpin(trees)
    key, learned, label = forest.head[0].seed, stream.head[0].learned, 0
    for other, owed in enumerate(policy.owed):
        if owed > policy.owed[label]:
            label = other
    if policy.owed[label] >= 1:
        policy.owed[label] -= 1
        weight = read_remembered(policy.rare_rows, label, mix(key + 1, learned), stream)
        draw_poissons(policy.poissons, key, -learned, votes.weights)
        for tree, role in enumerate(policy.roles):
            votes.weights[tree] *= weight * role.replayed
        route_learners(trees, 0, len(policy.roles))
        learn_trees(trees, 0, len(policy.roles), label)


@inline
def _explain(batch: Batch, row: int, ensemble: Ensemble, policy: _Policy, common: int) -> None:
    """Share the credit for an alert among the columns, by each tree's say."""
    forest, stream, _, _ = ensemble
    decision, credits, booster = batch.decisions[row], policy.credits, policy.booster
    for tree in range(len(policy.roles)):
        credit_path(
            forest, stream, tree, decision, max(policy.stacker.weights[tree], 0.01), credits
        )
    scale_credits(credits, 1 - boosted_say(booster))
    credit_trees(booster, decision, common, booster.credits)
    scale_credits(booster.credits, boosted_say(booster))
    for column in range(len(credits)):
        credits[column] += booster.credits[column]
        booster.credits[column] = 0
    name_strongest(credits, stream, batch.reasons[row])


@inline
def _stride(stream: Stream, said: float) -> int:
    """Easy rows teach little, so one in a few stands for them all. The others get 0."""
    if said <= _EASY:
        return 1
    return _EASY_STRIDE if mix(1, stream.head[0].learned) % _EASY_STRIDE == 0 else 0


@inline
def _note_rare_row(
    batch: Batch, row: int, ensemble: Ensemble, policy: _Policy, common: int
) -> None:
    """Credit the fields on its path down one tree, and keep it for replays."""
    forest, stream, _, _ = ensemble
    label, learned, truths = int(batch.labels[row]), stream.head[0].learned, policy.decider.truths
    for column in range(len(policy.importances)):
        policy.importances[column] = policy.importances[column] * _IMPORTANCE_DECAY + 1e-30
    credit_path(forest, stream, mix(0, learned) % len(policy.roles), label, 1.0, policy.importances)
    # A class earns replays by how far it is below half the size of the commonest.
    rarity = max(1 - 2 * truths[label] / max(truths[common], 1e-30), 0.0)
    policy.owed[label] = min(policy.owed[label] + policy.replays * rarity, _MOST_OWED)
    remember(policy.rare_rows, label, batch, row, learned)


@RowKernel
def _advance(task: Handle, start: int) -> int:
    batch, ensemble, policy = unpin(task)
    forest, stream, votes, _ = ensemble
    trees, adwins, booster = pin(ensemble), pin(policy.adwins), pin(policy.booster)
    decider, members, has_boosted = policy.decider, len(policy.roles), len(policy.booster.reached)
    for row in range(start, len(batch.labels)):
        if is_short(forest):
            return row
        values, probabilities = batch.values[row], batch.probabilities[row]
        label, weight, common = int(batch.labels[row]), batch.weights[row], commonest(decider)
        # The online members vote. Their stack learns from what it said before it saw the label.
        read_row(stream, batch.values, row)
        score_trees(trees, 0, members)
        measure_distances(policy.neighbours, stream, values)
        _gather_inputs(votes, policy, common)
        stack(policy.stacker, policy.inputs, stream.class_weights, probabilities)
        is_own = label != NO_CLASS and not batch.foreign[row]
        stride = _stride(stream, probabilities[label]) if is_own else 0
        if stride and stream.class_weights[label]:
            learn_stack(policy.stacker, policy.inputs, probabilities, label, weight * stride)

        if has_boosted:
            boost(booster, values, probabilities)
        decision = batch.decisions[row] = choose(decider, probabilities, is_published(batch, row))
        if wants_reasons(batch, row, common):
            _explain(batch, row, ensemble, policy, common)
        if label == NO_CLASS:
            continue

        if is_own:
            if has_boosted:
                weigh_trees(booster, label, weight)
            count_decision(decider, decision, label, weight)
            count_truth(decider, label, weight)
        # The members learn.
        note_row(stream, label, weight)
        learned = stream.head[0].learned
        sample_row(policy.booster, batch, row, decider, mix(forest.head[0].seed, learned))
        add_neighbour(policy.neighbours, values, label)
        if label != common:
            _note_rare_row(batch, row, ensemble, policy, common)
        draw_poissons(policy.poissons, forest.head[0].seed, learned, votes.weights)
        votes.weights[members - 1] = 1
        for tree in range(members):
            votes.weights[tree] *= weight
        learn_trees(trees, 0, members, label)
        _renew_trees(trees, adwins, policy, label)
        if learned % _REPLAY_EVERY == 0:
            _replay(trees, policy)
        if needs_attention(policy.booster, learned):
            return row + 1
    return len(batch.labels)


class AdaptiveSIRUOS(DecidingLearner):
    """Trees of many ages, Naive Bayes, neighbours and boosted trees, stacked and calibrated.

    Parameters
    ----------
    decision
        What the predicted class is chosen for: the best macro `f1` or `balanced-accuracy`.
    cost_ratio
        Choose instead for the least cost, where a missed rare event costs this many false alarms.
    alert_share
        Choose instead to predict a rare class for this share of events, the likeliest ones.
    reasons
        Whether a prediction of a rare class names the fields that drove it.
    trees
        The number of steady trees, from eager to cautious.
    young_trees
        The number of trees that start anew at fixed ages, from 1,000 to 400,000 rows.
    evidence
        The log likelihood that a split must gain in the most eager tree. The most cautious one
        asks for four times as much.
    replays
        How many times a rare row may be taught again.
    neighbours
        The recent rows of each class that a row is compared with.
    drift
        Whether every other steady tree starts anew when its errors rise.
    memory_mb
        The memory budget.
    seed
        Makes the run repeatable.
    boosting
        Whether boosted trees, retrained from a sample of the rows, are among the members.

    Examples
    --------
    >>> model = AdaptiveSIRUOS(seed=1)
    >>> for amount in range(1000):
    ...     model.learn_one({"amount": amount % 100}, amount % 100 > 94)
    >>> model.predict_one({"amount": 98})
    True
    """

    former_defaults: ClassVar = {"boosting": False, "reasons": False}
    _kernel = _advance
    _first_row, _fewest_rare_rows, _first_say = 4_000, 50, 0.5

    def __init__(
        self,
        decision: Literal["f1", "balanced-accuracy"] = "f1",
        cost_ratio: float | None = None,
        alert_share: float | None = None,
        reasons: bool = True,
        trees: int = 11,
        young_trees: int = 12,
        evidence: float = 4,
        replays: float = 30,
        neighbours: int = 128,
        drift: bool = True,
        memory_mb: float = 128,
        seed: int | None = None,
        boosting: bool = True,
    ) -> None:
        check("trees", trees, 1, 100)
        check("young_trees", young_trees, 0, 100)
        check("evidence", evidence, 0.1, 1000)
        check("replays", replays, 0, _MOST_OWED)
        check("neighbours", neighbours, 0, _NEIGHBOUR_ROWS)
        self._roles, rules = _members(trees, young_trees, evidence, drift)
        super().__init__(rules, memory_mb, seed)
        self._set_aim(decision, cost_ratio, alert_share, reasons)
        self.trees, self.young_trees, self.evidence = trees, young_trees, evidence
        self.replays, self.neighbours, self.drift = replays, neighbours, drift
        self.boosting = boosting

    def importances(self) -> NDArray[np.float64] | None:
        """Each column's share of the credit for recent rare rows, once a tree has split."""
        if self._policy is None:
            return None
        credits: NDArray[np.float64] = self._policy.importances.clip(0)
        return credits / credits.sum() if credits.sum() > 1e-9 else None

    def _policy_state(self) -> State:
        state = super()._policy_state()
        for scratch in state["inputs"], *map(state["neighbours"].get, ("scales", "distances")):
            scratch[:] = 0  # What the last row left there would tell equal states apart.
        return state

    def _make_policy(self, old: Layout, state: State) -> _Policy:
        if state:
            vars(self)["boosting"] = "booster" in state  # A model never gains or loses it.
        classes, columns = self._layout.classes, len(self._layout.categories)
        members, width = len(self._roles), padded(len(self._roles))
        # Trees that take replays overrate rare classes, so they start with less say.
        says = np.pad(np.where(self._roles["replayed"], 0.15, 1), (0, width - members))
        weights = np.concatenate([says, says / 2, np.zeros(LANES)]) / says.sum()
        affordable = int(self.memory_mb * 2**20 / 16 / (8 * max(classes, 2) * (columns + 2)))
        near = min(self.neighbours, _NEIGHBOUR_ROWS // max(classes, 1), affordable + 1)
        remembered = max(min(_REMEMBERED_ROWS, affordable), 1)
        policy = _Policy(
            replays=float(self.replays),
            roles=self._roles,
            poissons=poisson_table(np.ones(members)),
            stacker=make_stacker(weights, classes),
            decider=make_decider(*self._aim, classes),
            adwins=make_adwins(members),
            owed=zeros("f8", classes),
            importances=zeros("f8", columns),
            rare_rows=make_memory(classes, remembered, columns, state.get("rare_rows")),
            neighbours=make_neighbours(
                classes, columns, -(-near // BLOCK) * BLOCK, state.get("neighbours")
            ),
            booster=self._make_booster(state.get("booster"), self.boosting),
            inputs=zeros("f4", classes, len(weights)),
            credits=zeros("f8", columns),
        )
        return carry(policy, state, "rare_rows", "neighbours", "booster")


def _members(steady: int, young: int, evidence: float, drift: bool) -> tuple[Array, list[Rule]]:
    """Each member's role and rule. Steady trees are watched for drift and take replays in turn."""
    roles = [(0, int(drift and tree % 2 == 0), tree % 2) for tree in range(steady)]
    # Lives are odd and unrelated, so that trees do not start anew together.
    roles += [(int(life) | 1, 0, 1) for life in np.geomspace(_SHORTEST_LIFE, _LONGEST_LIFE, young)]
    needs = [*np.geomspace(evidence, 4 * evidence, steady), *[evidence] * young]
    # Replayed rows repeat their evidence, so a tree that takes them asks for more.
    rules = [
        Rule(grace=100 if replayed else 50, min_branch=1e-4, evidence=need * (1 + 1.5 * replayed))
        for (_, _, replayed), need in zip(roles, needs, strict=True)
    ]
    return np.array([*roles, (0, 0, 0)], _ROLE), [*rules, NAIVE_BAYES]
