import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from siruos.options import Options
from siruos.pipeline.core import Pipeline, options_to_resume
from tests.pipeline.helpers import Spy, closed, published, spied, stored

DAY = 86_400_000


def event(id_, x=0.5):
    return {"id": id_, "x": x, "y": 1.5, "z": 2.5}


def label(id_, value="fraud", **extra):
    return {"id": id_, "label": value, **extra}


def learned(spy):
    return [(values[0], number) for values, number, _ in spy.learned]


def test_a_late_label_teaches_its_event_and_gets_no_prediction():
    pipeline, spy = spied()
    output = pipeline.process([event(1, 0.1), event(2, 0.2), label("2"), label(1.0, "ok")])
    assert [id_ for id_, *_ in published(output)] == [1, 2]
    assert [(values[0], *rest) for values, *rest in spy.learned] == [(0.2, 0, True), (0.1, 1, True)]
    assert (pipeline.waiting, pipeline.counts.joined) == (0, 2)


def test_a_backlog_of_labels_before_their_events_is_joined():
    pipeline, spy = spied()
    pipeline.process([label(id_, id_ % 2) for id_ in range(3000)])
    output = pipeline.process([event(id_, id_ + 0.5) for id_ in range(3000)])
    assert learned(spy) == [(id_ + 0.5, id_ % 2) for id_ in range(3000)]
    assert len(published(output)) == pipeline.counts.joined == 3000


@pytest.mark.parametrize("twice", [label(1), label(1, reviewed="today")])
def test_the_same_label_twice_is_learned_once(twice):
    pipeline, spy = spied()
    output = pipeline.process([event(1), twice, twice])
    assert len(spy.learned) == len(published(output)) == pipeline.counts.duplicate_labels == 1


def test_the_extra_fields_of_a_label_are_no_features():
    pipeline, spy = spied()
    messages = [event(1), label(1, score=9), label(2, score=8), event(2), event(3) | {"label": 1}]
    assert [id_ for id_, *_ in published(pipeline.process(messages))] == [1, 2, 3]
    assert len(spy.learned) == 3 and list(pipeline.fields()) == ["x", "y", "z"]


def test_anything_on_the_label_topic_is_a_label():
    pipeline, spy = spied()
    messages = [label(1, a=1, b=2), event(1), {"id": 2}, {"label": 1}]
    output = pipeline.process(messages, from_label_topic=[True, False, True, True])
    assert learned(spy) == [(0.5, 0)]
    assert [str(reason) for _, reason in output.rejections] == [
        "This late label has no 'label'.",
        "This late label has no id in 'id'.",
    ]


def test_the_id_and_label_may_be_nested_and_are_no_features():
    pipeline, spy = spied(id_field="meta.ref", label_field="meta.verdict.fraud")
    late = {"meta": {"ref": "a", "verdict": {"fraud": True}}}
    inline = {"meta": {"ref": "b", "verdict": {"fraud": False}, "x": 2.5}}
    output = pipeline.process([late, {"meta": {"ref": "a", "x": 1.5}}, inline])
    assert learned(spy) == [(1.5, 0), (2.5, 1)] and list(pipeline.fields()) == ["meta.x"]
    assert len(published(output)) == 2


def test_the_id_may_be_the_key():
    pipeline, spy = spied()
    pipeline.process([{"x": 0.5}, {"x": 1.5}, {"label": 1}], keys=["k", None, "k"])
    assert learned(spy) == [(0.5, 0)] and pipeline.waiting == 0


def test_an_event_that_brings_its_label_is_scored_though_its_id_is_waiting():
    pipeline, spy = spied()
    messages = [event(row % 50) | ({"label": row % 2} if row >= 50 else {}) for row in range(2050)]
    assert len(published(pipeline.process(messages))) == 2050 and len(spy.learned) == 2000


def test_the_label_topic_may_have_fields_of_its_own_or_no_label_at_all():
    named, spy = spied(label_id_field="payment.ref", label_value_field="outcome")
    late = {"id": "case-1", "payment": {"ref": 2}, "outcome": "fraud"}
    named.process([event(1, 0.1), event(2, 0.2), late], from_label_topic=[False, False, True])
    assert learned(spy) == [(0.2, 0)]
    bare, spy = spied(label_value="true", default_label="false")
    messages = [event(1, 0.1), {"id": 1, "reason": "stolen"}, *map(event, range(2, 6))]
    output = bare.process(messages, from_label_topic=[False, True, *[False] * 4])
    assert learned(spy)[:2] == [(0.1, 0), (0.1, 1)] and output.scored[-1].classes == [False, True]


