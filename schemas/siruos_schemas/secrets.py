"""Keeps the passwords in client settings out of everything that is printed."""

import re
from collections.abc import Mapping

HIDDEN = "[hidden]"

_SECRET_SETTING = re.compile(
    r"password|passphrase|secret|token$|key\.pem|user\.info|oauthbearer\.config|jaas"
)
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)[^/\s]+(?=@)")
_known: set[str] = set()


def remember(settings: Mapping[str, str]) -> None:
    """Note the secrets among these settings, so that `redact` finds them."""
    for key, value in settings.items():
        if value and _SECRET_SETTING.search(key):
            _known.add(value)
            if key.endswith("user.info"):
                _known.add(value.partition(":")[2] or value)


def redact(text: str) -> str:
    """Replace each remembered secret, and any password inside a URL."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return _URL_PASSWORD.sub(rf"\1{HIDDEN}", text) if "@" in text else text
