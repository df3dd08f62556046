"""Fetches a recipe's sources by name, through the user's own pip and apt settings, checked by hash."""

import re
import shutil
import sys
import tempfile
from pathlib import Path

from pcdet_env.base.children import Children
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import sha256_of, short_digest
from pcdet_env.store.cache import Cache
from pcdet_env.store.compiler_source import fetch_compiler, known_hashes, read_routes
from pcdet_env.store.fetcher import FetcherFailed, run_fetcher

_WHEEL_PYTHON = "3.10"  # sources.txt names another with a line `# python: 3.13`
_WHEEL_PLATFORMS = ("manylinux_2_28_x86_64", "manylinux2014_x86_64")


def sources_folder(cache: Cache, recipe_folder: Path) -> Path:
    lists = [recipe_folder / "sources.txt", recipe_folder / "compiler.yaml"]
    digest = short_digest([sha256_of(path) for path in lists if path.exists()])
    return cache.root / "sources" / f"{recipe_folder.name}-{digest}"


def _pip_download(requirements: Path, folder: Path, children: Children) -> None:
    python = re.search(r"^# python: (\S+)", requirements.read_text("utf-8"), re.MULTILINE)
    command: list[str | Path] = [sys.executable, "-I", "-m", "pip", "download", "--no-deps"]
    command += ["--require-hashes", "--no-cache-dir", "--no-build-isolation", "--no-input", "--quiet"]
    command += [f"--platform={platform}" for platform in _WHEEL_PLATFORMS]
    command += ["--python-version", python[1] if python else _WHEEL_PYTHON, "-r", requirements, "-d", folder]
    try:
        # pip stages each file in TMPDIR, and /tmp is often too small for a torch wheel.
        run_fetcher(children, command, TMPDIR=str(folder))
    except FetcherFailed as failure:
        raise UserError(
            f"The sources of {requirements.parent.name} could not be downloaded:\n{failure}\n"
            "Check the network and pip's index settings (`pip config list`), then rerun."
        ) from None


def fetch_sources(cache: Cache, recipe_folder: Path, children: Children) -> Path:
    requirements, compiler = recipe_folder / "sources.txt", recipe_folder / "compiler.yaml"
    wanted = re.findall(r"sha256:(\w+)", requirements.read_text("utf-8")) if requirements.exists() else []
    routes = read_routes(compiler) if compiler.exists() else None
    accepted = {*wanted, *(known_hashes(routes) if routes else ())}
    folder = sources_folder(cache, recipe_folder)
    with cache.lock(folder.name):
        held = [sha256_of(path) for path in folder.glob("*") if path.is_file()]
        if folder.is_dir() and len(held) == len(wanted) + bool(routes) and accepted.issuperset(held):
            return folder
        for stale in (folder, *folder.parent.glob(f".{folder.name}.*")):
            shutil.rmtree(stale, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=cache.folder("sources"), prefix=f".{folder.name}.") as scratch:
            partial = Path(scratch, "files")
            partial.mkdir()
            if routes:
                fetch_compiler(routes, partial / "compiler", children)
            if wanted:
                _pip_download(requirements, partial, children)
            for path in partial.iterdir():
                cache.share(path)
            partial.chmod(cache.mode)
            partial.rename(folder)
    return folder
