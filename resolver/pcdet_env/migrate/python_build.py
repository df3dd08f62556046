"""Rules for the compiler flags in setup.py and in calls of torch's `load`."""

import ast
import re
from collections.abc import Iterator

from pcdet_env.migrate import flags
from pcdet_env.migrate.findings import Finding, by_hand, edit
from pcdet_env.migrate.syntax import Source, string

WORTH_READING = (
    r"std[= ](?:c|gnu)|_GLIBCXX_USE|compute_\d|sm_\d|/include|/cuda|/torch/lib|TORCH_CUDA_ARCH_LIST"
)
_FOLDER_FLAG = re.compile(rf"(?:-[IL] ?|-isystem ?)?{flags.SUPPLIED_FOLDER.pattern}")
_ADVICE = {
    "cxx11-abi-mismatch": "a fixed C++ ABI: use torch._C._GLIBCXX_USE_CXX11_ABI",
    "no-kernel-image": "a fixed GPU arch: torch's builder takes it from TORCH_CUDA_ARCH_LIST",
    "cuda-toolkit-not-found": "a fixed folder: use torch.utils.cpp_extension.include_paths or CUDA_HOME",
}


def _unwanted(item: ast.AST) -> str | None:
    """The kind of failure that a literal brings, if it holds nothing but flags that torch sets by itself."""
    if isinstance(item, ast.Tuple) and len(item.elts) == 2 and isinstance(item.elts[1], ast.Constant):
        return "cxx11-abi-mismatch" if string(item.elts[0]) == "_GLIBCXX_USE_CXX11_ABI" else None
    value = string(item).strip()
    if value and not flags.ARCH.sub("", value).strip():
        return "no-kernel-image"
    if flags.ABI.fullmatch(value):
        return "cxx11-abi-mismatch"
    return "cuda-toolkit-not-found" if _FOLDER_FLAG.fullmatch(value) else None


def _items(items: list[ast.expr]) -> Iterator[tuple[str, ast.expr, ast.expr]]:
    """The first and the last item of each unwanted flag: an option and its value may be two."""
    for item, following in zip(items, [*items[1:], None], strict=False):
        option, value = string(item), string(following)
        if following and flags.ARCH_OPTION.fullmatch(option) and flags.ARCH_VALUE.fullmatch(value):
            yield "no-kernel-image", item, following
        elif following and option in ("-I", "-L", "-isystem") and _FOLDER_FLAG.fullmatch(value):
            yield "cuda-toolkit-not-found", item, following
        elif kind := _unwanted(item):
            yield kind, item, item


def _fixed_variable(statement: ast.Assign) -> str | None:
    """Matches `os.environ["CUDA_HOME"] = "/usr/local/cuda"`."""
    [target, *others] = statement.targets
    if isinstance(target, ast.Subscript) and not others and ast.unparse(target.value).endswith("environ"):
        name = string(target.slice)
        return name if flags.is_fixed_value(name, string(statement.value)) else None
    return None


def _removals(source: Source, removable: set[str]) -> Iterator[tuple[Finding, list[ast.expr]]]:
    sequences: list[ast.List | ast.Tuple] = [*source.nodes(ast.List), *source.nodes(ast.Tuple)]
    for sequence in sequences:
        for kind, first, last in _items(sequence.elts):
            if kind in removable and isinstance(sequence, ast.List):
                yield source.without_items(kind, first, last), [first, last]
            else:  # a tuple that loses an item may stop being one
                yield by_hand(kind, source.span(first)[0], _ADVICE[kind]), [first, last]
    for statement in source.nodes(ast.Expr):
        call = statement.value
        if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "append":
            for found in filter(None, map(_unwanted, call.args)):
                if found in removable:
                    yield source.without_statement(found, statement), call.args
    for assignment in source.nodes(ast.Assign):
        if name := _fixed_variable(assignment):
            yield source.without_statement(flags.VARIABLES[name], assignment), [assignment.value]


def rules(source: Source) -> Iterator[Finding]:
    # Only torch's builder supplies what is taken out, and the toolkit's folders only for CUDA sources.
    removable = set()
    if "cpp_extension" in source.text:
        removable = {"cxx11-abi-mismatch", "no-kernel-image"}
        if re.search(r"CUDAExtension\s*\(|\.cu\b", source.text) or not flags.CUDA_ROOT.search(source.text):
            removable.add("cuda-toolkit-not-found")
    handled: set[ast.AST] = set()
    for finding, nodes in _removals(source, removable):
        yield finding
        handled.update(nodes)
    for literal in source.nodes(ast.Constant):
        if not string(literal) or literal in handled or isinstance(source.parent(literal), ast.Expr):
            continue
        span = source.span(literal)
        for match in flags.OLD_STANDARD.finditer(source.text, *span):
            yield edit("cxx17-required", match.span(1), "17")
        for match in flags.ABI.finditer(source.text, *span):
            # Within a longer string of flags it can go; alone it would leave an empty argument.
            if removable and not _unwanted(literal):
                yield edit("cxx11-abi-mismatch", match.span(), "")
            else:
                yield by_hand("cxx11-abi-mismatch", match.start(), _ADVICE["cxx11-abi-mismatch"])
        for kind, pattern in (("no-kernel-image", flags.ARCH), ("cuda-toolkit-not-found", flags.CUDA_ROOT)):
            if found := pattern.search(source.text, *span):
                yield by_hand(kind, found.start(), _ADVICE[kind])
