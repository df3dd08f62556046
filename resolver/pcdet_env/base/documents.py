"""Turns the files that we read into typed values, and back."""

import json
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from pcdet_env.base.errors import UserError

T = TypeVar("T")
MAX_BYTES = 16 * 2**20  # the largest real document, a lock, has 0.2 MB


def text_of(data: bytes) -> str:
    """Reads UTF-8 with or without a BOM, and the UTF-16 that PowerShell's `>` writes."""
    return data.decode(json.detect_encoding(data), errors="replace")


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise UserError(
            f"{path} is over {MAX_BYTES >> 20} MiB, so it is not a file of this kind. Replace it."
        )
    return text_of(data)


def _parse(kind: Any, value: object) -> object:
    return kind.parse(msgspec.convert(value, str))


def typed(values: object, kind: type[T]) -> T:
    """Raises ValueError. A class of our own, such as Version, is read from text by its method `parse`."""
    return msgspec.convert(values, kind, dec_hook=_parse)


def plain(value: object) -> Any:
    """The reverse of `typed`."""
    return msgspec.to_builtins(value, enc_hook=str)


class _Versioned(msgspec.Struct):
    format: int


def require_format(values: object, newest: int, source: object) -> None:
    if (found := typed(values, _Versioned).format) > newest:
        raise UserError(
            f"{source} has format {found}, and this pcdet-env reads up to {newest}. "
            "Update pcdet-env (`git pull` in a clone)."
        )


def parse_stored(text: str, kind: type[T], newest: int, source: object, remedy: str) -> T:
    """Reads JSON that carries a format version."""
    try:
        values = msgspec.json.decode(text)
        require_format(values, newest, source)
        return typed(values, kind)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{source} is damaged ({error}). {remedy}") from None


def read_yaml(path: Path, pure: bool = False) -> Any:
    """Every value stays text, so that an unquoted 3.10 does not become 3.1. A repeated key is an error."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    text = read_text(path)
    try:
        return YAML(typ="base", pure=pure).load(text)
    except (YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        place = f"{path}, line {mark.line + 1}," if mark else path
        has_odd_space = "\t" in text or "\N{NO-BREAK SPACE}" in text
        remedy = "Replace its tabs and no-break spaces with spaces." if has_odd_space else "Correct the file."
        raise UserError(f"{place} is not valid YAML: {problem}. {remedy}") from None
