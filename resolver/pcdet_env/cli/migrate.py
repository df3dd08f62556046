import sys
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from pcdet_env.failures.kinds import kind
from pcdet_env.migrate import files, patch


def run(
    path: Annotated[Path, typer.Argument(help="A source file, or a folder of them.")],
    write: Annotated[bool, typer.Option("--write", help="Apply the changes, keeping FILE.orig.")] = False,
) -> None:
    """Port extension sources and scripts to torch 2. Prints a diff, and what needs porting by hand."""
    target = path.expanduser().resolve()
    base = target if target.is_dir() else target.parent
    ports = [files.port_file(file) for file in files.source_files(target)]
    changed = [port for port in ports if port.kinds]
    report = []
    if write:
        for port, backup in zip(changed, files.write(changed), strict=True):
            report.append(f"ported {port.path.relative_to(base)} (backup: {backup.name})")
    else:
        # Only the patch goes to standard output, so that it can be saved and applied.
        for port in changed:
            sys.stdout.buffer.write(patch.diff(str(port.path.relative_to(base)), port.before, port.after))
        sys.stdout.flush()
    left = [(p.path, item) for p in ports for item in (p.problems_after if write else p.problems_before)]
    if left:
        report.append("\nTo port by hand:")
    for file, problem in left:
        label = f" [{problem.kind}]" if problem.kind else ""
        report.append(f"{file.relative_to(base)}:{problem.line}: {problem.advice}{label}")
    if changed:
        report.append(
            f"\n{'Changed' if write else 'Would change'} {len(changed)} of {len(ports)} files in {base}:"
        )
        for name, count in Counter(name for port in changed for name in port.kinds).most_common():
            report.append(f"{count:5}  {name}: {kind(name).cause}")
        if not write:
            report.append("Add --write to apply this.")
    else:
        report.append(f"\nNothing to change in {len(ports)} files in {base}.")
    print("\n".join(report).lstrip("\n"), file=sys.stdout if write else sys.stderr)
