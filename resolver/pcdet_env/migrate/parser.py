"""Parses shell and C++ with the tree-sitter grammars in ast-grep, which conda-forge and PyPI both offer."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from pcdet_env.base.errors import UserError

# ast-grep prints the whole line with every match.
_LONGEST_LINE = 20_000
_SECONDS = 60
Rule = Mapping[str, object]


class NotParsed(Exception):
    """The text cannot be parsed. The message says why."""


@dataclass(frozen=True)
class Node:
    kind: str
    """The name of the rule that matched it."""
    start: int
    end: int

    def holds(self, position: int) -> bool:
        return self.start <= position < self.end


def _program() -> str:
    """The one installed with this Python comes first."""
    folders = os.pathsep.join((sysconfig.get_path("scripts"), *os.get_exec_path()))
    if not (program := shutil.which("ast-grep", path=folders)):
        raise UserError("migrate needs the parser ast-grep. Install it with `pip install ast-grep-cli`.")
    return program


@lru_cache(maxsize=16)
def _scan(text: str, rules: str) -> tuple[Node, ...]:
    command = [_program(), "scan", "--stdin", "--json=stream", "--inline-rules", rules]
    try:
        # In the user's folder it would obey their sgconfig.yml.
        done = subprocess.run(command, input=text.encode(), capture_output=True, cwd="/", timeout=_SECONDS)
    except subprocess.TimeoutExpired:
        raise NotParsed(f"the parser took over {_SECONDS} s") from None
    if done.returncode < 0:
        raise NotParsed("the parser crashed")
    if done.returncode:
        raise UserError(f"ast-grep failed: {done.stderr.decode(errors='replace').strip()}. Reinstall it.")
    matches = map(json.loads, done.stdout.splitlines())
    return tuple(Node(match["ruleId"], **match["range"]["byteOffset"]) for match in matches)


def find(language: str, text: str, rules: Mapping[str, Rule]) -> tuple[Node, ...]:
    """The nodes that match each of ast-grep's `rules`. Those of the kind "error" break the grammar."""
    if max(map(len, text.split("\n"))) > _LONGEST_LINE:
        raise NotParsed(f"a line has over {_LONGEST_LINE} characters")
    named = {**rules, "error": {"kind": "ERROR"}}
    documents = (json.dumps({"id": name, "language": language, "rule": rule}) for name, rule in named.items())
    # Positions come in bytes; with ASCII only, those are characters too.
    return _scan(re.sub(r"[^\x01-\x7f]", "_", text), "\n---\n".join(documents))


def count_errors(nodes: tuple[Node, ...]) -> int:
    return sum(node.kind == "error" for node in nodes)
