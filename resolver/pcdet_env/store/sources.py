"""Fetches a recipe's sources into the cache, checked by hash."""

import re
import shutil
from pathlib import Path

from pcdet_env.base.children import Children
from pcdet_env.base.documents import read_text
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import sha256_of, short_digest
from pcdet_env.network.transfer import Watcher
from pcdet_env.store.cache import Cache
from pcdet_env.store.compiler_source import CompilerFiles, fetch_compiler
from pcdet_env.store.download import partial_of
from pcdet_env.store.pypi import Pin, download_pinned

_WHEEL_PYTHON = "3.10"  # sources.txt names another with a line `# python: 3.13`
_PIN = re.compile(r"([\w.-]+) ?== ?(\d[\w.!+]*) --hash[= ]sha256:([0-9a-f]{64})")


def sources_folder(cache: Cache, recipe_folder: Path) -> Path:
    lists = [recipe_folder / "sources.txt", recipe_folder / "compiler.yaml"]
    digest = short_digest([sha256_of(path) for path in lists if path.exists()])
    return cache.root / "sources" / f"{recipe_folder.name}-{digest}"


def _read_pins(path: Path) -> list[Pin]:
    """The file is in pip's format. Its options, such as --no-binary, add nothing to what a hash says."""
    text = read_text(path)
    python = re.search(r"^# python: (\S+)", text, re.MULTILINE)
    pins = []
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        requirement = " ".join(line.partition("#")[0].split())
        if match := _PIN.fullmatch(requirement):
            pins.append(Pin(match[1], match[2], match[3], python[1] if python else _WHEEL_PYTHON))
        elif requirement and not requirement.startswith(("--no-binary", "--only-binary")):
            raise UserError(
                f"sources.txt of {path.parent.name} has the line `{requirement}`. "
                "Write each source as NAME==VERSION --hash=sha256:HASH."
            )
    return pins


def _hashes_in(folder: Path) -> dict[Path, str]:
    return {
        path: sha256_of(path) for path in folder.glob("*") if path.is_file() and path.suffix != ".partial"
    }


def fetch_sources(
    cache: Cache, recipe_folder: Path, children: Children, watcher: Watcher | None = None
) -> Path:
    requirements, compiler_yaml = recipe_folder / "sources.txt", recipe_folder / "compiler.yaml"
    pins = _read_pins(requirements) if requirements.exists() else []
    compiler = CompilerFiles.read(compiler_yaml) if compiler_yaml.exists() else None
    compiler_hashes = compiler.hashes if compiler else set()
    accepted = {pin.sha256 for pin in pins} | compiler_hashes
    folder = sources_folder(cache, recipe_folder)
    with cache.lock(folder.name):
        held = _hashes_in(folder).values()
        if folder.is_dir() and len(held) == len(pins) + bool(compiler) and accepted.issuperset(held):
            return folder
        # What an interrupted run has fetched is still in here.
        partial = cache.claim(partial_of(cache.folder("sources") / folder.name))
        partial.mkdir(exist_ok=True)
        arrived = {sha256: path for path, sha256 in _hashes_in(partial).items()}
        files = [arrived[sha256] for sha256 in compiler_hashes if sha256 in arrived]
        if compiler and not files:
            fetch_compiler(compiler, partial / "compiler", children, watcher)
            files.append(partial / "compiler")
        try:
            files += [arrived.get(pin.sha256) or download_pinned(pin, partial, watcher) for pin in pins]
        except UserError as error:
            raise UserError(f"The sources of {recipe_folder.name} could not be downloaded. {error}") from None
        for path in partial.iterdir():
            if path in files:
                cache.share(path)
            else:
                path.unlink()
        partial.chmod(cache.mode)
        shutil.rmtree(folder, ignore_errors=True)
        return partial.rename(cache.claim(folder))
