"""Create an application's topics, and refuse topic settings that would lose something."""

import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import structlog
from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions, NewTopic

from siruos.errors import SiruosError
from siruos_schemas.topics import Topics
from siruos_worker.config import WorkerConfig
from siruos_worker.kafka.catalogue import Catalogue, Place, Survey, TopicInfo
from siruos_worker.kafka.errors import DENIED, REQUEST_SECONDS, describe, outcome, raise_if_lasting
from siruos_worker.kafka.records import MAX_MESSAGE_BYTES

log = structlog.get_logger()

_FOREVER = "-1"
_PLAIN = {"cleanup.policy": "delete"}
_COMPACTED = {"cleanup.policy": "compact"}
_KEPT = {"retention.ms": _FOREVER, "retention.bytes": _FOREVER}
_SMALL_SEGMENTS = {"segment.bytes": str(50 << 20)}
"""The least that Confluent Cloud takes."""
_ONE_DAY = {"retention.ms": str(86_400_000)}
_BRIEF_MARKERS = {"delete.retention.ms": str(600_000)}
_MESSAGE_ROOM = MAX_MESSAGE_BYTES + 100_000


class Plan(NamedTuple):
    """A topic to create. A cluster may refuse its `tuning`."""

    partitions: int
    settings: Mapping[str, str]
    tuning: Mapping[str, str] = {}
    without: str | None = None
    """What follows if the worker may not create it. None if it cannot do without."""


def provision(
    catalogue: Catalogue, config: WorkerConfig, claim: Callable[[dict[str, TopicInfo]], None]
) -> dict[str, TopicInfo]:
    """Describe the user's topics and the application's, having made those that were missing.

    `claim` is called with the user's topics as soon as the checkpoint topic exists.
    """
    admin, topics = catalogue.admin, config.topics
    found = _find_sources(admin, config)
    partitions = found[config.topic].partitions
    wanted = wanted_topics(config, partitions)
    if clash := set(config.sources) & set(wanted):
        raise SiruosError(f"The worker writes to {clash.pop()} itself. Choose another --name.")
    existing = Survey(admin, wanted).result()
    _check_settings(catalogue, config, [*config.sources, *existing])
    found |= existing
    if topics.checkpoints not in found:
        found |= _create(admin, {topics.checkpoints: wanted[topics.checkpoints]})
    claim(found)
    if missing := {name: plan for name, plan in wanted.items() if name not in found}:
        trimmed = missing.keys() & {topics.snapshots, topics.waiting}
        if trimmed and not _can_trim(catalogue, topics):
            missing |= {
                name: missing[name]._replace(settings=_COMPACTED | _KEPT) for name in trimmed
            }
        found |= _create(admin, missing)

    models = found[config.log].partitions
    return found | widen(admin, found, (topics.snapshots, topics.waiting, topics.versions), models)


def widen(
    admin: AdminClient, found: Mapping[str, TopicInfo], names: Collection[str], models: int
) -> dict[str, TopicInfo]:
    """Give those of the named topics that exist a partition for each model."""
    narrow = [name for name in names if name in found and found[name].partitions < models]
    for name in narrow:
        answer = admin.create_partitions([NewPartitions(name, models)])[name]
        if (error := _failure(answer)) and error.code() != KafkaError.INVALID_PARTITIONS:
            raise_if_lasting(error, f"give {name} {models} partitions, one for each model")
            raise KafkaException(error)
    return _await_topics(admin, dict.fromkeys(narrow, models))


def _find_sources(admin: AdminClient, config: WorkerConfig) -> dict[str, TopicInfo]:
    # A topic that was created a moment ago may not have reached this broker yet.
    for _ in range(10):
        found = Survey(admin, config.sources).result()
        if not (missing := [topic for topic in config.sources if topic not in found]):
            return found
        time.sleep(0.2)
    option = "--topic" if missing[0] == config.topic else "--label-topic"
    raise SiruosError(
        f"The topic {missing[0]} does not exist at {config.cluster.servers}. "
        f"Create it, or check {option}."
    )


def wanted_topics(config: WorkerConfig, partitions: int) -> dict[str, Plan]:
    topics = config.topics
    models = (config.models or 1) if config.merged else partitions
    plans = {
        topics.predictions: Plan(partitions, _PLAIN),
        topics.metrics: Plan(1, _PLAIN),
        topics.dead_letters: Plan(1, _PLAIN),
        topics.status: Plan(1, _PLAIN, _SMALL_SEGMENTS | _ONE_DAY),
        topics.snapshots: Plan(models, _PLAIN | _KEPT, _SMALL_SEGMENTS),
        topics.checkpoints: Plan(1, _COMPACTED, _SMALL_SEGMENTS | _BRIEF_MARKERS),
        topics.traffic: Plan(1, _PLAIN, without="only status messages tell of the traffic"),
        topics.changes: Plan(1, _PLAIN | _KEPT, without="`siruos change` does not work"),
        topics.versions: Plan(models, _COMPACTED | _KEPT, _SMALL_SEGMENTS, "no versions are kept"),
        topics.waiting: Plan(
            models, _PLAIN | _KEPT, _SMALL_SEGMENTS, "each snapshot copies all waiting events"
        ),
    }
    return plans | ({topics.merged: Plan(models, _PLAIN)} if config.merged else {})


