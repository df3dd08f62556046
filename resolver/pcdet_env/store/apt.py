"""What apt's configuration says about Debian's archive. Reads no index and changes nothing."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from pcdet_env.network.settings import Proxies
from pcdet_env.store.fetcher import fetcher_env

APT_HELPER = Path("/usr/lib/apt/apt-helper")
_CODENAMES = {"buster", "bullseye", "bookworm", "trixie", "forky", "duke", "sid"}
_ALIASES = {"oldoldstable", "oldstable", "stable", "testing", "unstable"}


@dataclass(frozen=True)
class DebianMirrors:
    likely: list[str]
    unlikely: list[str]
    """Many vendors publish their own software as `.../debian stable main`, on Ubuntu too."""


def _output_of(*command: str) -> str:
    """Empty if there is no apt, or if its configuration is broken."""
    if not APT_HELPER.exists():
        return ""
    return subprocess.run(command, env=fetcher_env(), capture_output=True, text=True, errors="replace").stdout


def debian_mirrors() -> DebianMirrors:
    row_format = "$(REPO_URI) $(RELEASE) $(COMPONENT)"
    listing = _output_of("/usr/bin/apt-get", "indextargets", "--no-release-info", "--format", row_format)
    suites: dict[str, set[str]] = {}
    for row in map(str.split, listing.splitlines()):
        if len(row) == 3 and row[2] == "main":
            suites.setdefault(row[0], set()).add(row[1])
    # Only Debian's own archive has an updates suite.
    updates = {f"{name}-updates" for name in _CODENAMES | _ALIASES}
    certain = [mirror for mirror, names in suites.items() if names & updates]
    others = [mirror for mirror in suites if mirror not in certain and mirror.endswith("/debian/")]
    probable = [mirror for mirror in others if suites[mirror] & _CODENAMES]
    unlikely = [mirror for mirror in others if mirror not in probable and suites[mirror] & _ALIASES]
    return DebianMirrors(certain + probable, unlikely)


def apt_proxies() -> Proxies:
    def proxy(scheme: str) -> str:
        key = f"Acquire::{scheme}::Proxy"
        values = _output_of("/usr/bin/apt-config", "dump", "--format", "%v%n", key).splitlines()
        return values[0] if values and "://" in values[0] else ""

    return Proxies.of(proxy("http"), proxy("https") or proxy("http"))
