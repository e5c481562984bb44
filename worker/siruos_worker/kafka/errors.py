"""Tell the Kafka errors that pass from those that only an operator can mend."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from siruos.errors import SiruosError

REQUEST_SECONDS = 15
"""How long one request may take before it counts as failed."""

UNSUPPORTED = {KafkaError._UNSUPPORTED_FEATURE, KafkaError.UNSUPPORTED_VERSION}
DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}
_LASTING = {
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.RECORD_LIST_TOO_LARGE,
    KafkaError.OFFSET_METADATA_TOO_LARGE,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.INVALID_TRANSACTION_TIMEOUT,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.POLICY_VIOLATION,
    *UNSUPPORTED,
    # librdkafka steps over a batch that it cannot read, which would lose its events.
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._NOT_IMPLEMENTED,
}


def outcome(answer: Future[Any]) -> Any:
    """The result of a request. librdkafka does not always keep to its own timeout."""
    try:
        return answer.result(2 * REQUEST_SECONDS)
    except TimeoutError:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "the client hangs")) from None


def in_background(call: Callable[[], Any], name: str) -> tuple[Future[Any], Thread]:
    """Start a call on a thread that can be left behind if it hangs."""
    answer: Future[Any] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:
            answer.set_exception(error)

    thread = Thread(target=run, name=name, daemon=True)
    thread.start()
    return answer, thread


def describe(error: KafkaError) -> str:
    return f"{error.name().lstrip('_')}: {error.str()}"


def is_lasting(error: KafkaError) -> bool:
    return error.code() in DENIED | _LASTING


def raise_if_lasting(error: KafkaError, action: str) -> None:
    """Raise an error for the user, unless trying `action` again may succeed."""
    if error.code() in DENIED:
        raise SiruosError(
            f"Kafka does not allow this user to {action} ({describe(error)}). "
            "Grant the ACLs listed in docs/kafka.md."
        )
    if error.code() in _LASTING:
        raise SiruosError(f"Cannot {action}. Kafka answered {describe(error)}")


def start_afresh(name: str) -> str:
    """The way out that every refusal to resume has."""
    return (
        f"To start afresh, choose another --name, or run `siruos snapshots reset --name {name}`. "
        "Models from `siruos snapshots export` can be carried over with --start-from."
    )
