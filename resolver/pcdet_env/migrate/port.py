"""Ports one file: applies the rules of its language, and checks the result."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pcdet_attach.stock import NATIVE_SUFFIXES
from pcdet_env.migrate import build_files, cxx, cxx_source, python, python_source, shell
from pcdet_env.migrate.encoding import decoded, read_source
from pcdet_env.migrate.findings import File, Finding, apply, line_starts, moved_back
from pcdet_env.migrate.parser import NotParsed
from pcdet_env.migrate.project import Project

# An edit can make another possible, as when the last use of a variable goes. Real files need three passes.
_MOST_PASSES = 20


@dataclass(frozen=True)
class Language:
    rules: Callable[[File], Iterable[Finding]]
    syntax_errors: Callable[[str], int] | None = None


_LANGUAGES = {
    **dict.fromkeys(NATIVE_SUFFIXES, Language(cxx.rules, cxx_source.syntax_errors)),
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile", ".mk"), Language(build_files.make_rules)),
    **dict.fromkeys(("CMakeLists.txt", ".cmake"), Language(build_files.cmake_rules)),
    **dict.fromkeys((".sh", ".bash"), Language(shell.rules, shell.syntax_errors)),
    ".py": Language(python.rules, python_source.syntax_errors),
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


def language_of(name: str) -> Language | None:
    return _LANGUAGES.get(name) or _LANGUAGES.get(name[name.rfind(".") :].lower())


def _problems(text: str, findings: Iterable[Finding]) -> tuple[Problem, ...]:
    starts = line_starts(text)
    ordered = sorted(findings, key=lambda finding: finding.start)
    return tuple(dict.fromkeys(Problem(bisect_right(starts, f.start), f.kind, f.advice) for f in ordered))


def _not_ported(path: Path, reason: object) -> Port:
    problems = (Problem(1, "", f"not ported: {reason}"),)
    return Port(path, problems_before=problems, problems_after=problems)


def port_bytes(path: Path, before: bytes, project: Project) -> Port:
    """Applies the rules until they find nothing more, so that a second run changes nothing."""
    language = language_of(path.name)
    assert language
    original = decoded(before)
    text, passes = original.text, list[list[Finding]]()
    for _ in range(_MOST_PASSES):
        left = list(language.rules(File(path, text, project)))
        text, applied = apply(text, left)
        if not applied:
            break
        passes.append(applied)
    else:
        return _not_ported(path, "the edits would never end. Port it by hand")
    if not (passes or left):
        return Port(path)
    kinds = tuple(finding.kind for applied in passes for finding in applied)
    errors = language.syntax_errors
    if kinds and errors and errors(text) > errors(original.text):
        names = ", ".join(sorted(set(kinds)))
        return _not_ported(path, f"the edits for {names} would break its syntax. Port it by hand")
    problems_after = _problems(text, left)
    for applied in reversed(passes):
        left = moved_back(left, applied)
    return Port(path, before, original.encode(text), kinds, _problems(original.text, left), problems_after)


def port_file(path: Path, project: Project) -> Port:
    try:
        return port_bytes(path, read_source(path), project)
    except (OSError, UnicodeError, NotParsed) as error:
        return _not_ported(path, error)
    except (RecursionError, MemoryError):  # Python's parser raises either
        return _not_ported(path, "it is nested too deeply")
