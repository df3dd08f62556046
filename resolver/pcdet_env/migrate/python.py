"""Rules for Python files."""

import ast
import re
from collections.abc import Iterator

from pcdet_env.migrate import python_build, python_names, python_spconv
from pcdet_env.migrate.findings import File, Finding, by_hand, edit, line_starts
from pcdet_env.migrate.python_source import Source, string

_WORTH_READING = re.compile(rf"--local_rank|spconv|{python_build.WORTH_READING}|{python_names.WORTH_READING}")


def _rank_default(source: Source, default: ast.expr, quote: str) -> Iterator[Finding]:
    """torchrun passes no argument, so with a fixed default every rank would take the same GPU."""
    kind, span = "local-rank-argument", source.span(default)
    if (value := ast.unparse(default)) in ("0", "-1"):
        imports = source.importing_os(kind, default)
        if imports is None or not source.is_builtin("int", default):
            yield by_hand(kind, span[0], "take the default from the variable LOCAL_RANK, which torchrun sets")
        else:
            yield from imports
            yield edit(kind, span, f"int(os.environ.get({quote}LOCAL_RANK{quote}, {value}))")


def _local_rank(source: Source) -> Iterator[Finding]:
    calls = [call for call in source.nodes(ast.Call) if getattr(call.func, "attr", "") == "add_argument"]
    if any(string(literal) == "--local-rank" for literal in source.nodes(ast.Constant)):
        return
    for call in calls:
        for name in (argument for argument in call.args if string(argument) == "--local_rank"):
            end = source.span(name)[1]
            quote = source.text[end - 1]
            yield edit("local-rank-argument", (end, end), f", {quote}--local-rank{quote}")
            for default in (keyword.value for keyword in call.keywords if keyword.arg == "default"):
                yield from _rank_default(source, default, quote)


def rules(file: File) -> Iterator[Finding]:
    if not _WORTH_READING.search(file.text):
        return
    try:
        source = Source(file.text, file.path)
    except (SyntaxError, ValueError) as error:
        starts = line_starts(file.text)
        line = min(getattr(error, "lineno", None) or 1, len(starts))
        yield by_hand("", starts[line - 1], "not valid Python 3, so nothing in this file was ported")
        return
    yield from python_names.rules(source, file.project)
    yield from _local_rank(source)
    yield from python_build.rules(source)
    yield from python_spconv.rules(source)
