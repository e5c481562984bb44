"""The JSON messages that a worker publishes.

Decode one with `msgspec.json.decode(value, type=Prediction)`. Readers must ignore fields that
they do not know. `python -m siruos_schemas.json_schema` writes these types as JSON Schema.
"""

from typing import Literal, NotRequired, TypedDict

from msgspec import Struct

Label = bool | int | float | str


class Explanation(Struct, gc=False):
    """One reason for a prediction. The value is null if it is missing, id-like or free text.

    `direction` says whether the value is above or below the field's mean. `share` is the field's
    part of the credit, and `text` says it all in a sentence.
    """

    field: str
    value: Label | None
    direction: str
    share: float
    text: str


class Prediction(Struct, omit_defaults=True, gc=False):
    """What one learner said of one event before it knew the label. It has the event's key.

    id: the event's id as it arrived, or null.
    partition, offset: where the event is in the input topic.
    prediction: a label, in the JSON type that it first came in. Null before the first label.
    probabilities: one for each class so far. The key of a number or boolean is its JSON text.
    reasons: the fields that drove an alert, strongest first, if the learner gives them.
    explanations: the same in full.
    champion: true if the learner is the application's champion, and else left out.
    version: the number of the last change that the model had applied. Left out if 0.
    """

    id: Label | None
    partition: int
    offset: int
    learner: str
    prediction: Label | None
    probabilities: dict[str, float]
    reasons: list[str] | None = None
    explanations: list[Explanation] | None = None
    champion: bool = False
    version: int = 0


class Histogram(TypedDict):
    """How often each bin of a class's probability held that class, and how often another."""

    bins: list[int]
    positives: list[int]
    negatives: list[int]


class Counts(TypedDict):
    """Counts that can be added up over windows and partitions, after aligning their classes.

    `confusion` is truth by prediction, and `unpredicted` counts null predictions by truth.
    """

    classes: list[Label]
    confusion: list[list[int]]
    unpredicted: list[int]
    log_loss_sum: float
    log_loss_rows: int
    histograms: list[Histogram]
    before_labels: NotRequired[list[int]]


class ClassScores(TypedDict):
    """The scores of one class. An undefined score is null."""

    label: Label
    support: int
    precision: float | None
    recall: float | None
    f1: float | None
    average_precision: float | None


class Top(TypedDict):
    """How the rare class fares among a share of the rows, those with the highest scores."""

    share: float
    precision: float | None
    recall: float | None


class Scores(TypedDict):
    """The scores of one window, as fractions. An undefined score is null."""

    rows: int
    accuracy: float | None
    macro_f1: float | None
    moa_f1: float | None
    balanced_accuracy: float | None
    g_mean: float | None
    kappa: float | None
    mcc: float | None
    average_precision: float | None
    log_loss: float | None
    rare_class: Label | None
    per_class: list[ClassScores]
    before_labels: NotRequired[int]
    roc_auc: NotRequired[float | None]
    top: NotRequired[list[Top]]


class Metrics(Struct, kw_only=True):
    """How one learner did on one window of a model's events. Every run gives the same.

    A provisional window, some of whose labels are not due yet, comes again under its number.

    partition, window: the model's number, and the window's, from 0.
    baseline: the counts of `tally`, for predicting the previous label.
    drifts: ensemble members replaced for drift during the window.
    importances: each field's share of the model's decisions, for the largest 100, or null.
    pending: the events whose labels are still due.
    """

    partition: int
    window: int
    learner: str
    scores: Scores
    tally: Counts
    baseline: Counts
    drifts: int
    importances: dict[str, float] | None
    provisional: bool = False
    pending: int = 0


class Alerts(Struct, kw_only=True):
    """What one learner said in a window. An alert is any prediction but its usual one.

    A score is the probability of not being `usual_class`. `scores` is their histogram, cut at the
    message's `score_edges`. `unpredicted` counts null predictions.
    """

    usual_class: Label | None
    alerts: int
    unpredicted: int
    mean_score: float | None
    scores: list[int]


class Move(Struct, kw_only=True):
    """How far a field has left the range of its earlier windows, as a share of the events."""

    field: str
    what: Literal["missing", "values"]
    distance: float
    alarm: bool
    text: str


class Traffic(Struct, kw_only=True):
    """One window of a model's events, judged without labels. Every run gives the same."""

    partition: int
    window: int
    events: int
    score_edges: list[float]
    learners: dict[str, Alerts]
    moved: list[Move]


class Status(Struct, kw_only=True):
    """How a partition is getting on. Its counts run from the application's first start.

    partition: the model's number.
    worker, timestamp: HOST:PID, and seconds since 1970.
    state: `restoring` while it replays, and `stalled` if it has had lag, or no leader, and no
        progress for --stall-after.
    offset, lag: how far the partition is published, and the offsets beyond that. With a merge,
        model 0's lag includes all that is not merged yet.
    events_per_second: since the last status.
    latency_seconds: since then, the longest time from a batch's first record timestamp to its
        commit, or null.
    model_bytes: by learner.
    waiting, joined and the like: what became of late labels and their events (docs/labels.md).
    hints: which option is probably wrong, if any seems to be.
    labels_stopped, lacking_fields, alarms: what fails the worker's /modelz.
    traffic: the last traffic message.
    retired: whether the model gets only labels, since the application was given fewer models.
    """

    partition: int
    worker: str
    timestamp: float
    state: Literal["restoring", "running", "stalled"]
    offset: int
    lag: int
    events_per_second: float
    latency_seconds: float | None
    snapshot_age_seconds: float | None
    model_bytes: dict[str, int]
    events: int
    labelled: int
    waiting: int
    joined: int
    duplicate_labels: int
    unmatched_labels: int
    expired: int
    evicted: int
    defaulted: int
    dead_letters: int
    hints: list[str]
    corrected: int = 0
    refused_labels: int = 0
    labels_stopped: bool = False
    lacking_fields: list[str] = []
    alarms: list[Move] = []
    traffic: Traffic | None = None
    retired: bool = False


class DeadLetter(Struct, kw_only=True):
    """A message that could not be used: where it is, why, and how its value starts.

    `value` is the first 16 KiB as text, with \\xNN for bytes that are not UTF-8, or null for an
    empty value. The whole message is still at `topic`, `partition` and `offset`.
    """

    topic: str
    partition: int
    offset: int
    reason: str
    value: str | None


class Answer(Struct, kw_only=True, gc=False):
    """What `siruos serve` says of one event. The keys mean what they do in a prediction."""

    id: Label | None
    learner: str
    prediction: Label | None
    probabilities: dict[str, float]
    reasons: list[str]
    explanations: list[Explanation]
    version: int


class Problem(Struct):
    """Why `siruos serve` refused a request."""

    error: str
