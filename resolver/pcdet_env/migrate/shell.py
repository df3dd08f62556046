"""Rules for shell scripts.

An edit stays within one word, so it cannot change which commands run. A fixed toolkit or list of archs
becomes a default, `${CUDA_HOME:-/usr/local/cuda}`: outside an environment the script does what it did.
"""

import re
from collections.abc import Iterator

from pcdet_env.migrate import flags, parser
from pcdet_env.migrate.findings import File, Finding, blanked, edit
from pcdet_env.migrate.parser import Node

_WORTH_READING = re.compile(r"std[= ](?:c|gnu)|_GLIBCXX_USE|compute_\d|sm_\d|/cuda|TORCH_CUDA_ARCH_LIST")
# A word inside one of these is not simply an argument of the command around it.
_NESTING = ("command_substitution", "process_substitution", "expansion", "file_redirect", "heredoc_body",
            "herestring_redirect", "test_command", "ansi_c_string")  # fmt: skip
_CONDITIONS = ("if_statement", "case_statement", "list")
_OWNERS = ("command", "variable_assignment")
_KINDS = (
    "string",
    "raw_string",
    "command_name",
    "comment",
    "variable_name",
    *_NESTING,
    *_CONDITIONS,
    *_OWNERS,
)
_RULES = {kind: {"kind": kind} for kind in _KINDS}
_SEARCH_PATH = re.compile(r"PATH|CPATH|(?:LD_)?LIBRARY_PATH|C(?:PLUS)?_INCLUDE_PATH")
_CHANGES_FILES = {"chmod", "chown", "cp", "install", "ln", "mkdir", "mv", "rm", "rsync", "sed", "sudo", "tar"}
_PRINTS = ("echo", "printf", ":")


class _Script:
    def __init__(self, text: str) -> None:
        self.text = text
        # Of two nodes with the same text, the command is the outer one.
        found = parser.find("bash", text, _RULES)
        self.nodes = sorted(found, key=lambda node: (node.end - node.start, node.kind in _OWNERS))
        self.is_understood = not parser.count_errors(found)
        letters = list(text)
        for comment in self.of_kind("comment"):
            letters[comment.start : comment.end] = " " * (comment.end - comment.start)
        self.code = "".join(letters)

    def of_kind(self, kind: str) -> list[Node]:
        return [node for node in self.nodes if node.kind == kind]

    def around(self, position: int) -> list[Node]:
        """Innermost first."""
        return [node for node in self.nodes if node.holds(position)]

    def text_of(self, node: Node) -> str:
        return self.text[node.start : node.end]

    def owner(self, position: int) -> Node | None:
        """The command or assignment in which this is a plain word."""
        inner = next((node for node in self.around(position) if node.kind in (*_OWNERS, *_NESTING)), None)
        return inner if self.is_understood and inner and inner.kind in _OWNERS else None

    def name(self, owner: Node) -> str:
        """The program of a command, or the variable of an assignment."""
        kind = "command_name" if owner.kind == "command" else "variable_name"
        names = (node for node in self.of_kind(kind) if owner.holds(node.start))
        own = (node for node in names if self._innermost(node.start, owner.kind) == owner)
        first = min(own, key=lambda node: node.start, default=None)
        return self.text_of(first).replace('"', "") if first else ""

    def _innermost(self, position: int, kind: str) -> Node | None:
        return next((node for node in self.around(position) if node.kind == kind), None)

    def quote(self, position: int, owner: Node) -> Node | None:
        strings = (node for node in self.around(position) if node.kind in ("string", "raw_string"))
        return next((node for node in strings if owner.holds(node.start)), None)

    def is_for_compiler(self, owner: Node) -> bool:
        pattern = flags.COMPILER if owner.kind == "command" else flags.BUILD_VARIABLE
        return bool(pattern.fullmatch(self.name(owner)))

    def is_printed(self, position: int) -> bool:
        owner = self.owner(position)
        return owner is not None and owner.kind == "command" and self.name(owner) in _PRINTS

    def settings(self, variable: str) -> int:
        """How often the script may set a variable: `read`, `for`, `unset` and `eval` count too."""
        reads = re.compile(rf"\$\{{?{variable}\b(?!:?=)|\bexport\s+{variable}(?=\s|;|\Z)")
        return len(re.findall(rf"\b{variable}\b", blanked(self.code, reads)))

    def changes_files_in(self, variable: str) -> bool:
        """A script that installs into its toolkit must not be pointed at the environment's."""
        uses = (use.start() for use in re.finditer(rf"\$\{{?{variable}\b", self.code))
        nodes = (node for use in uses for node in self.around(use))
        return any(
            node.kind == "file_redirect" or (node.kind == "command" and self.name(node) in _CHANGES_FILES)
            for node in nodes
        )

    def is_default(self, position: int, variable: str) -> bool:
        """Whether this is used only after a look at the variable: `[ -z "$CUDA_HOME" ] && ...`."""
        tests = (node for node in self.around(position) if node.kind in (*_CONDITIONS, "expansion"))
        looks = re.compile(rf"(?:\$\{{?|-v\s+){variable}\b")
        return any(looks.search(self.code, node.start, position) for node in tests)


