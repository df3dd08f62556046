"""Fetches the file that a recipe's `compiler.yaml` describes: the user's copy, Debian's, or the vendor's."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from pcdet_env.base.children import Children
from pcdet_env.base.documents import read_yaml
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import sha256_of
from pcdet_env.base.redact import redact
from pcdet_env.lock import upstream
from pcdet_env.store.download import download_checked
from pcdet_env.store.fetcher import FetcherFailed, fetcher_env, run_fetcher

_APT_HELPER = Path("/usr/lib/apt/apt-helper")
_DEBIAN_SUITES = {
    "buster",
    "bullseye",
    "bookworm",
    "trixie",
    "forky",
    "oldstable",
    "stable",
    "testing",
    "sid",
}


def debian_mirrors() -> list[str]:
    """Archives in apt's configuration that look like Debian's own. Reads no index and changes nothing."""
    if not _APT_HELPER.exists():
        return []
    command = ["/usr/bin/apt-get", "indextargets", "--no-release-info"]
    command += ["--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]
    listing = subprocess.run(command, env=fetcher_env(), capture_output=True, text=True)
    if listing.returncode:
        # Going on to the vendor would bypass a mirror that the user may have.
        raise UserError(
            f"apt cannot list its mirrors. Repair it, or set PCDET_ENV_NVCC.\n{redact(listing.stderr)}"
        )
    rows = [line.split() for line in listing.stdout.splitlines()]
    mirrors = {row[0] for row in rows if len(row) == 3 and row[1] in _DEBIAN_SUITES and row[2] == "main"}
    # Other vendors use Debian's suite names too; Debian's archives are the ones with an updates suite.
    with_updates = {row[0] for row in rows if len(row) == 3 and row[1].endswith("-updates")}
    likely = {mirror for mirror in mirrors if mirror in with_updates or mirror.endswith("/debian/")}
    return sorted(likely, key=lambda mirror: (mirror not in with_updates, mirror))


def read_routes(path: Path) -> Any:
    return read_yaml(path)


def known_hashes(routes: Any) -> set[str]:
    return {routes["debian"]["sha256"], routes["vendor"]["sha256"]}


def fetch_compiler(routes: Any, target: Path, children: Children) -> None:
    debian, vendor, variable = routes["debian"], routes["vendor"], routes["override"]
    accepted = f"{Path(debian['path']).name} or {Path(vendor['url']).name}"
    given = os.environ.get(variable, "")
    if given and "://" not in given:
        path = Path(given).expanduser()
        if not path.is_file() or sha256_of(path) not in known_hashes(routes):
            state = "has another sha256" if path.is_file() else "is not a file"
            raise UserError(f"{variable} must name {accepted}, but {path} {state}.")
        shutil.copyfile(path, target)
    elif not given and (mirrors := debian_mirrors()):
        for mirror in mirrors:
            command = ["download-file", mirror + debian["path"], str(target), f"SHA256:{debian['sha256']}"]
            try:
                run_fetcher(children, [_APT_HELPER, *command])
                return
            except FetcherFailed as failure:
                said = str(failure)
        raise UserError(
            f"nvcc could not be downloaded from this machine's Debian mirror:\n{said}\n"
            f"Rerun, or set {variable} to a copy of {accepted}, or to {vendor['url']}"
        )
    else:
        sha256 = (debian if given.endswith(".deb") else vendor)["sha256"]
        try:
            asyncio.run(download_checked(upstream.client(), given or vendor["url"], sha256, target))
        except UserError as error:
            raise UserError(f"{error}\nOr set {variable} to a copy of {accepted}.") from None
