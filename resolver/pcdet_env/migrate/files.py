"""Finds the files to port, and writes them back with a backup."""

import codecs
import itertools
import os
import shutil
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pcdet_attach.stock import NATIVE_SUFFIXES
from pcdet_env.base.errors import UserError
from pcdet_env.base.files import replacing
from pcdet_env.migrate import cxx, findings, python, scripts

MAX_BYTES = 8_000_000
_RULES: dict[str, findings.Rules] = {
    **dict.fromkeys(NATIVE_SUFFIXES, cxx.rules),
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile", ".mk"), scripts.make_rules),
    **dict.fromkeys(("CMakeLists.txt", ".cmake"), scripts.cmake_rules),
    **dict.fromkeys((".sh", ".bash"), scripts.shell_rules),
    ".py": python.rules,
}
_OWN_SIGNS = ("resolver/pcdet_env", "recipes/pcdet-ops")
# A folder that holds one of these is an environment, a build tree, or pcdet-env itself.
_NOT_SOURCES = ("conda-meta", "pyvenv.cfg", "CMakeCache.txt", *_OWN_SIGNS)
_ENCODING_AFTER = {
    codecs.BOM_UTF8: "latin-1",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True)
class Problem:
    line: int
    kind: str
    advice: str


@dataclass(frozen=True)
class Port:
    path: Path
    before: bytes = b""
    after: bytes = b""
    kinds: tuple[str, ...] = ()
    """One for each edit."""
    problems_before: tuple[Problem, ...] = ()
    problems_after: tuple[Problem, ...] = ()
    """The same problems, at the lines that they have once the file is written."""


def _rules_for(name: str) -> findings.Rules | None:
    return _RULES.get(name) or _RULES.get(name[name.rfind(".") :].lower())


def _is_foreign(folder: Path) -> bool:
    generated = folder.name in ("build", "site-packages", "dist-packages", "node_modules", "__pycache__")
    hidden = folder.name.startswith(".")
    return generated or hidden or any(os.path.lexists(folder / sign) for sign in _NOT_SOURCES)


def _refuse_own_files(path: Path) -> None:
    for folder in (path, *path.parents):
        if any((folder / sign).is_dir() for sign in _OWN_SIGNS):
            inside = path.relative_to(folder).parts[:1]
            if inside in ((), ("resolver",), ("recipes",), ("envs",), ("tests",), ("benchmarks",)):
                raise UserError(f"{path} belongs to pcdet-env itself. Name the folder of your own sources.")


def source_files(path: Path) -> Iterator[Path]:
    """Links are not followed: they may lead out of the tree that the user named."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a source file or a folder of them.")
    _refuse_own_files(path)
    if not path.is_dir():
        if not (path.is_file() and _rules_for(path.name)):
            raise UserError(f"{path} is not a C++, CUDA, Python, shell, Make or CMake file.")
        yield path
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(parent, name)))
        files = (Path(parent, name) for name in sorted(names) if _rules_for(name))
        yield from (file for file in files if file.is_file() and not file.is_symlink())


def _problems(text: str, rules: findings.Rules) -> tuple[Problem, ...]:
    starts = findings.line_starts(text)
    left = sorted((f for f in rules(text) if f.replacement is None), key=lambda finding: finding.start)
    return tuple(dict.fromkeys(Problem(bisect_right(starts, f.start), f.kind, f.advice) for f in left))


def port_bytes(path: Path, before: bytes) -> Port:
    language = _rules_for(path.name)
    assert language
    mark = next((mark for mark in _ENCODING_AFTER if before.startswith(mark)), b"")
    # Rules only touch ASCII, and Latin-1 carries the bytes of every other encoding through unchanged.
    encoding = _ENCODING_AFTER.get(mark, "latin-1")
    text = before[len(mark) :].decode(encoding)
    rules = cache(lambda text: list(language(text)))
    if not rules(text):
        return Port(path)
    ported, kinds = findings.port(text, rules)
    problems = _problems(ported, rules)
    earlier = _problems(text, rules) if problems and kinds else problems
    return Port(path, before, mark + ported.encode(encoding), tuple(kinds), earlier, problems)


def port_file(path: Path) -> Port:
    try:
        if path.stat().st_size <= MAX_BYTES:
            return port_bytes(path, path.read_bytes())
        reason = f"over {MAX_BYTES // 10**6} MB"
    except (OSError, UnicodeError) as error:
        reason = str(error)
    problems = (Problem(1, "", f"not read: {reason}"),)
    return Port(path, problems_before=problems, problems_after=problems)


def write(ports: Sequence[Port]) -> list[Path]:
    """Returns the backups. An earlier backup is never replaced."""
    for port in ports:
        if not (os.access(port.path, os.W_OK) and os.access(port.path.parent, os.W_OK)):
            raise UserError(
                f"{port.path} or its folder is read-only, so nothing was changed. Make it writable."
            )
    backups = []
    for port in ports:
        names = (f"{port.path}.orig{f'.{number}' if number else ''}" for number in itertools.count())
        backups.append(Path(next(name for name in names if not os.path.lexists(name))))
        with replacing(backups[-1]) as partial:
            shutil.copy2(port.path, partial)
        with replacing(port.path) as partial:
            partial.write_bytes(port.after)
            shutil.copymode(port.path, partial)
    return backups
