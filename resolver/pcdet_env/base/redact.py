"""Takes credentials out of text before it reaches a log or a message."""

import re

_URL = re.compile(r"(?<=://)(?!/)[^\s'\"<>]+")
_SECRET_PARTS = (
    (re.compile(r"^[^/]*@"), "***@"),  # user:password@host
    (re.compile(r"(?<=/t/)[^/]+"), "***"),  # a conda token
    (re.compile(r"\?.*"), "?***"),  # signed links
)


def redact(text: str) -> str:
    def without_secrets(match: re.Match[str]) -> str:
        url = match[0]
        for secret, mask in _SECRET_PARTS:
            url = secret.sub(mask, url)
        return url

    return _URL.sub(without_secrets, text)
