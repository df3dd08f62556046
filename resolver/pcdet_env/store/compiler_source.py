"""Fetches the file that a recipe's `compiler.yaml` describes: the user's copy, Debian's, or the vendor's."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import msgspec

from pcdet_env.base.children import Children
from pcdet_env.base.documents import read_yaml, typed
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import sha256_of
from pcdet_env.network.download import Unavailable, download_checked
from pcdet_env.network.routes import routes_to
from pcdet_env.network.settings import Proxies
from pcdet_env.network.transfer import STALL_SECONDS, Watcher
from pcdet_env.network.urls import escaped, server_of
from pcdet_env.store.apt import APT_HELPER, apt_proxies, debian_mirrors
from pcdet_env.store.download import partial_of
from pcdet_env.store.fetcher import FetcherFailed, run_fetcher

_ONLY_DEBIAN = "apt"


class _DebianFile(msgspec.Struct):
    path: str
    sha256: str


class _VendorFile(msgspec.Struct):
    url: str
    sha256: str


class CompilerFiles(msgspec.Struct):
    override: str
    """The variable with which the user names a copy."""
    debian: _DebianFile
    vendor: _VendorFile

    @classmethod
    def read(cls, path: Path) -> "CompilerFiles":
        return typed(read_yaml(path), cls)

    @property
    def hashes(self) -> set[str]:
        return {self.debian.sha256, self.vendor.sha256}

    @property
    def names(self) -> str:
        return f"{Path(self.debian.path).name} or {Path(self.vendor.url).name}"


def _copy(files: CompilerFiles, path: Path, target: Path) -> None:
    if not path.is_file() or sha256_of(path) not in files.hashes:
        state = "has another sha256" if path.is_file() else "is not a file"
        raise UserError(f"{files.override} must name {files.names}, but {path} {state}.")
    shutil.copyfile(path, target)


def _download(url: str, sha256: str, target: Path, watcher: Watcher, proxies: Proxies | None = None) -> None:
    unfinished = partial_of(target.with_name(sha256))
    download_checked(routes_to([url], proxies), sha256, unfinished, watcher, "nvcc")
    unfinished.replace(target)


def _from_debian(mirror: str, file: _DebianFile, target: Path, children: Children, watcher: Watcher) -> None:
    try:
        _download(mirror + file.path, file.sha256, target, watcher, apt_proxies())
    except Unavailable as unavailable:
        # Only apt knows its mirror lists, its auth.conf and its other transports.
        command: list[str | Path] = [APT_HELPER, f"-oAcquire::http::Timeout={STALL_SECONDS:.0f}"]
        command += [
            "-oAcquire::Retries=0",
            "download-file",
            mirror + file.path,
            target,
            f"SHA256:{file.sha256}",
        ]
        try:
            run_fetcher(children, command)
        except FetcherFailed:
            raise UserError(f"{unavailable}\n  {server_of(mirror)}: apt could not get it either") from None


def fetch_compiler(
    files: CompilerFiles, target: Path, children: Children, watcher: Watcher | None = None
) -> None:
    watcher, given = watcher or Watcher(), os.environ.get(files.override, "")
    ways: list[Callable[[], None]]
    if "://" in given:
        sha256 = (files.debian if given.partition("?")[0].endswith(".deb") else files.vendor).sha256
        ways = [partial(_download, escaped(given), sha256, target, watcher)]
    elif given not in ("", _ONLY_DEBIAN):
        return _copy(files, Path(given).expanduser(), target)
    else:
        mirrors = debian_mirrors()
        ways = [
            partial(_from_debian, mirror, files.debian, target, children, watcher)
            for mirror in (*mirrors.likely, *mirrors.unlikely)
        ]
        if given != _ONLY_DEBIAN:
            vendor = partial(_download, files.vendor.url, files.vendor.sha256, target, watcher)
            ways.insert(len(mirrors.likely), vendor)
    problems = []
    for way in ways:
        try:
            return way()
        except UserError as error:
            problems.append(str(error))
    why = "\n".join(problems) or "  apt has no Debian mirror"
    raise UserError(
        f"nvcc could not be downloaded:\n{why}\nRerun, or set {files.override} to a copy of {files.names}."
    )
