"""Finds the folder that holds `envs/` and `recipes/`."""

from pathlib import Path

from pcdet_env.base.errors import UserError

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries a copy of the project's files; in a clone they are the clone's own.
TEMPLATE = PACKAGE / "template" if (PACKAGE / "template").is_dir() else PACKAGE.parents[1]


def _is_workspace(folder: Path) -> bool:
    return (folder / "pixi.toml").is_file() and (folder / "envs" / "activate.sh").is_file()


def find_root() -> Path | None:
    """The workspace that this code runs from, else the one around the working directory."""
    here = Path.cwd()
    return next(filter(_is_workspace, (PACKAGE.parents[1], here, *here.parents)), None)


def root() -> Path:
    if found := find_root():
        return found
    raise UserError("This needs a workspace. Run it inside one, or make one with `pcdet-env init DIR`.")


def envs_folder() -> Path:
    """Where to read specs and locks; works without a workspace too."""
    return (find_root() or TEMPLATE) / "envs"
