"""Which files each locked package put into a prefix, from the lists that rattler leaves in conda-meta/."""

from pathlib import Path

import msgspec

from pcdet_env.model.package import Package


class InstalledFile(msgspec.Struct, gc=False):
    path: str = msgspec.field(name="_path")
    path_type: str = "hardlink"
    size_in_bytes: int | None = None
    sha256: str | None = None
    sha256_in_prefix: str | None = None
    """Where installing wrote the prefix's path into the file."""


class _Paths(msgspec.Struct):
    paths: list[InstalledFile]


class _Listing(msgspec.Struct):
    paths_data: _Paths


_DECODER = msgspec.json.Decoder(_Listing)


def listing_path(prefix: Path, package: Package) -> Path:
    return prefix / "conda-meta" / f"{package.stem}.json"


def installed_files(prefix: Path, package: Package) -> list[InstalledFile] | None:
    """None if the list is gone or damaged."""
    try:
        return _DECODER.decode(listing_path(prefix, package).read_bytes()).paths_data.paths
    except (OSError, msgspec.DecodeError):
        return None


def site_packages(prefix: Path) -> Path | None:
    # conda's Python 3.10 also has a link named python3.1.
    found = (path for path in prefix.glob("lib/python3.*/site-packages") if not path.parent.is_symlink())
    return next(found, None)
