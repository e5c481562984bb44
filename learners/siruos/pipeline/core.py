"""Messages in, predictions and metrics out. It knows nothing of Kafka and reads no wall clock.

The outputs and the state follow from the sequence of messages alone, however it is batched.
"""

import copy
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from itertools import pairwise
from typing import Any

from siruos.adapters.record_learner import AnyLearner, Record, RecordLearner
from siruos.engine.contract import Rows, Scores, State
from siruos.entities.memory import EntityMemory
from siruos.errors import RefusalError, SiruosError
from siruos.labels.join import Counts
from siruos.monitoring import Monitor, watched
from siruos.options import ADJUSTABLE, Options, check_same_options, options_state
from siruos.pipeline.columns import Columns
from siruos.pipeline.guest import Guest
from siruos.pipeline.intake import Intake
from siruos.pipeline.migration import VERSION, migrated
from siruos.pipeline.output import Output, Predictions, Scored, listed, publish
from siruos.pipeline.panel import Panel
from siruos.pipeline.reasons import Explainer
from siruos.pipeline.scorer import Scorer, Standing
from siruos.pipeline.segments import Prepared, Publication, Segment, Segmenter
from siruos.pipeline.sharing import Sharing
from siruos.pipeline.windows import Scoreboard, Window
from siruos.reading.encoder import Encoder
from siruos.reading.messages import Message, Messages, pick, pluck_all, select
from siruos.reading.values import Label
from siruos.storage import saved


