import shlex
from pathlib import Path
from typing import Annotated

import typer

from pcdet_attach import catalog, stock
from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.checkout import attachments
from pcdet_env.cli._environment_option import AttachedInOption, own_environment
from pcdet_env.workspace.home import Workspace


def _print_fixes(root: str, off: list[str]) -> None:
    print(f"\nFixes for the code in {root} (switch with --off NAME and --on NAME):")
    for name, fix in catalog.FIXES.items():
        kind = f" [{fix.kind}]" if fix.kind else ""
        print(f"  {'off' if name in off else 'on ':3}  {name:13}  {fix.effect}{kind}")


def _print_extensions(root: Path, shell: str) -> None:
    extensions = [stock.examine(root, name) for name in stock.extension_names(root)]
    if extensions:
        print("\nCompiled modules:")
    for extension in extensions:
        if extension.is_stock:
            stale = ", ".join(path.name for path in extension.builds)
            source = f"pcdet-ops; bypassing {stale}, which may be stale" if stale else "pcdet-ops"
        else:
            state = "your own build" if extension.builds else "NEEDS YOUR OWN BUILD"
            source = f"{state}: {stock.why_not_stock(root, extension)}"
        print(f"  {extension.name.rpartition('.')[2]:21} {source}")
    if not all(extension.is_stock for extension in extensions):
        print(f"\nTo build, inside {shell}:\n  {stock.build_command(root)}")
        print(f"If the sources predate torch 2, `{COMMAND} migrate` ports them first.")


def run(
    path: Annotated[Path | None, typer.Argument(help="The checkout. Leave it out to list them.")] = None,
    off: Annotated[list[str] | None, typer.Option(metavar="FIX", help="Switch a fix off.")] = None,
    on: Annotated[list[str] | None, typer.Option(metavar="FIX", help="Switch a fix on again.")] = None,
    python: AttachedInOption = None,
) -> None:
    """Make an OpenPCDet checkout run in your environments, with nothing compiled or changed in it."""
    environment = own_environment(python)
    option = f" --python {shlex.quote(str(python))}" if python else ""
    if path is None:
        if off or on:
            raise UserError(f"Name the checkout too, as in `{COMMAND} attach PATH --off FIX`.")
        holder = environment or Workspace.find(project.root())
        checkouts = attachments.attached(holder.site) if holder else {}
        if not checkouts:
            print(f"No checkout is attached. Run `{COMMAND} attach PATH{option}`.")
        for folder, switched_off in checkouts.items():
            gone = "" if Path(folder, "pcdet").is_dir() else "  (gone)"
            print(folder + gone + (f"  (off: {', '.join(switched_off)})" if switched_off else ""))
        if checkouts:
            _print_fixes(*list(checkouts.items())[-1])
        return
    if environment and not attachments.is_installed_in(*environment.path):
        raise UserError(f"{environment.prefix} lacks pcdet-attach. Run `{COMMAND} install{option}` first.")
    site = (environment or Workspace.open(project.root())).site
    root = attachments.attach(site, path, off or (), on or (), environment.path if environment else ())
    switched_off = attachments.attached(site)[str(root)]
    print(f"Attached {root}" + (f" in {environment.prefix}" if environment else ""))
    _print_fixes(str(root), switched_off)
    if "ops" not in switched_off:
        _print_extensions(root, "that environment" if environment else "`pixi shell -e ENV`")
