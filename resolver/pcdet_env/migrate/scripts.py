"""Rules for shell scripts, Makefiles and CMake files."""

import re
from collections.abc import Iterator

from pcdet_env.migrate import flags
from pcdet_env.migrate.findings import Finding, blanked, by_hand, edit, removal

_COMMENT = re.compile(r"""(?P<comment>(?<!\S)#[^\r\n]*)|"[^"\r\n]*"|'[^'\r\n]*'""")
_ASSIGNMENT = re.compile(
    rf"""^(?P<indent>[ \t]*)(?P<all>(?P<export>export[ \t]+)?(?P<name>{"|".join(flags.VARIABLES)})="""
    r"""(?P<quote>["']?)(?P<value>[^"'\r\n]*?)(?P=quote))(?P<gap>[ \t]+|(?=\r?$))(?P<command>[^\r\n]*)""",
    re.MULTILINE,
)
_CUDA_FOLDER = re.compile(rf"({flags.CUDA_ROOT.pattern})(?=/(?:include|lib64|lib|bin/nvcc|targets)\b)")


def _flags(text: str, code: str, cuda_home: str) -> Iterator[Finding]:
    for match in flags.OLD_STANDARD.finditer(code):
        yield edit("cxx17-required", match.span(1), "17")
    for match in flags.ABI.finditer(code):
        # The compiler's default suits every torch 2 that the environments hold.
        yield edit("cxx11-abi-mismatch", (match.start(), match.end() + text.startswith(" ", match.end())), "")
    for match in flags.ARCH.finditer(code):
        yield by_hand("no-kernel-image", match.start(), "a fixed GPU arch: derive it from CUDAARCHS")
    for match in _CUDA_FOLDER.finditer(code):
        yield edit("cuda-toolkit-not-found", match.span(1), cuda_home)


def make_rules(text: str) -> Iterator[Finding]:
    code = blanked(text, _COMMENT, "comment")
    yield from _flags(text, code, "$(CUDA_HOME)")
    for match in re.finditer(rf"\bCUDA_(?:HOME|PATH)[ \t]*:?=[ \t]*{flags.CUDA_ROOT.pattern}", code):
        yield by_hand("cuda-toolkit-not-found", match.start(), "a fixed toolkit: let the environment set it")


def cmake_rules(text: str) -> Iterator[Finding]:
    code = blanked(text, _COMMENT, "comment")
    yield from _flags(text, code, "$ENV{CUDA_HOME}")
    for match in re.finditer(r"""(?:(?:CXX|CUDA)_STANDARD\s+"?|\bcxx_std_)(11|14)\b""", code):
        yield edit("cxx17-required", match.span(1), "17")
    for match in re.finditer(r"""(?:CUDA_ARCHITECTURES|TORCH_CUDA_ARCH_LIST)\s+"?\d""", code):
        yield by_hand("no-kernel-image", match.start(), "a fixed list of GPU archs: the environment sets one")


def shell_rules(text: str) -> Iterator[Finding]:
    code = blanked(text, _COMMENT, "comment")
    for finding in _flags(text, code, "${CUDA_HOME}"):
        line = code[code.rfind("\n", 0, finding.start) + 1 : finding.start]
        if finding.kind == "cuda-toolkit-not-found" and line.count("'") % 2:  # no expansion in there
            yield by_hand(finding.kind, finding.start, "a fixed toolkit: use $CUDA_HOME")
        else:
            yield finding
    for match in _ASSIGNMENT.finditer(code):
        if not flags.is_fixed_value(match["name"], match["value"]):
            continue
        kind, command = flags.VARIABLES[match["name"]], match["command"].strip()
        if command and (match["export"] or command[0] in ";&|"):
            yield by_hand(kind, match.start("all"), f"a fixed {match['name']}: the environment sets it")
        elif command:
            yield edit(kind, (match.start("all"), match.end("gap")), "")
        elif match["indent"]:  # it may be the only command of a block
            yield edit(kind, match.span("all"), f": the environment sets {match['name']}")
        else:
            yield removal(kind, text, *match.span("all"))