def _create(admin: AdminClient, plans: Mapping[str, Plan]) -> dict[str, TopicInfo]:
    requests = [
        NewTopic(name, plan.partitions, -1, config={**plan.settings, **plan.tuning})
        for name, plan in plans.items()
    ]
    made = []
    found: dict[str, TopicInfo] = {}
    for name, answer in admin.create_topics(requests, request_timeout=REQUEST_SECONDS).items():
        plan, error = plans[name], _failure(answer)
        if error is None:
            log.info("Created a topic", topic=name)
        if error is None or error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            made.append(name)
        elif plan.tuning and error.code() not in DENIED:
            log.debug("Creating a topic without its tuning", topic=name, error=describe(error))
            found |= _create(admin, {name: plan._replace(tuning={})})
        elif plan.without and error.code() in {*DENIED, KafkaError.POLICY_VIOLATION}:
            log.warning(f"Cannot create {name}, so {plan.without}", error=describe(error))
        else:
            raise_if_lasting(error, f"create the topic {name}")
            raise KafkaException(error)
    return found | _await_topics(admin, dict.fromkeys(made, 1))


def _failure(answer: Future[Any]) -> KafkaError | None:
    try:
        outcome(answer)
    except KafkaException as failure:
        error: KafkaError = failure.args[0]
        return error
    return None


def _can_trim(catalogue: Catalogue, topics: Topics) -> bool:
    """Whether the cluster knows DeleteRecords. This deletes nothing, and a refusal is a yes."""
    with suppress(KafkaException):
        return catalogue.truncate(Place(topics.checkpoints, 0), 0)
    return True


def _await_topics(admin: AdminClient, partitions: dict[str, int]) -> dict[str, TopicInfo]:
    deadline = time.monotonic() + 2 * REQUEST_SECONDS
    while True:
        found = Survey(admin, partitions).result() if partitions else {}
        late = [t for t, n in partitions.items() if t not in found or found[t].partitions < n]
        if not late:
            return found
        if time.monotonic() > deadline:
            raise SiruosError(f"Kafka accepted the topic {late[0]}, but does not list it.")
        time.sleep(0.05)


def _check_settings(catalogue: Catalogue, config: WorkerConfig, topics: list[str]) -> None:
    resources = [ConfigResource(ConfigResource.Type.TOPIC, topic) for topic in topics]
    answers = catalogue.admin.describe_configs(resources, request_timeout=REQUEST_SECONDS)
    for topic, resource in zip(topics, resources, strict=True):
        try:
            settings = {key: entry.value for key, entry in outcome(answers[resource]).items()}
        except KafkaException as failure:
            raise_if_lasting(failure.args[0], f"read the settings of the topic {topic}")
            raise
        if fault := _fault(catalogue, config, topic, settings):
            key, harm, remedy = fault
            raise SiruosError(
                f"The topic {topic} has {key}={settings[key]}, so {harm}. Set it to {remedy}."
            )


def _fault(
    catalogue: Catalogue, config: WorkerConfig, topic: str, settings: dict[str, str]
) -> tuple[str, str, str] | None:
    """The setting that breaks the promise, what it would do, and the value that it needs."""
    topics = config.topics
    policy = settings.get("cleanup.policy", "delete")
    if topic == topics.status:
        return None
    if topic == topics.checkpoints:
        harm = "a long stop would lose the application's place"
        return None if policy == "compact" else ("cleanup.policy", harm, "compact")
    trimmed = topic in (topics.snapshots, topics.waiting)
    if topic == topics.versions:
        if policy != "compact":
            return "cleanup.policy", "versions would expire, or never be deleted", "compact"
    elif "compact" in policy and not (trimmed and not _can_trim(catalogue, topics)):
        if topic in config.sources:
            harm = "Kafka may remove messages before they are read, or read again after a crash"
            return "cleanup.policy", harm, "delete, or copy the messages to such a topic"
        return "cleanup.policy", "Kafka would remove messages that share a key", "delete"
    if trimmed and "delete" in policy:
        for key in ("retention.ms", "retention.bytes"):
            if settings.get(key, _FOREVER) != _FOREVER:
                return key, "Kafka would delete the models", "-1; the worker trims the topic itself"
    needed = round(3000 * config.snapshot_every)
    if topic == config.log and 0 <= int(settings.get("retention.ms", _FOREVER)) < needed:
        harm = "the messages after a snapshot may be gone when a restore needs them"
        return "retention.ms", harm, f"{needed} or more, or lower --snapshot-every"
    large = trimmed or topic in (topics.versions, topics.merged)
    if large and int(settings.get("max.message.bytes", _MESSAGE_ROOM)) < _MESSAGE_ROOM:
        return "max.message.bytes", "it cannot take the worker's messages", f"{_MESSAGE_ROOM}"
    return None