def _as_default(variable: str, value: str, is_quoted: bool) -> str:
    # The inner quotes are for the parser, which stumbles over a bare semicolon there.
    expansion = f'${{{variable}:-"{value}"}}' if ";" in value else f"${{{variable}:-{value}}}"
    return expansion if is_quoted else f'"{expansion}"'


def _variables(script: _Script) -> Iterator[Finding]:
    for assignment in script.of_kind("variable_assignment"):
        name, _, written = script.text_of(assignment).partition("=")
        value = re.sub(r"""\A(["'])(.*)\1\Z""", r"\2", written)
        if not flags.is_fixed_value(name, value) or script.is_default(assignment.start, name):
            continue
        kind = flags.VARIABLES[name]
        # With two settings or two toolkits, the script chooses between them on purpose.
        is_only_one = script.settings(name) == 1 and len(set(flags.CUDA_ROOT.findall(script.code))) <= 1
        is_whole_toolkit = name == "TORCH_CUDA_ARCH_LIST" or flags.CUDA_ROOT.fullmatch(value.rstrip("/"))
        if script.is_understood and is_only_one and is_whole_toolkit and not script.changes_files_in(name):
            yield edit(kind, (assignment.end - len(written), assignment.end), _as_default(name, value, False))
        else:
            yield flags.unsure(kind, assignment.start)


def _variables_as_arguments(script: _Script) -> Iterator[Finding]:
    """As in `make CUDA_HOME=/usr/local/cuda`, or under `env` or `sudo`."""
    for match in re.finditer(rf"""\b({"|".join(flags.VARIABLES)})=["']?([^\s"']+)""", script.code):
        owner = script.owner(match.start())
        is_argument = owner and owner.kind == "command" and not script.is_printed(match.start())
        if is_argument and flags.is_fixed_value(match[1], match[2]):
            yield flags.unsure(flags.VARIABLES[match[1]], match.start())


def _toolkit_folders(script: _Script) -> Iterator[Finding]:
    roots = set(flags.CUDA_ROOT.findall(script.code))
    own_settings = script.settings("CUDA_HOME")
    keeps_default = own_settings == 1 and 'CUDA_HOME="${CUDA_HOME:-/' in script.code
    has_one_toolkit = len(roots) == 1 and (not own_settings or keeps_default)
    for match in flags.CUDA_FOLDER.finditer(script.code):
        at, owner = match.start(), script.owner(match.start())
        if script.is_default(at, "CUDA_HOME") or script.is_printed(at):
            continue
        begins_path = re.search(r"""(?:\A|[\s=:"(]|-[IL]|-isystem)\Z""", script.code[max(0, at - 9) : at])
        if owner and has_one_toolkit and begins_path:
            quote = script.quote(at, owner)
            is_used = script.is_for_compiler(owner) or _SEARCH_PATH.fullmatch(script.name(owner))
            if is_used and not (quote and quote.kind == "raw_string"):
                yield edit(
                    "cuda-toolkit-not-found", match.span(), _as_default("CUDA_HOME", match[0], bool(quote))
                )
                continue
        yield flags.unsure("cuda-toolkit-not-found", at)


def _abi_removal(script: _Script, owner: Node, start: int, end: int) -> tuple[int, int] | None:
    """The flag with one space, if no empty word and no option without its value stays behind."""
    quote = script.quote(start, owner)
    if owner.kind == "command" and quote:
        if (quote.start, quote.end) != (start - 1, end + 1):
            return None
        start, end = quote.start, quote.end
    words = script.text[owner.start : start].replace("\\", " ").split()
    if not words or flags.PASSES_ON.fullmatch(re.split("""["'(=]""", words[-1])[-1]):
        return None
    before, after = script.text[start - 2 : start], script.text[end : end + 1]
    if before[-1] == " " and before[0] != "\\" and (after in " \t\r\n;)" or (quote and end == quote.end - 1)):
        return start - 1, end
    return (start, end + 1) if quote and start == quote.start + 1 and after == " " else None


def _flags(script: _Script) -> Iterator[Finding]:
    patterns = {
        "cxx17-required": flags.OLD_STANDARD,
        "cxx11-abi-mismatch": flags.ABI,
        "no-kernel-image": flags.ARCH,
    }
    for kind, pattern in patterns.items():
        for match in pattern.finditer(script.code):
            owner = script.owner(match.start())
            compiled = owner if owner and script.is_for_compiler(owner) else None
            if compiled and pattern is flags.OLD_STANDARD:
                yield edit(kind, match.span(1), "17")
            elif (
                compiled and pattern is flags.ABI and (span := _abi_removal(script, compiled, *match.span()))
            ):
                # The compiler's default suits every torch 2 that the environments hold.
                yield edit(kind, span, "")
            elif not script.is_printed(match.start()):
                yield flags.unsure(kind, match.start())


def rules(file: File) -> Iterator[Finding]:
    if _WORTH_READING.search(file.text) and not flags.is_for_another_framework(file.text):
        script = _Script(file.text)
        yield from _variables(script)
        yield from _variables_as_arguments(script)
        yield from _toolkit_folders(script)
        yield from _flags(script)
        yield from flags.newest_standard(script.code)


def syntax_errors(text: str) -> int:
    return parser.count_errors(parser.find("bash", text, _RULES))
