"""Say which option is probably wrong when a stream gives too little to learn from."""

from collections import Counter
from collections.abc import Collection, Sequence

from siruos.errors import Cause, RefusalError
from siruos_schemas.messages import Metrics
from siruos_worker.config import WorkerConfig

_ENOUGH = 1000
_MANY_CLASSES = 64
_RARE_SHARE = 0.05
_FEW_RARE_ROWS = 1000
_SUSPECTS = {
    Cause.FORMAT: "--topic, which must hold JSON objects or messages of a Schema Registry",
    Cause.REGISTRY: "--schema-registry",
    Cause.SIZE: "--topic, whose messages are too large",
    Cause.FIELDS: "--ignore, which can leave out whole objects",
    Cause.LABEL: "--label-field, which must name a field with few values",
    Cause.ID: "--id-field",
}
_ONE_MODEL = "With --models 1, one model learns from all partitions."


def find_hints(
    config: WorkerConfig,
    totals: Counter[str],
    classes: int,
    caught_up: bool,
    refusal: RefusalError | None,
) -> dict[str, str]:
    """Hints by kind, from the counts of all of a worker's partitions."""
    events, dead, unmatched = totals["events"], totals["dead_letters"], totals["unmatched_labels"]
    if not caught_up and events + dead < _ENOUGH:
        return {}
    options, hints = config.options, {}
    ids = "--id-from-key" if config.id_from_key else f"--id-field (now {options.id_field!r})"
    if refusal and dead > 4 * events:
        hints["dead letters"] = (
            f"Nearly every message is a dead letter. Check {_SUSPECTS[refusal.cause]}. "
            f"The last reason: {refusal}"
        )
    elif totals["refused_labels"] > max(totals["labelled"], 10):
        hints["refused labels"] = f"Most labels are refused. Check {_SUSPECTS[Cause.LABEL]}."
    elif classes >= _MANY_CLASSES:
        hints["classes"] = f"The labels have very many values. Check {_SUSPECTS[Cause.LABEL]}."
    elif events and not totals["labelled"]:
        labels = f"--label-field (now {options.label_field!r})"
        if totals["waiting"] or totals["expired"] or totals["evicted"]:
            late = f"and {ids}" if config.label_topic else "or name their topic with --label-topic"
            advice = f"If labels should have come by now, check {labels} {late}."
        else:
            advice = f"No event has an id to join one by, either. Check {labels} and {ids}."
        hints["no labels"] = f"No event has had a label, so nothing is learned. {advice}"
    if unmatched > max(totals["joined"], 10):
        advice = f"Check {ids}, --label-wait and --max-waiting."
        if not config.label_topic:
            advice += f" If labels have other keys than events, add --label-topic {config.topic}."
        hints["unmatched"] = f"Most late labels match no event. {advice}"
    return hints


def key_hints(entities: set[str], split: set[str]) -> dict[str, str]:
    """Models that share rare rows lose little, as long as some entity stays with one of them."""
    if not entities or entities - split:
        return {}
    names = " or ".join(sorted(entities))
    return {
        "split": f"Events go to a model by their Kafka key, which is not {names}, so each model "
        "sees only a part of every history. Key the topic by one of them, or use --models 1."
    }


def partition_hints(
    windows: Sequence[Metrics], labelled: float, split: Collection[str]
) -> dict[str, str]:
    """What it costs that each of several partitions has its own model.

    `windows` has the last window of some of them, and `labelled` is the mean count of their labels.
    """
    hints = {}
    supports: Counter[object] = Counter()
    for window in windows:
        supports.update({one["label"]: one["support"] for one in window.scores["per_class"]})
    if len(supports) > 1 and supports.total():
        share = min(supports.values()) / supports.total()
        if share < _RARE_SHARE and share * labelled < _FEW_RARE_ROWS:
            hints["starved"] = (
                "Each partition has a model of its own, which has seen few events of the rarest "
                f"class. {_ONE_MODEL}"
            )
    if split:
        hints["split"] = (
            f"The topic is not keyed by {' or '.join(sorted(split))}, so each partition's model "
            f"sees only a part of each one's history. {_ONE_MODEL}"
        )
    return hints
