"""A C++ or CUDA file: its code without comments, its includes, its conditions and its own names."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from pcdet_env.migrate import parser
from pcdet_env.migrate.findings import blanked

# A grammar leaves the bodies of macros unread, so the preprocessor's own view is taken from the tokens.
_COMMENT_OR_STRING = re.compile(
    r"""//(?:\\\r?\n|[^\r\n])* | /\*.*?(?:\*/|\Z)
    | \b(?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\(.*?(?:\)(?P=tag)"|\Z)
    | "(?:\\\r\n|\\.|[^"\\\r\n])*"? | (?P<number>\b\d(?:'?\w)*) | '(?:\\.|[^'\\\r\n]){1,8}'""",
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"(?:^|(?<=\r))[ \t]*(#[ \t]*(\w+)((?:\\\r?\n|[^\r\n])*))", re.MULTILINE)
_INCLUDE = re.compile(r"""#[ \t]*include[ \t]*([<"]([^>"\r\n]+)[>"])""")
# Code under such a condition was written for one torch on purpose.
_TESTS_TORCH = re.compile(
    r"TORCH\w*_(?:VERSION|MAJOR|MINOR)|VERSION_[GL][ET]|__has_include|AT_CHECK|\bTHC|(?<![A-Z])(?:OLD|LEGACY)"
)
_CUDA_SYNTAX = re.compile(
    r"<<<[^;]*?>>>|\b__(?:global|device|host|shared|constant|forceinline|restrict)__\b"
    r"|\b__launch_bounds__\(.*?\)"
)
# The names about which a rule asks whether they are the user's own.
_NAMES_ASKED_FOR = r"^(TH[A-Z]\w+|AT_CHECK|u?int\d+_t|(FLT|DBL)_\w+)$"


def _one_of(*kinds: str) -> parser.Rule:
    return {"any": [{"kind": kind} for kind in kinds]}


# A return type tells `T f(int);` from a call.
_FUNCTION = {
    "kind": "function_declarator",
    "inside": {
        **_one_of("declaration", "field_declaration", "function_definition"),
        "has": {"field": "type", "regex": "."},
        "stopBy": _one_of("compound_statement"),
    },
}
_VARIABLE = _one_of(
    "declaration",
    "field_declaration",
    "parameter_declaration",
    "init_declarator",
    "pointer_declarator",
    "reference_declarator",
    "type_definition",
)
_DECLARES = [
    {"any": [_FUNCTION, _VARIABLE], "field": "declarator"},
    {**_one_of("alias_declaration", "struct_specifier", "class_specifier"), "field": "name"},
]
_NAME = _one_of("identifier", "field_identifier", "type_identifier", "primitive_type")
_RULES: dict[str, parser.Rule] = {
    "declared": {
        "all": [_NAME, {"regex": _NAMES_ASKED_FOR}, {"any": [{"inside": each} for each in _DECLARES]}]
    },
    "type_method": {**_NAME, "regex": "^type$", "inside": {**_FUNCTION, "field": "declarator"}},
}


@dataclass
class Branch:
    """The lines from one #if, #elif or #else to the next, or the whole file."""

    end: int
    tests_torch: bool


@dataclass(frozen=True)
class Include:
    name: str
    span: tuple[int, int]
    name_span: tuple[int, int]
    """With its quotes or angle brackets."""
    is_quoted: bool
    until: int
    """Where the condition around it ends."""

    def reaches(self, position: int) -> bool:
        """Whether the compiler has read it whenever it comes to this position."""
        return self.span[0] < position < self.until


def _parsed(code: str) -> tuple[parser.Node, ...]:
    return parser.find("cpp", blanked(code, _CUDA_SYNTAX), _RULES)


class Source:
    def __init__(self, text: str) -> None:
        self.text = text
        self.code = _COMMENT_OR_STRING.sub(lambda m: m["number"] or re.sub(r"[^\r\n]", " ", m[0]), text)
        self.directives = list(_DIRECTIVE.finditer(self.code))
        self._starts = [directive.start() for directive in self.directives]
        self._branches = list(self._branch_after_each_directive())
        found = filter(None, (_INCLUDE.match(text, directive.start(1)) for directive in self.directives))
        self.includes = [
            Include(m[2], m.span(), m.span(1), m[1][0] == '"', self.branch_at(m.start()).end) for m in found
        ]

    def _branch_after_each_directive(self) -> Iterator[Branch]:
        """Begins with the whole file."""
        opened = [Branch(len(self.text), tests_torch=False)]
        yield opened[0]
        for directive in self.directives:
            word, condition, current = directive[2], directive[3].strip(), opened[-1]
            if word.startswith(("el", "endif")) and len(opened) > 1:
                opened.pop().end = directive.start()
            if word.startswith(("if", "el")):
                is_include_guard = word == "ifndef" and re.search(r"_(?:H|HPP|CUH|INC)_*$", condition)
                tests_torch = bool(_TESTS_TORCH.search(condition)) and not is_include_guard
                opened.append(Branch(len(self.text), tests_torch or current.tests_torch))
            yield opened[-1]

    def branch_at(self, position: int) -> Branch:
        return self._branches[bisect_right(self._starts, position)]

    def directive_at(self, position: int) -> re.Match[str] | None:
        count = bisect_right(self._starts, position)
        return self.directives[count - 1] if count and position < self.directives[count - 1].end() else None

    def is_guarded(self, position: int) -> bool:
        """Whether this is in a shim that serves both an old and a new torch."""
        directive = self.directive_at(position)
        is_shim = directive and re.match(r"#\s*(?:if|elif|undef|define\s+TORCH_CHECK\b)", directive[1])
        return bool(is_shim) or self.branch_at(position).tests_torch

    @cached_property
    def _braces(self) -> tuple[list[int], ...]:
        return tuple([match.start() for match in re.finditer(brace, self.code)] for brace in (r"\{", r"\}"))

    def is_at_top_level(self, position: int) -> bool:
        opening, closing = self._braces
        return bisect_right(opening, position) == bisect_right(closing, position)

    def arguments(self, name_end: int) -> list[tuple[int, int]]:
        """The spans between the brackets and commas of a call. Empty if no call follows the name."""
        opening = re.compile(r"[\s\\]*\(").match(self.code, name_end)
        spans, depth, start = [], 1, opening.end() if opening else len(self.code)
        for mark in re.compile(r"[(){}\[\],]").finditer(self.code, start):
            depth += (mark[0] in "({[") - (mark[0] in ")}]")
            if depth == 0 or (depth == 1 and mark[0] == ","):
                spans.append((start, mark.start()))
                start = mark.end()
            if depth == 0:
                return spans
        return []

    @cached_property
    def macros(self) -> set[str]:
        definitions = (each[3] for each in self.directives if each[2] == "define")
        return {name for definition in definitions for name in re.findall(r"\A\s*(\w+)", definition)}

    @cached_property
    def _declared(self) -> set[str]:
        return {self.text[node.start : node.end] for node in _parsed(self.text) if node.kind != "error"}

    def defines(self, name: str) -> bool:
        return name in self.macros or (name in self.code and name in self._declared)


source_of = lru_cache(maxsize=64)(Source)


def syntax_errors(text: str) -> int:
    return parser.count_errors(_parsed(text))
