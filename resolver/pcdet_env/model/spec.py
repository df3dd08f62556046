"""What each environment asks for: `envs/NAME.yaml`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from pcdet_env.base.documents import read_text, read_yaml, typed
from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch, arch_words, distinct
from pcdet_env.model.version import Version

_NOTHING = ("", "~", "null", "None", "none")


@dataclass(frozen=True, slots=True)  # without slots, msgspec would leave the defaults out of a record
class Spec:
    name: str
    torch: Version
    gcc: Version
    python: Version
    glibc: Version
    """The oldest glibc that the lock may need."""
    cuda: Version | None = None
    """The toolkit that the environment holds; None for a CPU environment."""
    torch_cuda: Version | None = None
    """The CUDA that torch was built for, where that is not `cuda`."""
    torch_archs: tuple[Arch, ...] = ()
    """The cubins and PTX inside torch, as read from the real package."""
    library_archs: dict[str, tuple[Arch, ...]] = field(default_factory=dict, hash=False)
    """Likewise the cubins inside the CUDA libraries that torch loads: `cudnn` stands for libcudnn*.so."""
    toolchain_from: str | None = None
    recipes: tuple[str, ...] = ()
    """Folders of `recipes/`, in build order."""
    packages: tuple[str, ...] = ()


def is_environment_name(name: str) -> bool:
    """pixi refuses the whole manifest over any other name, and `default` holds the tools."""
    return bool(re.fullmatch(r"[a-z0-9][a-z0-9-]*", name)) and name != "default"


def _arch_list(value: Any) -> Any:
    words = [value] if isinstance(value, str) else value
    if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
        return value
    return list(map(str, distinct(map(Arch.parse, arch_words(words)))))


def _as_meant(key: str, value: Any) -> Any:
    """Other spellings that can mean only one thing. What is left unclear, `typed` refuses."""
    match key, value:
        case "torch", str():  # as pip and torch.__version__ print it: 2.1.2+cu118
            return re.sub(r"^(==|v)|\+(cpu|cu\d+)$", "", value.strip())
        case "cuda" | "torch_cuda", str():  # cu118, or 11.8.0
            found = re.fullmatch(r"(?:cu(?:da)?)? ?(1\d)\.?(\d)(?:\.\d+)?", value.strip(), re.IGNORECASE)
            return f"{found[1]}.{found[2]}" if found else value
        case "torch_archs", _:
            return _arch_list(value)
        case "library_archs", dict():
            return {library: _arch_list(archs) for library, archs in value.items()}
    return value


def read_spec(path: Path) -> Spec:
    if not is_environment_name(path.stem):
        raise UserError(f"Rename {path}: a name has only a-z, 0-9 and dashes, and is not `default`.")
    values = read_yaml(path)
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold `key: value` lines. Compare it with another file there.")
    keys = [each.name for each in fields(Spec) if each.name != "name"]
    if unknown := [key for key in values if key not in keys]:
        raise UserError(f"{path}: unknown key `{unknown[0]}`. The keys are {', '.join(keys)}.")
    try:
        given = {key: _as_meant(key, value) for key, value in values.items() if value not in _NOTHING}
        return typed(given | {"name": path.stem}, Spec)
    except ValueError as error:
        problem = str(error).replace("`$.", "`")
        raise UserError(f"{path}: {problem}. Compare it with another file there.") from None


class Specs(Mapping[str, Spec]):
    """The specs of a folder, each read when it is first needed, so that a faulty one stops nothing else."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # macOS writes ._NAME.yaml beside each file, and editors leave hidden copies too.
        self._paths = {path.stem: path for path in sorted(folder.glob("[!.]*.yaml"))}
        self._read: dict[str, Spec | UserError] = {}

    def _spec_or_fault(self, name: str) -> Spec | UserError:
        if name not in self._read:
            try:
                self._read[name] = read_spec(self._paths[name])
            except UserError as fault:
                self._read[name] = fault
            except OSError as error:
                self._read[name] = UserError(f"Cannot read {self._paths[name]}: {error.strerror}.")
        return self._read[name]

    def __getitem__(self, name: str) -> Spec:
        if isinstance(spec := self._spec_or_fault(name), UserError):
            raise KeyError(name)
        return spec

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._paths if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @property
    def names(self) -> list[str]:
        """Those of the faulty ones too."""
        return list(self._paths)

    @property
    def faults(self) -> dict[str, UserError]:
        read = {name: self._spec_or_fault(name) for name in self._paths}
        return {name: fault for name, fault in read.items() if isinstance(fault, UserError)}

    def named(self, name: str) -> Spec:
        """For a command that needs this one: raises its fault."""
        if name not in self._paths:
            if (misnamed := self.folder / f"{name}.yml").is_file():
                raise UserError(f"Rename {misnamed}: the name of a spec ends in .yaml.")
            raise UserError(f"There is no environment named {name!r}. Choose from {', '.join(self)}.")
        if isinstance(spec := self._spec_or_fault(name), UserError):
            raise spec
        return spec


def read_list(path: Path) -> list[str]:
    """One match spec a line, with `#` comments."""
    lines = (line.partition("#")[0].strip() for line in read_text(path).splitlines())
    return list(filter(None, lines))
