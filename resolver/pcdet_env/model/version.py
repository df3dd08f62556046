"""Dotted numbers that compare as numbers and print as they were written: 525.05, 12.10."""

import re
from functools import total_ordering

_DOTTED = re.compile(r"\d{1,9}(?:\.\d{1,9}){0,5}", re.ASCII)


# Not a dataclass, which msgspec would store as an object instead of as text.
@total_ordering
class Version:
    __slots__ = ("_parts", "_text")

    def __init__(self, text: str) -> None:
        self._text, self._parts = text, tuple(map(int, text.split(".")))

    @classmethod
    def parse(cls, text: str) -> "Version":
        if not _DOTTED.fullmatch(text.strip()):
            raise ValueError(f"{text[:60]!r} is not an exact version, which has only digits and dots")
        return cls(text.strip())

    @classmethod
    def leading(cls, text: str) -> "Version | None":
        """The release in a package's version: 2.1.2 in 2.1.2.post304 and in 2.1.2+cu118."""
        found = _DOTTED.match(text)
        return cls(found[0]) if found else None

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Version({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Version) and self.parts == other.parts

    def __lt__(self, other: "Version") -> bool:
        return self.parts < other.parts

    def __hash__(self) -> int:
        return hash(self.parts)

    @property
    def parts(self) -> tuple[int, ...]:
        return self._parts

    @property
    def major(self) -> int:
        return self.parts[0]

    @property
    def series(self) -> "Version":
        """12.6 for 12.6.85."""
        return Version(".".join(self._text.split(".")[:2]))

    @property
    def tag(self) -> str:
        """As package names write the series: 126 in cu126, 310 in py310."""
        return "".join(map(str, self.parts[:2]))

    def reaches(self, floor: "Version") -> bool:
        """A bare branch such as 525 stands for its latest release, so it reaches 525.60.13."""
        return self.parts >= floor.parts[: len(self.parts)]
