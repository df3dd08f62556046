"""Rules for C++ and CUDA sources."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import islice

from pcdet_attach.stock import NATIVE_SUFFIXES
from pcdet_env.migrate import flags
from pcdet_env.migrate.cxx_source import Include, Source, source_of
from pcdet_env.migrate.findings import File, Finding, by_hand, edit, line_end, removal

_WORTH_READING = re.compile(r"AT_CHECK|TH[CAE]|TH/|AT_DISPATCH|_GLIBCXX_USE|/cuda|/torch/|FLT_|DBL_|int\d+_t")
_INSTALLED_HEADER = re.compile(r"/(?:.*/)?(?:cuda[\d.-]*(?:/targets/[^/]+)?|torch(?:/lib)?)/include/(.+)")
_TORCH_HEADER = re.compile(r"(?:torch|ATen|c10|THC?)/")
_COMPILED_ALONE = (".c", ".cc", ".cpp", ".cxx", ".cu")

_CONTEXT = "ATen/cuda/CUDAContext.h"
_ALLOCATOR = "c10/cuda/CUDACachingAllocator.h"
_THC_HEADERS = {
    "THC/THC.h": _CONTEXT,
    "THC/THCGeneral.h": _CONTEXT,
    "THC/THCAtomics.cuh": "ATen/cuda/Atomic.cuh",
    "THC/THCDeviceUtils.cuh": "ATen/cuda/DeviceUtils.cuh",
    "THC/THCNumerics.cuh": "ATen/NumericUtils.h",
    "TH/TH.h": "ATen/ATen.h",
}
# The new name, the header that declares it, and the number of old arguments if the first is THC's state.
_THC_CALLS = {
    "THCudaCheck": ("C10_CUDA_CHECK", _CONTEXT, None),
    "THCCeilDiv": ("at::ceil_div", "ATen/ceil_div.h", None),
    "THCRoundUp": ("at::round_up", "ATen/ceil_div.h", None),
    "THCState_getCurrentStream": ("at::cuda::getCurrentCUDAStream", _CONTEXT, 1),
    "THCudaMalloc": ("c10::cuda::CUDACachingAllocator::raw_alloc", _ALLOCATOR, 2),
    "THCudaFree": ("c10::cuda::CUDACachingAllocator::raw_delete", _ALLOCATOR, 2),
}
_GLOBAL_STATE = r"at::globalContext\(\)\s*\.(?:lazyInitCUDA|getTHCState)\(\)"
_STATE = re.compile(rf"\s*(?:\w+|{_GLOBAL_STATE})\s*")
_STATE_VARIABLE = re.compile(
    rf"\bextern\s+THCState\s*\*\s*(\w+)\s*;|\bTHCState\s*\*\s*(\w+)\s*=\s*{_GLOBAL_STATE}\s*;"
)
_THC_NAME = re.compile(r"(?<!/)\bTH(?:C(?:uda|State|Tensor|[A-Z][a-z]|_)\w*|ArgCheck|Assert\w*|Error)\b")
_NEEDS_CONTEXT = re.compile(r"\b(?:cuda(?:[A-Z_]|::)|cublas|cusparse|curand|dim3|__global__|\w*CUDA_CHECK)")
_TYPE_CALL = re.compile(r"(?:\.|->)\s*(type\s*\(\s*\))[\s\\]*\Z")
# What newer compilers and toolkits no longer bring in through other headers.
_FLOAT_LIMIT = re.compile(r"\b(?:FLT|DBL)_(?:MAX|MIN|EPSILON)\b")
_SIZED_INTEGER = re.compile(r"\bu?int(?:8|16|32|64)_t\b")


class _Unit:
    """A file, with the user's own headers that it includes."""

    def __init__(self, file: File) -> None:
        self.file, self.source = file, source_of(file.text)
        self.defines = cache(self._defines)
        self._providers: dict[str, list[Include]] = defaultdict(list)
        for include in self.source.includes:
            self._providers[_THC_HEADERS.get(include.name, include.name)].append(include)

    def has_included(self, header: str, at: int) -> bool:
        """An old header counts as its successor, which takes its place."""
        return any(include.reaches(at) for include in self._providers[header])

    def is_own_header(self, include: Include) -> bool:
        return bool(self.file.project.headers(include.name, self.file.path))

    @cached_property
    def visible(self) -> list[Source]:
        project, found, waiting = self.file.project, {self.file.path: self.source}, [self.file.path]
        while waiting:
            path = waiting.pop()
            for name in {include.name for include in found[path].includes}:
                for header in set(project.headers(name, path)) - set(found):
                    found[header] = source_of(project.text(header))
                    waiting.append(header)
        return list(found.values())

    def _defines(self, name: str) -> bool:
        return any(source.defines(name) for source in self.visible)

    def doubt(self, kind: str, name: str, at: int) -> Finding | None:
        """A header also sees what was defined before it was included, in a file that we cannot tell."""
        if self.file.path.suffix not in _COMPILED_ALONE:
            for other in self.file.project.mentioning(name, NATIVE_SUFFIXES):
                if source_of(self.file.project.text(other)).defines(name):
                    return by_hand(kind, at, f"if this is torch's {name}, not that of {other.name}, port it")
        return None

    def uses(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """Leaves out the user's own names, members, and what a shim already handles."""
        code = self.source.code
        for match in pattern.finditer(code):
            before = code[max(0, match.start() - 40) : match.start()]
            is_member = re.search(r"(?:\.|->|\w(?<!std)::|#)\s*\Z", before)
            if not (is_member or self.source.is_guarded(match.start()) or self.defines(match[0])):
                yield match


def _including(unit: _Unit, kind: str, header: str, at: int) -> list[Finding] | None:
    """The edit that includes `header` for the code at this position. None if no place is safe."""
    source, text = unit.source, unit.file.text
    if unit.has_included(header, at):
        return []

    def places() -> Iterator[Include]:
        return (each for each in source.includes if each.reaches(at) and source.is_at_top_level(each.span[0]))

    place = next((each for each in places() if each.name.startswith("THC/")), None)
    if not place:
        # Outside the condition that holds the call, a CUDA header would break a build without CUDA.
        fitting = (
            each for each in places() if "cuda" not in header or each.until == source.branch_at(at).end
        )
        # The first include may have to stay the first, as Python.h does.
        *_, place = None, *islice(fitting, 2)
    if not place and source.directives:
        return None
    start = place.span[0] if place else 0
    return [edit(kind, (start, start), f"#include <{header}>{line_end(text)}")]


def _at_check(unit: _Unit) -> Iterator[Finding]:
    kind = "at-check-removed"
    for match in unit.uses(re.compile(r"\bAT_CHECK\b")):
        yield unit.doubt(kind, match[0], match.start()) or edit(kind, match.span(), "TORCH_CHECK")


def _dispatch(unit: _Unit) -> Iterator[Finding]:
    kind, source = "tensor-type-dispatch", unit.source
    for macro in unit.uses(re.compile(r"\bAT_DISPATCH_\w+")):
        # The tensor's type comes before the kernel's name and body, after any extra element types.
        extra = re.search(r"_AND(\d?)$", macro[0])
        position = int(extra[1] or 1) if extra else 0
        for span in source.arguments(macro.end())[position : position + 1]:
            if not (call := _TYPE_CALL.search(source.code, *span)):
                continue
            if unit.defines("type"):
                yield by_hand(kind, call.start(1), "if this is a tensor's type(), write scalar_type()")
            else:
                yield edit(kind, call.span(1), "scalar_type()")


def _thc_call(unit: _Unit, name: re.Match[str]) -> list[Finding] | None:
    source = unit.source
    new, header, count = _THC_CALLS[name[0]]
    if (include := _including(unit, "thc-removed", header, name.start())) is None:
        return None
    if count is None:
        return [*include, edit("thc-removed", name.span(), new)]
    arguments = source.arguments(name.end())
    if len(arguments) != count or not _STATE.fullmatch(source.code, *arguments[0]):
        return None
    rest = re.compile(r",[ \t]*|").match(source.text, arguments[0][1])
    assert rest
    return [*include, edit("thc-removed", (name.start(), rest.end()), f"{new}(")]


def _is_still_used(source: Source, state: str) -> bool:
    code = _STATE_VARIABLE.sub("", source.code)
    # Another variable may have the same name, such as that of a random generator.
    has_namesake = re.search(rf"\w(?<!return)[\s*&]+{state}\b", code)
    return bool(re.search(rf"\bTH\w+\s*\(\s*{state}\b" if has_namesake else rf"(?<![.>])\b{state}\b", code))


def _without_state(source: Source, variable: re.Match[str]) -> Finding:
    if "lazyInitCUDA" in variable[0] and not source.is_at_top_level(variable.start()):
        return edit("thc-removed", variable.span(), "at::globalContext().lazyInitCUDA();")  # it starts CUDA
    return removal("thc-removed", source.text, *variable.span())


def _thc_names(unit: _Unit) -> Iterator[Finding]:
    source = unit.source
    variables = {
        each.start() + each[0].index("THCState"): each for each in _STATE_VARIABLE.finditer(source.code)
    }
    is_still_used = cache(lambda state: _is_still_used(source, state))
    for name in unit.uses(_THC_NAME):
        variable = variables.get(name.start())
        if doubt := unit.doubt("thc-removed", name[0], name.start()):
            yield doubt
        elif variable and not is_still_used(variable[1] or variable[2]):
            yield _without_state(source, variable)
        elif name[0] in _THC_CALLS and (edits := _thc_call(unit, name)):
            yield from edits
        else:
            yield by_hand("thc-removed", name.start(), f"{name[0]} is gone: use ATen's tensors and calls")


def _thc_includes(unit: _Unit) -> Iterator[Finding]:
    source = unit.source
    old = [
        each
        for each in source.includes
        if each.name.startswith(("THC/", "TH/")) and not unit.is_own_header(each)
    ]
    others = set(source.includes) - set(old)
    # A source file with no CUDA call needs nothing in the place of THC.h, if it has torch from elsewhere.
    needs_context = (
        unit.file.path.suffix not in _COMPILED_ALONE
        or any(each.is_quoted for each in others)
        or not any(_TORCH_HEADER.match(each.name) for each in others)
        or _NEEDS_CONTEXT.search(source.code)
        or any(call in source.code for call in _THC_CALLS)
    )
    for include in old:
        if source.is_guarded(include.span[0]):
            continue
        header = _THC_HEADERS.get(include.name)
        if not header:
            yield by_hand("thc-removed", include.span[0], f"{include.name} is gone and has no one successor")
        elif unit.has_included(header, include.span[0]) or (header == _CONTEXT and not needs_context):
            yield removal("thc-removed", source.text, *include.span)
        else:
            yield edit("thc-removed", include.name_span, f"<{header}>")


def _standard_headers(unit: _Unit) -> Iterator[Finding]:
    kind, source = "missing-std-include", unit.source
    if not source.includes:  # a fragment, or a kernel for NVRTC, which has no standard headers
        return
    for pattern, stem in ((_FLOAT_LIMIT, "float"), (_SIZED_INTEGER, "stdint")):
        if not pattern.search(source.code):
            continue
        names = {include.name for each in unit.visible for include in each.includes}
        # Any library brings the sized integers with it, and an unseen header may bring either.
        is_supplied = stem == "stdint" and any("." in name and not name.startswith("cuda") for name in names)
        is_unseen = any(each.is_quoted and not unit.is_own_header(each) for each in source.includes)
        if is_supplied or is_unseen or names & {f"c{stem}", f"{stem}.h", "cinttypes"}:
            continue
        if use := next(unit.uses(pattern), None):
            header = (
                f"{stem}.h"
                if unit.file.path.suffix in (".c", ".h") and "::" not in source.code
                else f"c{stem}"
            )
            edits = _including(unit, kind, header, use.start())
            yield from edits or [by_hand(kind, use.start(), f"{use[0]} needs #include <{header}>")]


def _fixed_settings(unit: _Unit) -> Iterator[Finding]:
    source = unit.source
    for include in source.includes:
        if installed := _INSTALLED_HEADER.fullmatch(include.name):
            yield edit("cuda-toolkit-not-found", include.name_span, f"<{installed[1]}>")
    for match in re.finditer(
        r"#[ \t]*(?:define|undef)[ \t]+_GLIBCXX_USE_CXX11_ABI\b(?:[ \t]+[01]\b)?", source.code
    ):
        uses_torch = any(_TORCH_HEADER.match(i.name) for each in unit.visible for i in each.includes)
        directive = source.directive_at(match.start())
        if uses_torch and directive and not source.code[match.end() : directive.end()].strip():
            yield removal("cxx11-abi-mismatch", source.text, *match.span())
        else:
            yield flags.unsure("cxx11-abi-mismatch", match.start())


def rules(file: File) -> Iterator[Finding]:
    if _WORTH_READING.search(file.text):
        unit = _Unit(file)
        for rule in (_at_check, _dispatch, _thc_names, _thc_includes, _standard_headers, _fixed_settings):
            yield from rule(unit)
