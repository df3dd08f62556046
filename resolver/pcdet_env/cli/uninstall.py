from typing import Annotated

from typer import Option

from pcdet_env.checkout import attachments
from pcdet_env.cli._environment_option import EnvironmentOption, environment_from
from pcdet_env.cli._progress import ConsoleProgress
from pcdet_env.export.session import session
from pcdet_env.export.transaction import changes
from pcdet_env.export.uninstall import undo


def run(
    python: EnvironmentOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would happen.")] = False,
) -> None:
    """Undo `install`, and put back what it set aside."""
    environment = environment_from(python)
    with session(environment.site, ConsoleProgress()):
        if not (pending := changes(environment.site)):
            print(f"There is nothing to undo: `install` has not changed {environment.prefix}.")
            return
        if not dry_run:  # first, since the hook imports a package that is about to go
            for root in attachments.detach(environment.site, None, everything=True):
                print(f"Detached {root}")
        undoing = undo(environment, pending, dry_run)
    groups = {
        "Remove": undoing.removed,
        "Put back": undoing.restored,
        "Keep, for what you installed since": undoing.kept,
    }
    for title, names in groups.items():
        if names:
            print(f"{title}: {', '.join(sorted(names))}")
    print(
        "This was a dry run: nothing was changed." if dry_run else f"Uninstalled from {environment.prefix}."
    )