def test_metrics_score_the_prediction_that_was_published():
    pipeline, _ = spied(window=3)
    first = [event(0) | {"label": "ok"}, event(1), event(2) | {"label": "fraud"}, label(1, "fraud")]
    (window,) = pipeline.process(first).windows
    assert window.position == 3 and not window.provisional
    for tally in window.learners["spy"].tally, window.baseline:
        assert tally.confusion.tolist() == [[0, 0], [2, 0]] and tally.unpredicted.tolist() == [1, 0]


def test_a_correction_is_learned_counted_and_reflected_in_the_final_window():
    pipeline = Pipeline({"spy": (spy := Spy())}, Options(window=2, label_wait=60), corrections=True)
    reviewed = [event(0) | {"label": "ok"}, event(1, 0.1), label(1, "ok"), label(1, "ok")]
    (first,) = pipeline.process(reviewed, timestamps=[DAY] * 4).windows
    later = [label(1, "fraud"), *(event(id_) for id_ in range(2, 32)), label(1, "ok")]
    (final,) = pipeline.process(later, timestamps=[DAY] * 11 + [DAY + 90_000] * 21).windows
    assert learned(spy)[1:] == [(0.1, 0), (0.1, 1)]
    counts = pipeline.counts
    assert (counts.joined, counts.corrected, counts.duplicate_labels) == (1, 1, 2)
    assert [(one.index, one.provisional) for one in (first, final)] == [(0, True), (0, False)]
    assert first.learners["spy"].tally.confusion.tolist() == [[1]]
    assert final.learners["spy"].tally.confusion.tolist() == [[0, 0], [1, 0]]


def test_an_event_gives_way_to_max_waiting_newer_ones():
    pipeline, spy = spied(max_waiting=10)
    pipeline.process([event(id_) for id_ in range(25)] + [label(0), label(24)])
    assert (pipeline.waiting, pipeline.counts.evicted, len(spy.learned)) == (9, 15, 1)
    pipeline.process([label(id_) for id_ in range(100, 120)])
    assert pipeline.counts.unmatched_labels == 11


@pytest.mark.parametrize(("positive", "default"), [(1, 0), ("1", "0"), (True, 0)])
def test_an_unreported_event_becomes_the_default_when_its_time_is_up(positive, default):
    pipeline, spy = spied(label_wait=86_400, default_label="0")
    messages = [
        *(event(id_, id_ + 0.5) for id_ in range(10)),
        label(3, positive),
        label(99, positive),
    ]
    pipeline.process(messages, timestamps=[DAY] * 12)
    pipeline.process([event(id_) for id_ in range(10, 20)], timestamps=[2 * DAY - 100_000] * 10)
    assert pipeline.counts.expired == 0
    assert learned(spy)[:10] == [(id_ + 0.5, int(id_ == 3)) for id_ in range(10)]
    output = pipeline.process([event(id_) for id_ in range(20, 40)], timestamps=[2 * DAY] * 20)
    assert output.scored[-1].classes == [default, positive]
    counts = pipeline.counts
    assert (counts.expired, counts.defaulted, pipeline.waiting) == (9, 9, 30)


@pytest.mark.parametrize("wild", [-1, 0, DAY, 103 * DAY, 10**15])
@pytest.mark.parametrize("place", [0, 50])
def test_five_wild_timestamps_expire_nothing_and_block_nothing(wild, place):
    pipeline, _ = spied(label_wait=86_400)
    timestamps = [100 * DAY + second for second in range(100)]
    timestamps[place : place + 5] = [wild] * 5
    pipeline.process([event(id_) for id_ in range(100)], timestamps=timestamps)
    assert pipeline.counts.expired == 0
    pipeline.process([event(id_) for id_ in range(100, 400)], timestamps=[102 * DAY] * 300)
    assert (pipeline.counts.expired, pipeline.waiting) == (100, 300)


