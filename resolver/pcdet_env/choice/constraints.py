"""What the user asks for, beside what the machine allows."""

import re
from dataclasses import dataclass

from pcdet_env.base.errors import UserError
from pcdet_env.model.arch import Arch
from pcdet_env.model.spec import Spec
from pcdet_env.model.version import Version

_CLAUSE = re.compile(r"([<>=!~]=|[<>=])?(\d{1,4}(?:\.\d{1,4}){0,2})(?:\.[x*]|\*)?(\+)?", re.ASCII)


@dataclass(frozen=True)
class VersionConstraint:
    """A version as people write it: `2.5`, `2.x`, `>=2.4,<2.8`, `cu118`."""

    text: str
    specifier: str

    def __str__(self) -> str:
        return self.text

    def admits(self, version: Version | None) -> bool:
        from packaging.specifiers import SpecifierSet

        return version is not None and SpecifierSet(self.specifier).contains(str(version))


def parse_constraint(what: str, text: str) -> VersionConstraint:
    clauses: list[str] = []
    plain = re.sub(r"^(?:py)?torch|^cu(?:da)?|^py(?:thon)?|^v", "", text.strip().lower())
    if what == "cuda":
        plain = re.sub(r"^(1\d)(\d)$", r"\1.\2", plain)
    elif what == "python":
        plain = re.sub(r"^3(\d\d?)$", r"3.\1", plain)
    for clause in re.split(r",|(?<=[\d*]) +(?=[<>=!~])", plain):
        found = _CLAUSE.fullmatch(clause.replace(" ", ""))
        # A bare number after a comma is a decimal comma: 2,5.
        if not found or (clauses and not found[1]) or (found[1] == "~=" and "." not in found[2]):
            raise UserError(
                f"--{what} {text[:60]!r} is not a version or a range. Write it like 2.5, 12.x or '>=3.10'."
            )
        operator, parts = found[1] or (">=" if found[3] else "=="), found[2].split(".")
        # Specs pin CUDA and Python to a minor release.
        version = ".".join(parts if what == "torch" else parts[:2])
        if operator in ("=", "==", "!="):  # 2.5 means the series, as in conda
            clauses.append(f"{operator[0]}={version}.*")
        else:
            clauses.append(operator + version)
    return VersionConstraint(text.strip(), ",".join(clauses))


@dataclass(frozen=True)
class Constraints:
    torch: VersionConstraint | None = None
    cuda: VersionConstraint | None = None
    python: VersionConstraint | None = None
    newest: bool = False
    archs: tuple[Arch, ...] = ()
    """Compile for exactly these."""

    @property
    def names_versions(self) -> bool:
        return bool(self.torch or self.cuda or self.python)

    def unmet_by(self, spec: Spec) -> list[str]:
        offers = (
            ("torch", self.torch, [spec.torch]),
            ("CUDA", self.cuda, [spec.cuda, spec.torch_cuda]),
            ("Python", self.python, [spec.python]),
        )
        return [
            f"its {what} is {versions[0]}, and you asked for {constraint}"
            for what, constraint, versions in offers
            if constraint and not any(map(constraint.admits, versions))
        ]