class Pipeline:
    """Several learners on one stream."""

    def __init__(
        self,
        learners: Mapping[str, AnyLearner],
        options: Options,
        threads: Mapping[str, Executor] | None = None,
        *,
        corrections: bool = False,
        peers: int = 0,
        monitor: bool = False,
        explain: bool = True,
    ) -> None:
        """`threads` gives each learner an executor of one thread.

        With `corrections`, an event stays open to another label for all of its wait. `peers` is the
        number of other pipelines that get the same labels and other events. With `monitor`, the
        output has figures that need no labels, and with `explain` the reasons for alerts.
        """
        self.options = options
        self._panel = Panel(threads)
        self.learners, self.scorers = self._panel.learners, self._panel.scorers
        self._corrections, self._peers, self._explain = corrections, peers, explain
        self._segmenter = Segmenter()
        self._scoreboard = Scoreboard()
        self._sharing = Sharing()
        self._monitor = Monitor() if monitor else None
        self._readings: dict[str, str] = {}
        self._revision = 0
        self._take_fields(Encoder(options.categorical, options.numeric, options.ignore), None)
        for name, learner in learners.items():
            self.add_learner(name, learner)

    @property
    def counts(self) -> Counts:
        return self.intake.join.counts

    @property
    def waiting(self) -> int:
        return self.intake.join.waiting

    @property
    def labels_stopped(self) -> bool:
        """Whether reports have stopped coming, so that learning is held."""
        return self.intake.join.stopped

    @property
    def nbytes(self) -> dict[str, int]:
        return {name: learner.nbytes for name, learner in self.learners.items()}

    def fields(self) -> dict[str, str]:
        """How each field is being read."""
        return self.intake.encoder.readings() | self.intake.entities.readings()

    def entities(self) -> list[str]:
        """The fields, and pairs of them, whose values are remembered."""
        return list(self.intake.entities.plan.stage.entities)

    def lacking_fields(self) -> list[str]:
        """The fields that the models rely on, and that recent events lack."""
        return self.intake.encoder.lacking()

    def open_window(self) -> Window | None:
        """The window that is not full yet, if it has any labelled rows."""
        closing = Publication(self.intake.join.open_window(), self.intake.encoder.classes.labels)
        standings = {
            name: one.standing(self.intake.columns()) for name, one in self.scorers.items()
        }
        window = self._scoreboard.report(closing, standings, self.intake.columns().names)
        return window if window.baseline.rows else None

    def add_learner(self, name: str, learner: AnyLearner, model: State | None = None) -> None:
        """With a saved `model`, the learner goes on from it, however that reads fields."""
        scorer = Scorer(learner)
        if model is not None:
            if name not in model["learners"] and len(model["learners"]) > 1:
                raise SiruosError(f"The saved model has several learners, and none is {name!r}.")
            stored = model["learners"].get(name) or next(iter(model["learners"].values()))
            saved.check_same(name, stored, learner, "the saved model", but="seed")
            scorer.restore(copy.deepcopy(stored))
            if not isinstance(learner, RecordLearner):
                scorer.guest = scorer.guest or Guest.of(model)
        self._panel.add(name, scorer)
        self._scoreboard.add_learner(name, learner.drifts)
        self._serve_learners()

    def reconfigure(self, options: Options) -> None:
        """Go on with other values of the `ADJUSTABLE` options. The rest must be the same."""
        check_same_options(options, options_state(self.options), but=ADJUSTABLE)
        self.intake.configure(options, self._corrections, self._peers)
        self.options = options
        self._serve_learners()

    def set_peers(self, peers: int) -> None:
        self._peers = peers
        self.reconfigure(self.options)

    @property
    def learning(self) -> bool:
        return self.intake.learning

    def set_learning(self, learning: bool) -> None:
        """Pause or resume. Labels that come in a pause count in the metrics, and teach nothing."""
        self.intake.learning = learning

    def set_decision(self, name: str, settings: Mapping[str, str]) -> None:
        """Change what a learner decides for. The settings are text, as in `--learner`."""
        self._panel.set_decision(name, settings)

    def suggest_time_field(self, name: str | None) -> None:
        """Take a producer's word on where its events have their time, or that they have none."""
        if not self.intake.time_field and not self.counts.events:
            self.intake.time_field, self.intake.counts_events = name, name is None

    def _take_fields(self, encoder: Encoder, model: State | None) -> None:
        options = self.options
        if model is None:
            entities = EntityMemory(options)
        else:
            entities = EntityMemory.from_state(model.get("entities"), options, encoder)
        self.intake = Intake(options, encoder, entities, self._corrections, self._peers)
        self.intake.time_field = options.time_field or (model or {}).get("time_field")

    def _serve_learners(self) -> None:
        takers = [one for one in self.learners.values() if isinstance(one, RecordLearner)]
        self.intake.with_records = bool(takers)
        self._segmenter.keep_records = any(learner.learns for learner in takers)
        for learner in takers:
            self.intake.encoder.spell(learner.spellings())
            if known := learner.known_classes():
                self._segmenter.shown = self.intake.know(known)
        for scorer in self.scorers.values():
            scorer.expect_default(self.intake.default, self.intake.join.rate)

    def process(
        self,
        messages: Messages,
        *,
        keys: Sequence[str | None] | None = None,
        timestamps: Sequence[int] | None = None,
        from_label_topic: Sequence[bool] | None = None,
        shared: Sequence[bool] | None = None,
    ) -> Output:
        """Score the events among the messages, and learn from the labels.

        `keys` are ids to use in place of the id field. `timestamps` are in milliseconds, and are
        the events' times unless there is a time field. `shared` marks the messages of peers.
        """
        output, sharing = Output(), self._sharing
        if not (self._peers or shared or sharing.inbox):
            sharing.count(len(messages))
            self._take(messages, keys, timestamps, from_label_topic, output)
        else:
            for own, closes in sharing.stretches(messages, shared):
                self._take(
                    select(messages, own),
                    keys and pick(keys, own),
                    timestamps and pick(timestamps, own),
                    from_label_topic and pick(from_label_topic, own),
                    piece := Output(),
                )
                output.extend(piece, own)
                if closes:
                    self._take_shared()
        revision = self.intake.encoder.revision + self.intake.entities.revision
        if self._revision != revision:
            self._revision, readings = revision, self.fields()
            output.fields = {
                name: text for name, text in readings.items() if text != self._readings.get(name)
            }
            self._readings = readings
        return output

    def _take(
        self,
        messages: Messages,
        keys: Sequence[str | None] | None,
        timestamps: Sequence[int] | None,
        from_label_topic: Sequence[bool] | None,
        output: Output,
    ) -> None:
        for item in self.intake.read_messages(messages, keys, timestamps, from_label_topic):
            if isinstance(item, Prepared):
                self.start(item, output.shared)(output)
            else:
                output.rejections.append(item)

    def _take_shared(self) -> None:
        intake, letters, self._sharing.inbox = self.intake, self._sharing.inbox, []
        if self._peers:
            self._sharing.judge(intake.class_counts, intake.default)
        if letters and intake.learning:
            rows = intake.read_shared(letters)
            self._run(rows, [], list(intake.encoder.classes.labels), intake.columns())()

    def score(self, events: list[Message], timestamps: Sequence[int] | None = None) -> Output:
        """What each event would be told if it came next. Nothing changes."""
        output, intake = Output(), self.intake
        try:
            rows, records = intake.peek(events, timestamps)
        except RefusalError as error:
            if len(events) == 1:
                return Output(rejections=[(0, error)])
            for start, stop in pairwise([0, len(events) // 2, len(events)]):
                part = self.score(events[start:stop], timestamps and timestamps[start:stop])
                output.extend(part, range(start, stop))
            return output
        classes, columns = list(intake.encoder.classes.labels), intake.columns()
        said = self._publish(self._run(rows, records, classes, columns)(), rows, classes, columns)
        ids = pluck_all(events, self.options.id_field)
        return Output([Scored(range(len(events)), ids, classes, said)])

    def start(self, batch: Prepared, shared: list[bytes] | None = None) -> Callable[[Output], None]:
        """Hand a batch to the learners. Calling the result collects what they said.

        The next batch may be read and started first, but batches are collected in order. Messages
        for peers are added to `shared`.
        """
        started = []
        for item in self._segmenter.cut(batch):
            if isinstance(item, Segment):
                answers = self._run(item.rows, item.records, item.classes, batch.columns)
                started.append(partial(self._collect, batch, item, answers))
            else:
                answers = self._panel.ask(Scorer.standing, batch.columns)
                started.append(partial(self._report, batch, item, answers))
        if self._peers and shared is not None:
            shared += self._sharing.letters(
                batch, self._segmenter.values, self.intake.entities.traces
            )
        self._segmenter.tidy(self.intake.join)

        def collect(output: Output) -> None:
            for one in started:
                one(output)

        return collect

    def _run(
        self, rows: Rows, records: list[Record], classes: list[Label], columns: Columns
    ) -> Callable[[], dict[str, Any]]:
        rows.foreign_share, rare = (
            1 / (self._peers + 1),
            self._sharing.rare if self._peers else None,
        )
        return self._panel.ask(Scorer.run, rows, records, classes, columns, rare)

    def _publish(
        self, scores: dict[str, Scores], rows: Rows, shown: list[Label], columns: Columns
    ) -> dict[str, Predictions]:
        words = Explainer(columns, self.intake.entities) if self._explain else None
        return {
            name: publish(one, rows, len(shown), columns.names, words)
            for name, one in scores.items()
        }

    def _collect(
        self,
        batch: Prepared,
        segment: Segment,
        answers: Callable[[], dict[str, Scores]],
        output: Output,
    ) -> None:
        scores, steps, shown = answers(), segment.steps, segment.shown
        if segment.new.start == segment.new.stop:
            return
        self._scoreboard.note(steps, scores)
        events = slice(None) if segment.rows.late is None else steps["is_event"]
        said = self._publish(scores, segment.rows, shown, batch.columns)
        positions = listed(steps["position"][events] + batch.start)
        output.scored.append(Scored(positions, batch.ids[segment.new], shown, said))
        if self._monitor:
            columns, rows, stage = batch.columns, segment.rows, self.intake.entities.plan.stage
            fields = watched(columns.names, columns.sources, rows.layout.categories, stage)
            output.traffic += self._monitor.see(rows.values[events], *fields, shown, said)

    def _report(
        self,
        batch: Prepared,
        publication: Publication,
        answers: Callable[[], dict[str, Standing]],
        output: Output,
    ) -> None:
        window = self._scoreboard.report(publication, answers(), batch.columns.names)
        window.position += batch.start
        if window.baseline.rows:
            output.windows.append(window)

    def start_from(self, model: State) -> None:
        """Begin with a saved model's fields, classes and learners, before the first message.

        The model's field overrides go on. The options may add overrides for new fields, and may
        ignore any field.
        """
        stored = model["encoder"]
        rules = {
            name: list(dict.fromkeys([*patterns, *getattr(self.options, name)]))
            for name, patterns in stored["rules"].items()
        }
        encoder = Encoder.from_state(stored | {"rules": rules})
        encoder.check_rules()
        self._segmenter.shown = list(encoder.classes.labels)
        self._take_fields(encoder, model)
        self.intake.start_trained(model.get("history"))
        self.restore_learners(model)

    def restore_learners(self, model: State) -> None:
        """Give the learners their states in a model that reads fields as this pipeline does."""
        for name in self.learners.keys() & model["learners"].keys():
            self.scorers[name].restore(copy.deepcopy(model["learners"][name]))
            self._scoreboard.count_drifts_from(name, self.learners[name].drifts)
        self._serve_learners()

    def model(self, learned: bool = True) -> State:
        """A copy of what is learned, without waiting events. The learners' states are optional."""
        intake = self.intake
        model = saved.model_of(
            intake.encoder, self.learners if learned else {}, intake.entities, intake.time_field
        )
        for name, scorer in self.scorers.items():
            model["learners"].setdefault(name, {}).update(scorer.extras())
        return model | {"history": intake.history()}

    def get_state(self) -> State:
        """A copy of everything, which is safe to use on another thread."""
        return self.model() | {
            "version": VERSION,
            "options": options_state(self.options),
            "counts": dataclasses.asdict(self.counts),
            "readings": self.fields(),
            "decided": self._panel.decided(),
            "sharing": self._sharing.get_state(),
            "intake": self.intake.get_state(),
            "segments": self._segmenter.get_state(),
            "scoreboard": self._scoreboard.get_state(),
            "monitor": self._monitor and self._monitor.get_state(),
        }

    def set_state(self, state: State, drop: Collection[str] = ()) -> None:
        """Make a fresh pipeline continue. A learner that the state lacks starts untrained."""
        check_same_options(self.options, state["options"])
        state = migrated(state)
        kept = self._panel.resume(state, drop)
        self._take_fields(Encoder.from_state(state["encoder"]), state)
        self.intake.set_state(state["intake"])
        self._segmenter.set_state(state["segments"])
        self._scoreboard.set_state(state["scoreboard"], kept)
        if state["sharing"]:
            self._sharing.set_state(state["sharing"])
        if self._monitor and state["monitor"]:
            self._monitor.set_state(state["monitor"])
        self._serve_learners()


def options_to_resume(state: State, wanted: Options) -> Options:
    """The options under which a state replays as it first ran. `reconfigure` to `wanted` after."""
    stored = {name: state["options"].get(name) for name in ADJUSTABLE}
    if stored.items() <= options_state(wanted).items():
        return wanted
    stored["ignore"] = tuple(stored["ignore"])
    return dataclasses.replace(wanted, **stored)
