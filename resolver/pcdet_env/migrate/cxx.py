"""Rules for C++ and CUDA sources."""

import re
from collections.abc import Iterator

from pcdet_env.migrate.findings import Finding, blanked, by_hand, edit, line_end, removal

_WORTH_READING = re.compile(r"AT_CHECK|TH[CAE]|TH/|AT_DISPATCH|_GLIBCXX_USE|/cuda|/torch/")
_COMMENT_OR_STRING = re.compile(
    r"""(?P<comment>//(?:\\\r?\n|[^\r\n])*|/\*.*?(?:\*/|\Z))
    | \bR"(?P<tag>\w*)\(.*?(?:\)(?P=tag)"|\Z) | "(?:\\.|[^"\\\r\n])*"? | (?<!\d)'(?:\\.|[^'\\\r\n]){1,8}'""",
    re.DOTALL | re.VERBOSE,
)
_INCLUDE = re.compile(r"""#[ \t]*include[ \t]*([<"]([^>"\r\n]+)[>"])""")
_INSTALLED_HEADER = re.compile(r"/(?:.*/)?(?:cuda[\d.-]*(?:/targets/[^/]+)?|torch(?:/lib)?)/include/(.+)")

_CONTEXT, _CEIL_DIV, _ALLOCATOR = (
    "ATen/cuda/CUDAContext.h",
    "ATen/ceil_div.h",
    "c10/cuda/CUDACachingAllocator.h",
)
_THC_HEADERS = {
    "THC/THC.h": _CONTEXT,
    "THC/THCGeneral.h": _CONTEXT,
    "THC/THCAtomics.cuh": "ATen/cuda/Atomic.cuh",
    "THC/THCDeviceUtils.cuh": "ATen/cuda/DeviceUtils.cuh",
    "THC/THCNumerics.cuh": "ATen/NumericUtils.h",
    "TH/TH.h": "ATen/ATen.h",
}
_STATE = r"(?:\w+|at::globalContext\(\)\.\w+\(\))"
# The old call, the new one, and the header that declares it.
_THC_CALLS = [
    (rf"THCState_getCurrentStream\s*\(\s*{_STATE}\s*\)", "at::cuda::getCurrentCUDAStream()", _CONTEXT),
    (r"THCudaCheck\b", "C10_CUDA_CHECK", _CONTEXT),
    (r"THCCeilDiv\b", "at::ceil_div", _CEIL_DIV),
    (r"THCRoundUp\b", "at::round_up", _CEIL_DIV),
    (rf"THCudaMalloc\s*\(\s*{_STATE}\s*,[ \t]*", "c10::cuda::CUDACachingAllocator::raw_alloc(", _ALLOCATOR),
    (rf"THCudaFree\s*\(\s*{_STATE}\s*,[ \t]*", "c10::cuda::CUDACachingAllocator::raw_delete(", _ALLOCATOR),
]
_THC_STATE = re.compile(
    r"\bextern\s+THCState\s*\*\s*\w+\s*;|\bTHCState\s*\*\s*\w+\s*=\s*at::globalContext\(\)\s*\.\w+\(\)\s*;"
)
_THC_NAME = re.compile(r"\bTH(?:C(?:uda|State|Tensor|[A-Z][a-z]|_)\w*|ArgCheck|Assert\w*|Error)\b")
_USES_CUDA = re.compile(r"\b(?:cuda(?:[A-Z_]|::)|cublas|cusparse|curand|dim3|__global__|\w*CUDA_CHECK)")
# From the macro's name to the kernel's: the only place where `.type()` means the element type.
_DISPATCH_HEAD = re.compile(r"\bAT_DISPATCH_\w+\s*\((?:(?!\[[&=\]])[^;{]){0,400}")
_TYPE_ARGUMENT = re.compile(r"(?:\.|->)\s*(type\s*\(\s*\))(?=[\s\\]*,)")


def _at_check(code: str) -> Iterator[Finding]:
    if re.search(r"#\s*define\s+AT_CHECK\b", code):
        return
    # The first alternative passes over shims that serve both old and new torch.
    for match in re.finditer(r"#\s*(?:if|elif|undef|define\s+TORCH_CHECK\b).*|\b(AT_CHECK)\b", code):
        if match[1]:
            yield edit("at-check-removed", match.span(), "TORCH_CHECK")


def _dispatch(code: str) -> Iterator[Finding]:
    for head in _DISPATCH_HEAD.finditer(code):
        if argument := _TYPE_ARGUMENT.search(code, *head.span()):
            yield edit("tensor-type-dispatch", argument.span(1), "scalar_type()")


def _thc(text: str, code: str, includes: list[re.Match[str]]) -> Iterator[Finding]:
    own_macros = set(re.findall(r"#\s*define\s+(\w+)", code))
    edits = [removal("thc-removed", text, *match.span()) for match in _THC_STATE.finditer(code)]
    needed = set()
    for old, new, header in _THC_CALLS:
        if old.partition("\\")[0] not in own_macros:
            for match in re.finditer(rf"\b{old}", code):
                edits.append(edit("thc-removed", match.span(), new))
                needed.add(header)
    yield from edits
    ported = {finding.start for finding in edits}
    for match in _THC_NAME.finditer(blanked(blanked(code, _THC_STATE), _INCLUDE)):
        if match.start() not in ported and match[0] not in own_macros:
            yield by_hand("thc-removed", match.start(), f"{match[0]} is gone: use ATen's tensors and calls")

    present = {include[2] for include in includes}
    old_includes = [include for include in includes if include[2].startswith(("THC/", "TH/"))]
    # A file with functions of its own, no CUDA call and no header of its own needs nothing in THC.h's place.
    stands_alone = "{" in code and all(
        include[1][0] == "<" or include in old_includes for include in includes
    )
    needs_context = _CONTEXT in needed or not stands_alone or _USES_CUDA.search(code)
    for include in old_includes:
        header = _THC_HEADERS.get(include[2], "")
        if not header:
            yield by_hand("thc-removed", include.start(), f"{include[2]} is gone and has no one successor")
        elif header in present or (header == _CONTEXT and not needs_context):
            yield removal("thc-removed", text, *include.span())
        else:
            present.add(header)
            yield edit("thc-removed", include.span(1), f"<{header}>")
    if missing := sorted(needed - present):
        at = (old_includes or includes)[0].start() if includes else 0
        yield edit("thc-removed", (at, at), "".join(f"#include <{name}>{line_end(text)}" for name in missing))


def rules(text: str) -> Iterator[Finding]:
    if not _WORTH_READING.search(text):
        return
    code = blanked(text, _COMMENT_OR_STRING)
    includes = [match for match in _INCLUDE.finditer(text) if code[match.start()] == "#"]
    yield from _at_check(code)
    yield from _dispatch(code)
    yield from _thc(text, code, includes)
    for include in includes:
        if installed := _INSTALLED_HEADER.fullmatch(include[2]):
            yield edit("cuda-toolkit-not-found", include.span(1), f"<{installed[1]}>")
    for match in re.finditer(r"#[ \t]*(?:define|undef)[ \t]+_GLIBCXX_USE_CXX11_ABI\b(?:[ \t]+[01]\b)?", code):
        yield removal("cxx11-abi-mismatch", text, *match.span())
