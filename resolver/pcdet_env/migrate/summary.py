"""What `migrate` did or would do, in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from pcdet_env.migrate.port import Port

# The keys are ids of the kinds of failure that `explain` knows.
CHANGES = {
    "at-check-removed": "AT_CHECK becomes TORCH_CHECK.",
    "cuda-toolkit-not-found": "Fixed folders give way to those of the environment.",
    "cxx11-abi-mismatch": "A fixed C++ ABI is removed.",
    "cxx17-required": "The C++ standard becomes C++17.",
    "local-rank-argument": "--local_rank also works with the launchers of torch 2.",
    "missing-std-include": "A standard header is included where it is used.",
    "no-kernel-image": "Fixed GPU archs give way to those of the environment.",
    "numpy-alias-removed": "Names that numpy has removed are replaced.",
    "old-python-code": "Names that Python, PyYAML and torch have removed are replaced.",
    "relative-include-dir": "Relative include folders become absolute.",
    "tensor-type-dispatch": "AT_DISPATCH gets scalar_type() in place of type().",
    "thc-removed": "THC's headers and calls become those of ATen.",
}


def _by_hand(ports: Sequence[Port], base: Path, is_written: bool) -> Iterator[str]:
    for port in ports:
        for problem in port.problems_after if is_written else port.problems_before:
            label = f" [{problem.kind}]" if problem.kind else ""
            yield f"{port.path.relative_to(base)}:{problem.line}: {problem.advice}{label}"


def _totals(ports: Sequence[Port], base: Path, is_written: bool) -> Iterator[str]:
    if not (changed := [port for port in ports if port.kinds]):
        yield f"Nothing to change in {len(ports)} files in {base}."
        return
    yield f"{'Changed' if is_written else 'Would change'} {len(changed)} of {len(ports)} files in {base}:"
    for kind, count in Counter(kind for port in changed for kind in port.kinds).most_common():
        yield f"{count:5}  {kind}: {CHANGES[kind]}"
    if not is_written:
        yield "Add --write to apply this."


def summary(ports: Sequence[Port], base: Path, backups: dict[Path, Path] | None) -> str:
    """`backups` is None if nothing was to be written."""
    written = [
        f"ported {path.relative_to(base)} (backup: {old.name})" for path, old in (backups or {}).items()
    ]
    left = list(_by_hand(ports, base, backups is not None))
    paragraphs = (
        written,
        left and ["To port by hand:", *left],
        list(_totals(ports, base, backups is not None)),
    )
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
