"""cuda.yaml, as types."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from pcdet_env.base.documents import read_yaml
from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch, parse_arch, parse_archs
from pcdet_env.model.spec import Spec
from pcdet_env.model.version import Version


@dataclass(frozen=True)
class Toolkit:
    version: Version
    linux_floor: Version
    windows_floor: Version
    ptx_driver: Version
    max_gcc: int
    targets: frozenset[Arch]

    def driver_floor(self, wsl: bool) -> Version:
        return self.windows_floor if wsl else self.linux_floor


@dataclass(frozen=True)
class Generation:
    name: str
    first_driver: Version | None
    last_driver: Version | None


@cache
def _data() -> Any:
    return read_yaml(Path(__file__).with_name("cuda.yaml"))


@cache
def toolkits() -> dict[Version, Toolkit]:
    found = {}
    targets: frozenset[Arch] = frozenset()
    for name, row in _data()["toolkits"].items():
        version = Version.parse(name)
        floors = _data()["driver_floors"][str(version.major)]
        targets = targets.union(parse_archs(row.get("adds", ""))).difference(
            parse_archs(row.get("drops", ""))
        )
        linux, windows, ptx = map(Version.parse, (floors["linux"], floors["windows"], row["driver"]))
        found[version] = Toolkit(version, linux, windows, ptx, int(row["max_gcc"]), targets)
    return found


def toolkit(cuda: Version | None) -> Toolkit:
    if cuda is None or cuda not in toolkits():
        known = ", ".join(map(str, toolkits()))
        raise UserError(f"CUDA {cuda} is not a toolkit that pcdet-env knows. Use {known}.")
    return toolkits()[cuda]


@cache
def generation(arch: Arch) -> Generation:
    rows = [row for start, row in _data()["generations"].items() if parse_arch(start) <= arch]
    row = rows[-1] if rows else {"name": "Tesla"}
    first, last = (Version.parse(row[key]) if key in row else None for key in ("first_driver", "last_driver"))
    return Generation(row["name"], first, last)


def oldest_arch() -> Arch:
    return parse_arch(_data()["oldest_arch"])


def recipes_accept(what: str) -> str:
    return str(_data()["recipes_accept"][what])


def ptx_allowed(spec: Spec) -> tuple[Arch, ...]:
    row = _data()["ptx_allowed"]
    is_that_set = (spec.torch.series, spec.cuda) == (Version.parse(row["torch"]), Version.parse(row["cuda"]))
    return parse_archs(row["archs"]) if is_that_set else ()


def oldest_in_cudnn() -> Arch:
    return parse_arch(_data()["oldest_in_cudnn"])


def fft_fails(torch_cuda: Version | None, gpu: Arch) -> bool:
    since = _data()["fft_works_from"].get(str(gpu.cubin), "0")
    return torch_cuda is not None and torch_cuda < Version.parse(since)


def torch_accepts(torch: Version, arch: Arch) -> bool:
    since = _data()["torch_accepts_from"].get(str(arch.cubin), "0")
    return torch >= Version.parse(since)