def test_a_clock_that_is_wrong_for_long_counts_as_no_time():
    pipeline, _ = spied(label_wait=86_400)
    days = [100] * 100 + [20_000] * 5000 + [100] * 500
    pipeline.process([event(id_) for id_ in range(5600)], timestamps=[DAY * day for day in days])
    assert pipeline.counts.expired == 0
    pipeline.process([event(id_) for id_ in range(5600, 5620)], timestamps=[102 * DAY] * 20)
    assert pipeline.counts.expired == 5600


def test_a_run_of_lagging_events_shortens_no_other_wait():
    pipeline, _ = spied(label_wait=86_400)
    minutes = [*range(1000), *range(0, 1000, 5), *range(1000, 1430)]
    timestamps = [DAY + 60_000 * minute for minute in minutes]
    pipeline.process([event(id_) for id_ in range(len(minutes))], timestamps=timestamps)
    later = [DAY + 60_000 * minute for minute in range(1430, 1940)]
    pipeline.process([event(-time) for time in later], timestamps=later)
    assert pipeline.counts.expired == pytest.approx(500, abs=10)


def test_a_clock_that_was_ahead_for_a_while_holds_up_no_later_event():
    pipeline, _ = spied(label_wait=86_400)
    minutes = [*range(100), *[4000] * 20, *range(100, 2100)]
    timestamps = [DAY + 60_000 * minute for minute in minutes]
    pipeline.process([event(id_) for id_ in range(len(minutes))], timestamps=timestamps)
    assert pipeline.counts.expired == pytest.approx(680, abs=10)


def test_the_time_field_outranks_the_timestamps():
    pipeline, _ = spied(label_wait=86_400, time_field="at")
    days = ["2031-01-01T10:00:00Z"] * 20 + ["2031-01-03T10:00:00Z"] * 20
    messages = [{"id": id_, "features": {"at": day}} for id_, day in enumerate(days)]
    pipeline.process(messages, timestamps=[DAY] * 40)
    assert pipeline.counts.expired == 20


def test_waiting_options_can_change_after_a_restore():
    before, _ = spied(max_waiting=50)
    before.process([event(id_) for id_ in range(50)], timestamps=[DAY] * 50)
    wanted = Options(max_waiting=30, label_wait=60, default_label="ok", ignore=("y",))
    pipeline = Pipeline({"spy": (spy := Spy())}, options_to_resume(state := stored(before), wanted))
    pipeline.set_state(state)
    pipeline.reconfigure(wanted)
    later = [label(49), *(event(id_) for id_ in range(50, 70))]
    pipeline.process(later, timestamps=[DAY + 100_000] * 21)
    assert pipeline.waiting == 20 and pipeline.counts.evicted + pipeline.counts.defaulted == 49
    assert spy.learned[0][0] == [0.5, 1.5, 2.5] and spy.rows[-1][1] == [0.5, None, 2.5]
    assert pipeline.fields()["y"] == "ignored"
    assert options_to_resume(stored(pipeline), wanted) is wanted


messages = st.lists(
    st.fixed_dictionaries(
        {"id": st.sampled_from([None, None, None, [], *range(12)])},
        optional={
            "label": st.sampled_from([None, "", 0, 1, "1", "c", {}]),
            "x": st.floats(0, 1) | st.sampled_from("abcde"),
            "more": st.just({"y": 2}),
        },
    ),
    min_size=30,
    max_size=90,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(messages, st.integers(2, 90), st.randoms(use_true_random=False))
def test_nothing_depends_on_batches_or_restores(log, size, rng):
    options = Options(
        window=4,
        max_waiting=rng.choice([5, 50]),
        label_wait=8,
        default_label=rng.choice(["d", "1", None]),
    )
    corrections = rng.random() < 0.5

    def fresh():
        return Pipeline({"spy": (spy := Spy())}, options, corrections=corrections), spy

    times = [1000 * place + rng.choice([0, 0, 0, 10**6]) for place in range(len(log))]

    def run(size, restore):
        (pipeline, spy), outputs, rows, rejected = fresh(), [], [], []
        for start in range(0, len(log), size):
            part = slice(start, start + size)
            outputs.append(pipeline.process(log[part], timestamps=times[part]))
            rejected += [(start + place, str(reason)) for place, reason in outputs[-1].rejections]
            if restore:
                rows, state = rows + spy.rows, stored(pipeline)
                pipeline, spy = fresh()
                pipeline.set_state(state)
        return rows + spy.rows, published(*outputs), closed(*outputs), rejected, pipeline.counts

    assert run(1, False) == run(size, False) == run(size, True)
