"""The ways in which a request fails: what to tell the user, and how often to try again."""

import socket
import ssl
from collections.abc import Iterator
from http import HTTPStatus
from http.client import responses

import requests
import urllib3

ADVICE = "Check the network and your mirror and proxy settings (docs/networks.md), then rerun."
MAX_RETRY_AFTER_SECONDS = 600
ERRORS = (requests.RequestException, urllib3.exceptions.HTTPError)


class Setback(Exception):
    """Never holds a library's own message, which quotes URLs and the secrets in them."""

    def __init__(self, reason: str, tries: int = 1, wait_seconds: float = 0, status: int = 0) -> None:
        super().__init__(reason)
        self.tries = tries
        """How many tries in a row may bring no new byte before the route is given up."""
        self.wait_seconds, self.status = wait_seconds, status


def cut() -> Setback:
    return Setback("the connection broke off", tries=6)


def stalled() -> Setback:
    return Setback("the connection stalled", tries=4)


def refusal(response: requests.Response) -> Setback:
    status = response.status_code
    reason = f"the answer was {status} {responses.get(status, '')}".rstrip()
    if status < 500 and status not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
        return Setback(reason, status=status)
    try:
        seconds = urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        seconds = 0
    if seconds > MAX_RETRY_AFTER_SECONDS:
        return Setback(f"{reason}, with the request to wait {seconds / 60:.0f} minutes", status=status)
    is_busy = seconds > 0 or status == HTTPStatus.TOO_MANY_REQUESTS
    return Setback(reason, tries=10 if is_busy else 5, wait_seconds=seconds, status=status)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__


def from_error(error: Exception, has_connected: bool) -> Setback:
    """A server that never answered is given up soon, so that a machine with no network hears of it soon."""
    causes = list(_causes(error))

    def caused_by(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    tries = 9 if has_connected else 3
    if isinstance(certificate := causes[-1], ssl.SSLCertVerificationError):
        return Setback(f"its certificate is not trusted ({certificate.verify_message}): set SSL_CERT_FILE")
    if caused_by(socket.gaierror):
        return Setback("the name is not known", tries)
    if caused_by(ConnectionRefusedError):
        return Setback("the connection was refused", tries)
    if caused_by(urllib3.exceptions.ProxyError):
        is_denied = "Tunnel connection failed: 407" in str(error)
        return (
            Setback("the proxy wants a valid password") if is_denied else Setback("the proxy failed", tries)
        )
    if caused_by(urllib3.exceptions.ConnectTimeoutError):  # urllib3's base of every failure to connect
        return Setback("no connection could be made", tries)
    if caused_by(TimeoutError):
        return stalled()
    if caused_by(urllib3.exceptions.ProtocolError, ConnectionError, ssl.SSLEOFError):
        return cut()
    if caused_by(ssl.SSLError):
        return Setback("the encrypted connection failed", tries)
    if caused_by(requests.TooManyRedirects):
        return Setback("its redirects never end")
    return Setback("the address is not valid")
