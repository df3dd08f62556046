"""Signs a request with what `pixi auth login` or .netrc holds for its server."""

import os
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import msgspec
from requests import PreparedRequest
from requests.utils import get_netrc_auth

from pcdet_env.base.documents import read_text
from pcdet_env.base.errors import UserError
from pcdet_env.network.pixi_config import pixi_config


class _Basic(msgspec.Struct):
    username: str
    password: str


class _OAuth(msgspec.Struct):
    access_token: str


class _Login(msgspec.Struct):
    """An entry of rattler's credentials.json, which has one of these keys."""

    bearer_token: str = msgspec.field(default="", name="BearerToken")
    conda_token: str = msgspec.field(default="", name="CondaToken")
    basic: _Basic | None = msgspec.field(default=None, name="BasicHTTP")
    oauth: _OAuth | None = msgspec.field(default=None, name="OAuth")


@cache
def _logins() -> dict[str, _Login]:
    named = os.environ.get("RATTLER_AUTH_FILE") or pixi_config().authentication_override_file
    logins: dict[str, _Login] = {}
    for path in filter(None, (Path.home() / ".rattler" / "credentials.json", named and Path(named))):
        try:
            if os.access(path, os.R_OK):
                logins |= msgspec.json.decode(read_text(path).strip() or "{}", type=dict[str, _Login])
        except msgspec.DecodeError:
            raise UserError(f"{path} is damaged. Delete it, and run `pixi auth login` again.") from None
    return logins


def _login_for(host: str) -> _Login | None:
    labels = host.split(".")
    names = [host, *(f"*.{'.'.join(labels[start:])}" for start in range(len(labels)))]
    return next(filter(None, map(_logins().get, names)), None)


def signed(request: PreparedRequest) -> PreparedRequest:
    """A copy, so that a redirect to another server takes nothing along. Credentials in the URL come first."""
    if "Authorization" in request.headers:
        return request
    request, url = request.copy(), urlsplit(str(request.url))
    login = _login_for(url.hostname or "") or _Login()
    basic = (login.basic.username, login.basic.password) if login.basic else get_netrc_auth(url.geturl())
    if token := login.bearer_token or (login.oauth and login.oauth.access_token):
        request.headers["Authorization"] = f"Bearer {token}"
    elif login.conda_token and not url.path.startswith("/t/"):
        request.url = url._replace(path=f"/t/{login.conda_token}{url.path}").geturl()
    elif basic:
        request.prepare_auth((basic[0].encode(), basic[1].encode()))
    return request
