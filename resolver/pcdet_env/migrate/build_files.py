"""Rules for Makefiles and CMake files. A flag is edited only in a statement that hands it to a compiler."""

import re
from collections.abc import Iterator

from pcdet_env.migrate import flags
from pcdet_env.migrate.findings import File, Finding, blanked, edit

_MAKE_COMMENT = re.compile(r"(?m)(?:^|(?<=[ \t]))#(?:\\\r?\n|[^\r\n])*")
_MAKE_LINE = re.compile(r"(?:\\\r?\n|[^\r\n])+")
_MAKE_ASSIGNMENT = re.compile(r"(?:(?:export|override)\s+)* *(\w+)\s*(?::|::|\+|\?)?=")
# These compare, rewrite or run text, so a flag among their arguments may mean anything.
_MAKE_FUNCTION = re.compile(r"\$[({](?:filter|findstring|subst|patsubst|shell|call|if|wildcard|word)")
_CMAKE_TOKEN = re.compile(
    r"""(?P<comment>\#\[(?P<a>=*)\[.*?\](?P=a)\] | \#[^\r\n]*) | \[(?P<b>=*)\[.*?\](?P=b)\]
    | "(?:\\.|[^"\\])*" | \\. | (?P<open>\() | (?P<close>\)) | (?P<word>\w+)""",
    re.DOTALL | re.VERBOSE,
)
_CMAKE_SETS_FLAGS = re.compile(
    r"""(?:add_(?:compile_options|(?:compile_)?definitions) | target_compile_\w+
      | set_(?:target_properties|property))\s*\(
    | (?:set\s*\(|(?:list|string)\s*\(\s*APPEND\s)\s*\w*(?:FLAGS|_STANDARD)\w*\s""",
    re.IGNORECASE | re.VERBOSE,
)
_CMAKE_STANDARD = re.compile(r"""(?:(?:CXX|CUDA)_STANDARD\s+"?|\bcxx_std_)(11|14)\b""")
_CMAKE_ARCHS = re.compile(r"""(?:CUDA_ARCHITECTURES|TORCH_CUDA_ARCH_LIST)\s+"?\d""")


def _flags(code: str, span: tuple[int, int], is_for_compiler: bool) -> Iterator[Finding]:
    for match in (*flags.OLD_STANDARD.finditer(code, *span), *_CMAKE_STANDARD.finditer(code, *span)):
        kind = "cxx17-required"
        yield edit(kind, match.span(1), "17") if is_for_compiler else flags.unsure(kind, match.start())
    for match in flags.ABI.finditer(code, *span):
        before = code[span[0] : match.start()]
        # It must be one flag among others: alone it would leave an empty argument or an unset variable.
        is_free = before.endswith((" ", "\t")) and code[match.end() : match.end() + 1] in ' \t\r\n")'
        words = before.replace("\\", " ").split()
        is_later_word = len(words) > 1 or (before.startswith("\t") and bool(words))
        if is_for_compiler and is_free and is_later_word and not flags.PASSES_ON.fullmatch(words[-1]):
            yield edit("cxx11-abi-mismatch", (match.start() - 1 + before.endswith("\t"), match.end()), "")
        else:
            yield flags.unsure("cxx11-abi-mismatch", match.start())
    for match in flags.ARCH.finditer(code, *span):
        yield flags.unsure("no-kernel-image", match.start())


def _is_compiler_line(line: str) -> bool:
    if _MAKE_FUNCTION.search(line) or re.search("[;|`]|&&", line):
        return False
    if line.startswith("\t"):
        return bool(flags.COMPILER.fullmatch("".join(line.split()[:1]).lstrip("@-+")))
    assignment = _MAKE_ASSIGNMENT.match(line)
    return bool(assignment and flags.BUILD_VARIABLE.fullmatch(assignment[1]))


def make_rules(file: File) -> Iterator[Finding]:
    if flags.is_for_another_framework(file.text):
        return
    code = blanked(file.text, _MAKE_COMMENT)
    sets_toolkit = re.search(r"\bCUDA_HOME\s*[:?+]*=", code)
    has_one_toolkit = len(set(flags.CUDA_ROOT.findall(code))) == 1 and not sets_toolkit
    for line in _MAKE_LINE.finditer(code):
        is_for_compiler = _is_compiler_line(line[0].replace("\\\r\n", " ").replace("\\\n", " "))
        yield from _flags(code, line.span(), is_for_compiler)
        for root in flags.CUDA_ROOT.finditer(code, *line.span()):
            before = code[line.start() : root.start()]
            if re.search(r"\$\(CUDA_HOME\),\Z|\?=\s*\Z", before):  # only a default
                continue
            begins_path = re.search(r"(?:[\s=]|-[IL]|-isystem)\Z", before)
            if is_for_compiler and has_one_toolkit and begins_path:
                yield edit("cuda-toolkit-not-found", root.span(), f"$(or $(CUDA_HOME),{root[0]})")
            else:
                yield flags.unsure("cuda-toolkit-not-found", root.start())
    yield from flags.newest_standard(code)


def _cmake_commands(code: str) -> Iterator[tuple[int, int]]:
    depth = start = 0
    for token in _CMAKE_TOKEN.finditer(code):
        if token["word"] and not depth:
            start = token.start()
        depth += bool(token["open"]) - bool(token["close"])
        if token["close"] and not depth:
            yield start, token.end()


def cmake_rules(file: File) -> Iterator[Finding]:
    if flags.is_for_another_framework(file.text):
        return
    code = blanked(file.text, _CMAKE_TOKEN, "comment")
    for span in _cmake_commands(code):
        yield from _flags(code, span, is_for_compiler=bool(_CMAKE_SETS_FLAGS.match(code, *span)))
    # CMake has no way to write "CUDA_HOME, or else this folder" in the place of a path.
    yield from (flags.unsure("cuda-toolkit-not-found", m.start()) for m in flags.CUDA_ROOT.finditer(code))
    yield from (flags.unsure("no-kernel-image", match.start()) for match in _CMAKE_ARCHS.finditer(code))
    yield from flags.newest_standard(code)
