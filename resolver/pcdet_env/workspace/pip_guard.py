"""Writes the constraints that keep pip and uv from replacing what a prefix's binaries depend on."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from pcdet_env.model.distributions import Distribution, requirements_in
from pcdet_env.model.package import LOCAL, Package
from pcdet_env.workspace.contents import installed_files
from pcdet_env.workspace.home import SETUP
from pcdet_env.workspace.pip_installs import distributions
from pcdet_env.workspace.record import Record

CONSTRAINTS = SETUP / "constraints.txt"
_HEADER = """\
# pip and uv keep to these lines inside this environment. `==` marks a package that holds compiled code.
# For another version of a locked package, run `pixi run lock ENV --add SPEC`, then `build-all ENV`.
"""
_CUDA_TAGS = [
    "92",
    "100",
    "101",
    "102",
    *(f"{major}{minor}" for major in (11, 12, 13) for minor in range(10)),
]
# Projects that PyPI offers under further names, all of which install the same files.
_OTHER_NAMES = {
    "spconv": [f"spconv-cu{tag}" for tag in _CUDA_TAGS],
    "cumm": [f"cumm-cu{tag}" for tag in _CUDA_TAGS],
    "opencv-python": ["opencv-contrib-python", "opencv-contrib-python-headless"],
    "pillow": ["pillow-simd"],
}
VARIANT_OF = {other: name for name, others in _OTHER_NAMES.items() for other in others}


def locked_distributions(prefix: Path, record: Record) -> dict[str, tuple[Distribution, Package]]:
    """By the name that pip knows. Only meaningful before anything is carried into the prefix."""
    owners = {}
    for package in record.packages:
        for file in installed_files(prefix, package) or ():
            if found := re.search(r"/site-packages/([^/]+\.(?:dist|egg)-info)", file.path):
                owners[found[1]] = package
    found_here = (each for each in distributions(prefix) if each.metadata.name in owners)
    return {each.name: (each, owners[each.metadata.name]) for each in found_here}


def is_held(package: Package) -> bool:
    """Whether it is ours or compiled, so that a wheel from PyPI cannot take its place."""
    return package.channel == LOCAL or package.noarch != "python" or package.name == "py-opencv"


def _write_stand_in(folder: Path, name: str, original: Distribution) -> Path:
    """A wheel with no code, which meets a requirement of `name` by requiring the locked package."""
    stem = f"{name.replace('-', '_')}-{original.version}"
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {original.version}\n"
        f"Summary: Stands for this environment's own {original.name}\nRequires-Dist: {original.name}\n",
        "WHEEL": "Wheel-Version: 1.0\nGenerator: pcdet-env\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files["RECORD"] = "".join(f"{stem}.dist-info/{file},,\n" for file in (*files, "RECORD"))
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(f"{stem}.dist-info/{file}", text)
    return path


def _constraints(prefix: Path, record: Record) -> Iterator[str]:
    locked = locked_distributions(prefix, record)
    held = {name: each for name, (each, package) in locked.items() if is_held(package)}
    yield from (f"{name}=={each.version}" for name, each in held.items())

    # Pure Python may move, as far as the spec and the other locked packages allow.
    needs = [
        need
        for each, _ in locked.values()
        for need in requirements_in(each.requires, record.spec.python.series)
    ]
    # Of the spec, this passes over what only conda can read, such as a build string.
    for need in (*requirements_in(record.spec.packages, record.spec.python.series), *needs):
        name = need.name
        is_movable = name in locked and name not in held
        if is_movable and need.specifier and need.specifier.contains(locked[name][0].version, True):
            yield f"{name}{need.specifier}"

    folder = prefix / SETUP / "stand-ins"
    folder.mkdir(exist_ok=True)
    for other, name in VARIANT_OF.items():
        if name in locked and other not in locked:
            yield f"{other} @ {_write_stand_in(folder, other, locked[name][0]).as_uri()}"


def pip_conf(prefix: Path) -> str:
    """pip reads that file even if nobody entered the environment. uv has none: see env.sh."""
    return f"[install]\nconstraint = {prefix / CONSTRAINTS}\n"


def write_guard(prefix: Path, record: Record) -> None:
    lines = dict.fromkeys(_constraints(prefix, record))
    (prefix / CONSTRAINTS).write_text(_HEADER + "".join(f"{line}\n" for line in lines), "utf-8")
    if not (prefix / "pip.conf").exists():  # in an older build, it may be the user's
        (prefix / "pip.conf").write_text(pip_conf(prefix), "utf-8")
