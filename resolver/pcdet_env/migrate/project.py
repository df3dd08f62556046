"""The files around the one being ported, which may define a name that looks like torch's or numpy's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pcdet_env.migrate.encoding import decoded, read_source


class Project:
    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            self._by_name[file.name].append(file)
        self._texts: dict[Path, str] = {}
        self._mentions: dict[tuple[str, tuple[str, ...]], list[Path]] = {}

    def text(self, file: Path) -> str:
        """Empty if the file cannot be read, which is reported when its own turn comes."""
        if file not in self._texts:
            self._texts[file] = ""
            with suppress(OSError, UnicodeError):
                self._texts[file] = decoded(read_source(file)).text
        return self._texts[file]

    def mentioning(self, word: str, suffixes: tuple[str, ...]) -> list[Path]:
        if (word, suffixes) not in self._mentions:
            files = (file for name, same in self._by_name.items() if name.endswith(suffixes) for file in same)
            self._mentions[word, suffixes] = [file for file in files if word in self.text(file)]
        return self._mentions[word, suffixes]

    def headers(self, name: str, included_by: Path) -> list[Path]:
        """The user's files that an #include may mean. Only the build knows its include folders."""
        if name.startswith("/"):
            return []
        if (beside := included_by.parent / name).is_file():
            return [beside.resolve()]
        return [file for file in self._by_name.get(Path(name).name, ()) if str(file).endswith(f"/{name}")]


def _module_places(module: str, folder: Path) -> Iterator[Path]:
    path = folder.joinpath(*module.split("."))
    yield path / "__init__.py"
    yield path.with_name(f"{path.name}.py")


def is_own_module(module: str, imported_by: Path) -> bool:
    """Whether an import finds the user's own code, such as a bundled copy, and not an installed package."""
    name = module.lstrip(".")
    if level := len(module) - len(name):
        folders = list(imported_by.parents[level - 1 : level])
    else:
        folders = [folder for folder in imported_by.parents if not (folder / "__init__.py").exists()]
    return any(place.is_file() for folder in folders for place in _module_places(name, folder))
