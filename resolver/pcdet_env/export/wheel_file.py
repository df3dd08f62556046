"""Turns one of our conda packages into a wheel. Its files go in as they are."""

import ast
import json
import re
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from rattler.package_streaming import extract
from wheel.wheelfile import WheelFile

from pcdet_env.base.files import files_under
from pcdet_env.builder.plan import Step
from pcdet_env.model.version import Version

_FIT = Path(__file__).with_name("inside") / "wheel_fit.py"
_INSTALLERS_FILES = {"RECORD", "WHEEL", "INSTALLER", "REQUESTED", "direct_url.json"}
# The first module of each package that needs torch.
_USES_TORCH = {"spconv": "spconv/pytorch", "pcdet-ops": "pcdet_ops"}


def _site_files(unpacked: Path) -> Iterator[tuple[str, bytes]]:
    for path in files_under(unpacked):
        _, is_in_site, name = path.relative_to(unpacked).as_posix().partition("site-packages/")
        if is_in_site and path.suffix != ".pyc":
            yield name, path.read_bytes()


def _metadata(text: str, version: str, siblings: Mapping[str, str]) -> str:
    """Pins the siblings, so that pip cannot pair this wheel with another cumm."""
    head, _, description = text.partition("\n\n")
    head = re.sub(r"(?m)^Version: .*", f"Version: {version}", head.strip())
    for name, pinned in siblings.items():
        head = re.sub(rf"(?m)^Requires-Dist: {name}(?![\w-]).*", f"Requires-Dist: {name}=={pinned}", head)
    return f"{head}\n\n{description}"


def _with_first_statement(source: bytes, statement: str) -> bytes:
    """After the docstring and the `__future__` imports, which must stay first."""
    leading = 0
    for node in ast.parse(source).body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not is_docstring and getattr(node, "module", None) != "__future__":
            break
        leading = node.end_lineno or 0
    lines = source.splitlines(keepends=True)
    return b"".join([*lines[:leading], statement.encode(), *lines[leading:]])


def _fit_files(files: Mapping[str, bytes], step: Step, cuda: Version | None) -> dict[str, bytes]:
    if not (folder := _USES_TORCH.get(step.recipe.name)):
        return {}
    arguments = (step.recipe.name, cuda and str(cuda), list(map(str, step.archs)))
    statement = f"from . import _wheel_fit\n_wheel_fit.require_fit{arguments!r}\n"
    return {
        f"{folder}/__init__.py": _with_first_statement(files[f"{folder}/__init__.py"], statement),
        f"{folder}/_wheel_fit.py": _FIT.read_bytes(),
    }


def write_wheel(
    package_file: Path,
    step: Step,
    cuda: Version | None,
    binary_tag: str,
    versions: Mapping[str, str],
    folder: Path,
    compression: int = zipfile.ZIP_DEFLATED,
) -> Path:
    """`versions` has the wheel version of every package of the set, this one included."""
    name, version = step.recipe.name, versions[step.recipe.name]
    stem = f"{name.replace('-', '_')}-{version}"
    info = f"{stem}.dist-info"
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        unpacked = Path(scratch)
        extract(package_file, unpacked)
        files = {
            re.sub(r"^[^/]+\.dist-info", info, path): data
            for path, data in _site_files(unpacked)
            if ".dist-info/" not in path or Path(path).name not in _INSTALLERS_FILES
        }
        if f"{info}/METADATA" not in files:  # a recipe that installs a single module
            about = json.loads((unpacked / "info" / "about.json").read_bytes())
            head = f"Metadata-Version: 2.1\nName: {name}\nVersion: 0\n"
            files[f"{info}/METADATA"] = (
                f"{head}Summary: {about['summary']}\nLicense: {about['license']}".encode()
            )
            files |= {
                f"{info}/{path.name}": path.read_bytes() for path in files_under(unpacked / "info/licenses")
            }
    is_pure = not any(path.endswith(".so") for path in files)
    tag = "py3-none-any" if is_pure else binary_tag
    files |= _fit_files(files, step, cuda)
    files[f"{info}/METADATA"] = _metadata(files[f"{info}/METADATA"].decode(), version, versions).encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: pcdet-env\nRoot-Is-Purelib: {str(is_pure).lower()}\nTag: {tag}\n"
    ).encode()
    wheel = folder / f"{stem}-{tag}.whl"
    with WheelFile(wheel, "w", compression) as archive:
        for path in sorted(files, key=lambda path: (path.startswith(info), path)):
            archive.writestr(path, files[path])
    return wheel
