"""Takes credentials out of text before it reaches a log or a message.

People paste passwords into URLs without escaping them, so one may hold any character. Where a text can be
read in two ways, it is better to hide too much of it.
"""

import re

_HOST = r"(?:\w[\w.-]{0,255}|\[[0-9A-Fa-f:.]+\])"
# A repository's port and revision look like a password and a server: git+ssh://git@lab:2222/repo@main.
_IN_A_GIT_URL = r"(?:(?<=ssh://)|(?<=git\+https://)|(?<=git\+http://))"
_GIT_SERVER = rf"{_IN_A_GIT_URL}[\w-]{{1,64}}[.@][\w.@-]{{1,255}}:\d{{1,5}}/"
_NEXT_URL = r"""[\s'"(<=,]\w[\w+.-]{0,16}://"""
_LONGEST = 4096  # some registries take a signed token of 2000 characters as the password

_SECRETS = (
    # user:password@, up to the last @ before the next URL.
    (
        rf"(?<=://)(?!{_GIT_SERVER}|\[)[^\s/:]{{0,256}}:(?:(?!{_NEXT_URL}).){{0,{_LONGEST}}}@(?={_HOST})",
        "***@",
    ),
    # A token in the place of the user. An ssh user, such as git@, is public.
    (rf"(?<=://)(?<!ssh://)[^\s/]{{1,{_LONGEST}}}@", "***@"),
    # A proxy is often written with no scheme: user:password@host:port.
    (rf"(?<![\w./:@*+-])[\w.\\-]{{1,64}}:(?!//)\S{{1,256}}@(?={_HOST}:\d+\b)", "***@"),
    (r"(?i)\b((?:proxy-)?authorization\W{1,4}(?:basic|bearer|token) )[^\s'\"]+", r"\1***"),
)
_URL = re.compile(r"(?<=://)(?!/)[^\s\"<>]*[^\s\"<>']")
_SECRETS_IN_A_PATH = (
    (r"(?<=/t/)[^/]+", "***"),  # a conda token
    (r"\?.*", "?***"),  # a signed link
)


def _masked(text: str, secrets: tuple[tuple[str, str], ...]) -> str:
    for secret, mask in secrets:
        text = re.sub(secret, mask, text)
    return text


def redact(text: str) -> str:
    return _URL.sub(lambda url: _masked(url[0], _SECRETS_IN_A_PATH), _masked(text, _SECRETS))
