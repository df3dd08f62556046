"""Turns annotated functions into `torch.ops.pcdet.*`, by means that every torch from 1.13 on has."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])
# Takes the operator's result and arguments. Returns the tensors to save, and a function from the gradient
# and those tensors to the gradients of the arguments, by position.
Gradient = Callable[..., tuple[Sequence[Tensor], Callable[..., dict[int, Tensor]]]]

_LIBRARY = torch.library.Library("pcdet", "DEF")
_SIZE = "int" if torch.__version__.startswith("1.") else "SymInt"
_SCHEMA_TYPES: dict[object, str] = {
    Tensor: "Tensor",
    int: _SIZE,
    float: "float",
    bool: "bool",
    Sequence[int]: f"{_SIZE}[]",
    tuple[Tensor, Tensor]: "(Tensor, Tensor)",
    tuple[Tensor, Tensor, Tensor]: "(Tensor, Tensor, Tensor)",
}


def _schema(function: Callable[..., Any]) -> str:
    signature = inspect.signature(function)
    parameters = [
        f"{_SCHEMA_TYPES[p.annotation]} {p.name}" + ("" if p.default is p.empty else f"={p.default}")
        for p in signature.parameters.values()
    ]
    return f"({', '.join(parameters)}) -> {_SCHEMA_TYPES[signature.return_annotation]}"


def _below_autograd(op: Callable[..., Any], *arguments: Any) -> Any:
    guard = torch._C._AutoDispatchBelowAutograd()
    if hasattr(guard, "__enter__"):
        with guard:
            return op(*arguments)
    try:
        return op(*arguments)
    finally:
        del guard  # in torch 1.13 it acts for as long as it lives


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: Callable[..., Any], gradient: Gradient, *arguments: Any) -> Any:
        result = _below_autograd(op, *arguments)
        saved, ctx.differentiate = gradient(result, *arguments)
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(False)  # zeros for the index outputs would be large
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
        grads = {} if grad is None else ctx.differentiate(grad, *ctx.saved_tensors)
        arguments = len(ctx.needs_input_grad) - 2  # after `op` and `gradient`
        return None, None, *(grads.get(position) for position in range(arguments))


def _register(name: str, function: Function, gradient: Gradient | None) -> Function:
    _LIBRARY.define(name + _schema(function))
    op = getattr(torch.ops.pcdet, name).default

    def with_autograd(*arguments: Any) -> Any:
        if gradient and torch.is_grad_enabled() and any(getattr(a, "requires_grad", 0) for a in arguments):
            return _Differentiable.apply(op, gradient, *arguments)  # type: ignore[no-untyped-call]
        return _below_autograd(op, *arguments)

    _LIBRARY.impl(name, with_autograd, "Autograd")
    for device in ("CPU", "CUDA", "Meta"):
        _LIBRARY.impl(name, function, device)

    def call(*arguments: Any, **keywords: Any) -> Any:
        return op(*arguments, **keywords)

    # torch.compile caches by code object, and allows each only a few variants.
    call.__code__ = call.__code__.replace(co_name=name)
    return cast(Function, functools.wraps(function)(call))


def operator(
    gradient: Gradient | None = None, check: Callable[..., None] | None = None
) -> Callable[[Function], Function]:
    """Registers a function that allocates its results and fills them through `launch`.

    On meta tensors it then serves as its own fake kernel. `check` takes the same arguments, and fails if an
    index or a count in them is out of range.
    """

    def register(function: Function) -> Function:
        name = function.__name__
        if check is None:
            return _register(name, function, gradient)

        @functools.wraps(function)
        def checked(*arguments: Any) -> Any:
            # The function goes first: it rejects wrong shapes, and no index can make it unsafe.
            result = function(*arguments)
            check(*arguments)
            return result

        public = _register(name, cast(Function, checked), gradient)
        twin = vars(public)["unchecked"] = _register(f"{name}_unchecked", function, gradient)
        twin.__qualname__ = f"{name}.unchecked"  # where pickle finds it
        return public

    return register


def unchecked(function: Function) -> Function:
    """The operator without its check. OpenPCDet's own code reads point 0 of frames that have no points."""
    return cast(Function, vars(function)["unchecked"])


def composite(function: Function) -> Function:
    """Registers a function made of other operators. Python callers get it as it is, so that torch.compile
    can break its graph inside it; torch 2.1 fails if that happens below the dispatcher."""
    _LIBRARY.define(function.__name__ + _schema(function))
    _LIBRARY.impl(function.__name__, function, "CompositeImplicitAutograd")
    return function


def launch(kernel: Callable[..., Any], *arguments: Any) -> None:
    if not all(argument.is_meta for argument in arguments if isinstance(argument, Tensor)):
        kernel(*arguments)
