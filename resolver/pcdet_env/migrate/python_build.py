"""Rules for the compiler flags in setup.py and in calls of torch's `load`."""

import ast
import re
from collections.abc import Iterator

from pcdet_env.migrate import flags
from pcdet_env.migrate.findings import Finding, by_hand, edit
from pcdet_env.migrate.python_flow import COMPILE_OPTIONS, destinations, text_value
from pcdet_env.migrate.python_source import Source, string

WORTH_READING = r"std[= ](?:c|gnu)|_GLIBCXX_USE|compute_\d|sm_\d|/cuda|TORCH_CUDA_ARCH_LIST|cpp_extension"
_FOLDER_FLAG = re.compile(rf"(?:-[IL] ?|-isystem ?)?{flags.SUPPLIED_FOLDER.pattern}")
# torch adds no arch once one is given, and never adds one with special features, such as sm_90a.
_ARCH_THAT_STAYS = re.compile(r"""\b(?:compute|sm)_(?:[{%"']|\d+[af]\b)""")
_OPTION_ALONE = re.compile(rf"-[IL]|-isystem|{flags.PASSES_ON.pattern}|{flags.ARCH_OPTION.pattern}")
_PATTERNS = {
    "cxx17-required": flags.OLD_STANDARD,
    "cxx11-abi-mismatch": flags.ABI,
    "no-kernel-image": flags.ARCH,
    "cuda-toolkit-not-found": flags.CUDA_ROOT,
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


def _builders(source: Source, node: ast.AST) -> list[str]:
    calls = (source.parent(option) for option in destinations(source, node) or ())
    return [source.meaning(call.func) for call in calls if isinstance(call, ast.Call)]


def _goes_to_torch(source: Source, node: ast.AST) -> bool:
    """Whether only torch's builder, which supplies what we take out, reads this value."""
    if "cpp_extension" not in source.text or destinations(source, node) is None:
        return False
    return all(not builder or builder.startswith("torch.") for builder in _builders(source, node))


def _is_removable(source: Source, kind: str, node: ast.expr) -> bool:
    if kind == "no-kernel-image" and _ARCH_THAT_STAYS.search(source.text):
        return False
    if kind == "cuda-toolkit-not-found" and flags.CUDA_ROOT.search(source.text):
        # The builder adds the toolkit's folders only for CUDA sources.
        is_for_cpu = any(builder.endswith("CppExtension") for builder in _builders(source, node))
        if is_for_cpu or not re.search(r"CUDAExtension\s*\(|\.cu\b", source.text):
            return False
    return _goes_to_torch(source, node)


def _takes_value(option: str, value: str) -> bool:
    return bool(flags.PASSES_ON.fullmatch(option)) or (option.startswith("-") and value.startswith("/"))


def _removals(source: Source) -> Iterator[tuple[Finding, list[ast.expr]]]:
    sequences: list[ast.List | ast.Tuple] = [*source.nodes(ast.List), *source.nodes(ast.Tuple)]
    for sequence in sequences:
        for kind, first, last in _items(sequence.elts):
            before = sequence.elts[: sequence.elts.index(first)][-1:]
            is_value = any(_takes_value(string(item), string(first)) for item in before)
            # A tuple that loses an item may stop being one.
            if isinstance(sequence, ast.List) and not is_value and _is_removable(source, kind, sequence):
                yield source.without_items(kind, first, last), [first, last]
            else:
                yield flags.unsure(kind, source.span(first)[0]), [first, last]
    # Where an option is appended on its own, the value that follows it cannot go alone.
    appended = [(statement, item) for statement in source.nodes(ast.Expr) for item in _appended(statement)]
    if not any(_OPTION_ALONE.fullmatch(string(item)) for _, item in appended):
        for statement, item in appended:
            if (found := _unwanted(item)) and _is_removable(source, found, item):
                yield source.without_statement(found, statement), [item]


def _appended(statement: ast.Expr) -> list[ast.expr]:
    call = statement.value
    return call.args if isinstance(call, ast.Call) and getattr(call.func, "attr", "") == "append" else []


def _variables(source: Source) -> Iterator[tuple[Finding, list[ast.expr]]]:
    """`os.environ["CUDA_HOME"] = "/usr/local/cuda"` becomes a default, which the environment overrides."""
    targets = [node for node in source.nodes(ast.Subscript) if source.meaning(node.value) == "os.environ"]
    settings = [target for target in targets if not isinstance(target.ctx, ast.Load)]
    for target in settings:
        name, statement = string(target.slice), source.parent(target)
        if not (isinstance(statement, ast.Assign) and flags.is_fixed_value(name, string(statement.value))):
            continue
        kind, span = flags.VARIABLES[name], source.span(statement)
        is_only_one = sum(string(other.slice) == name for other in settings) == len(statement.targets) == 1
        if is_only_one and "\n" not in source.text_of(statement):
            environ, key, value = map(source.text_of, (target.value, target.slice, statement.value))
            yield edit(kind, span, f"{environ}.setdefault({key}, {value})"), [statement.value]
        else:
            yield flags.unsure(kind, span[0]), [statement.value]


def _is_default_or_comment(source: Source, literal: ast.Constant) -> bool:
    match source.parent(literal):
        case ast.Call(func=function):
            return source.meaning(function) in ("os.getenv", "os.environ.get", "os.environ.setdefault")
        case parent:
            return isinstance(parent, ast.Expr)


def _within_literal(source: Source, literal: ast.Constant) -> Iterator[Finding]:
    for kind, pattern in _PATTERNS.items():
        for match in pattern.finditer(source.text, *source.span(literal)):
            if pattern is flags.OLD_STANDARD and _goes_to_torch(source, literal):
                yield edit(kind, match.span(1), "17")
            else:
                yield flags.unsure(kind, match.start())


def _folder_text(source: Source, flag: ast.expr) -> str | None:
    """The expression for the folder in a flag that begins with -I."""
    match flag:
        case ast.Call(func=ast.Attribute(value=ast.Constant(value="-I{}")), args=[folder]):
            return source.text_of(folder)
        case ast.BinOp(left=ast.Constant(value="-I" | "-I%s"), right=folder):
            return source.text_of(folder)
    text, cuts = re.subn(r"""\A([fru]?["'])-I ?""", r"\1", source.text_of(flag))
    return text if cuts else None


def _relative_includes(source: Source, items: list[ast.expr]) -> Iterator[Finding]:
    """ninja compiles in another folder. torch makes `include_dirs` absolute, but not the folder after -I."""
    kind = "relative-include-dir"
    for previous, item in zip([None, *items], items, strict=False):
        is_separate = string(previous) == "-I"
        flag = ("-I" if is_separate else "") + (text_value(source, item) or "")
        if not re.match(r"-I ?[\w.]", flag) or not _goes_to_torch(source, item):
            continue
        if not any(option.arg in COMPILE_OPTIONS for option in destinations(source, item) or ()):
            continue
        folder = source.text_of(item) if is_separate else _folder_text(source, item)
        imports = source.importing_os(kind, item)
        if folder and imports is not None and " " not in flag:
            yield from imports
            yield edit(
                kind, source.span(item), ("" if is_separate else '"-I" + ') + f"os.path.abspath({folder})"
            )
        else:
            yield by_hand(
                kind, source.span(item)[0], "ninja compiles in another folder: make this path absolute"
            )


def rules(source: Source) -> Iterator[Finding]:
    if not re.search(WORTH_READING, source.text) or flags.is_for_another_framework(source.text):
        return
    handled: set[ast.AST] = set()
    for finding, nodes in (*_removals(source), *_variables(source)):
        yield finding
        handled.update(node for outer in nodes for node in ast.walk(outer))
    for literal in source.nodes(ast.Constant):
        if string(literal) and literal not in handled and not _is_default_or_comment(source, literal):
            yield from _within_literal(source, literal)
    if "cpp_extension" in source.text:
        for items in (
            *(each.elts for each in source.nodes(ast.List)),
            *map(_appended, source.nodes(ast.Expr)),
        ):
            yield from _relative_includes(source, items)
        yield from flags.newest_standard(source.text)
