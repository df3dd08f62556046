"""Adds packages to `envs/NAME.yaml` without losing its comments."""

from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML

from pcdet_env.base.documents import read_text
from pcdet_env.base.files import replacing
from pcdet_env.model.package import spec_name

_UNWRAPPED = 10_000  # columns


def _editor() -> YAML:
    editor = YAML()
    editor.preserve_quotes, editor.width = True, _UNWRAPPED
    editor.indent(sequence=4, offset=2)
    return editor


def add_packages(path: Path, requests: Sequence[str]) -> None:
    """A request takes the place of an earlier one for the same package."""
    editor = _editor()
    document = editor.load("\n".join(read_text(path).splitlines()) + "\n")
    listed = document.setdefault("packages", [])
    for request in requests:
        same = [index for index, each in enumerate(listed) if spec_name(each) == spec_name(request)]
        for index in reversed(same):
            del listed[index]
        listed.append(request)
    with replacing(path) as partial:
        editor.dump(document, partial)
