"""The logger that librdkafka writes to. It shows no secret, and does not repeat itself."""

import logging
import re

from siruos_schemas.secrets import redact

QUIET_SECONDS = 10

_HARMLESS = re.compile(
    r"property and will be ignored by this"
    r"|^GETPID .*(Not coordinator|Coordinator load in progress|Coordinator not available): retrying"
)
_VARYING = re.compile(r"\[[^]]*\]|\(after .*|(?<=\s)\d+(ms)?(?=\s)")
"""The names of clients and threads, and counts and times, but not brokers' addresses."""


class _Filter(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._quiet_until = 0.0
        self._seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = redact(record.getMessage()), ()
        if log.isEnabledFor(logging.DEBUG):
            return True
        if record.created > self._quiet_until:
            self._quiet_until, self._seen = record.created + QUIET_SECONDS, set()
        # While a broker is down, each client reports it many times a second.
        gist = _VARYING.sub("", record.msg)
        new = gist not in self._seen
        self._seen.add(gist)
        return new and not _HARMLESS.search(record.msg)


log = logging.getLogger("kafka")
log.addFilter(_Filter())
