"""URLs as people write them in their settings."""

import re
from urllib.parse import quote, unquote, urlsplit

# scheme://user:password@rest, where the password may hold an unescaped / # ? or @.
_WITH_PASSWORD = re.compile(r"(\w+://)([^/:\[]*):(.*)@([^@]*)")


def escaped(url: str) -> str:
    """With its user and password percent-encoded, so that no parser takes a part of them for the server."""
    url = url.strip()
    if not (match := _WITH_PASSWORD.fullmatch(url)):
        return url
    scheme, user, password, rest = match.groups()
    return f"{scheme}{quote(unquote(user), safe='')}:{quote(unquote(password), safe='')}@{rest}"


def proxy_url(setting: str) -> str:
    url = escaped(setting if "://" in setting else f"http://{setting.strip()}")
    return re.sub(r"^socks://", "socks5h://", url)  # GNOME writes socks://, which names no version


def server_of(url: str) -> str:
    """The host and port: all that a message says of an address, since even its path can hold a token."""
    if url.startswith("file:"):
        return unquote(url.removeprefix("file:").removeprefix("//"))
    try:
        return urlsplit(url).netloc.rpartition("@")[2] or "an address with no server"
    except ValueError:
        return "a malformed address"
