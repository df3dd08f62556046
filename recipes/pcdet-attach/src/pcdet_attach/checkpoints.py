"""From torch 2.6 on, `torch.load` refuses the numpy scalars that the one-cycle optimiser saves."""

import importlib
import os
import pickle
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from types import FrameType
from typing import Any

from .scope import Scope, version_of

_NUMBERS = ("float64", "float32", "int64", "int32", "bool")


def _allowing_numpy_scalars() -> AbstractContextManager[None]:
    torch, numpy = sys.modules["torch"], importlib.import_module("numpy")
    if version_of("torch") < (2, 6):
        return nullcontext()
    scalar = numpy.float64(0).__reduce__()[0]
    needed = [
        (scalar, "numpy.core.multiarray.scalar"),  # as numpy 1 wrote it
        (scalar, "numpy._core.multiarray.scalar"),
        numpy.dtype,
        *(type(numpy.dtype(name)) for name in _NUMBERS),
    ]
    # Leaving the context withdraws all that it was given, even what the user had allowed before.
    allowed = torch.serialization.get_safe_globals()
    context: AbstractContextManager[None] = torch.serialization.safe_globals(
        [entry for entry in needed if entry not in allowed]
    )
    return context


def _is_resuming(frame: FrameType | None) -> bool:
    while frame and frame.f_back:
        if frame.f_code.co_name == "load_params_with_optimizer":
            return "train" in Path(frame.f_back.f_code.co_filename).name
        frame = frame.f_back
    return False


def _report_failed_resume(file: object, error: Exception) -> None:
    """train.py swallows every exception here, starts again at epoch 1 and overwrites its checkpoints."""
    print(f"pcdet-env: cannot resume from {file}:", *traceback.format_exception_only(error), file=sys.stderr)
    # A damaged file is for train.py to pass over. A refused one is sound, and so are the ones before it.
    if isinstance(error, pickle.UnpicklingError) and re.search("GLOBAL|but got", str(error)):
        print(
            "pcdet-env: stopped, so that training does not overwrite it. If you trust the file, allow the "
            "type named above with torch.serialization.add_safe_globals.",
            file=sys.stderr,
        )
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


def _guarded(usual: Any) -> Callable[..., object]:
    def load(f: object, *args: object, **kwargs: object) -> object:
        try:
            with _allowing_numpy_scalars():
                return usual(f, *args, **kwargs)
        except Exception as error:
            if _is_resuming(sys._getframe(1)):
                _report_failed_resume(f, error)
            raise

    return load


def allow(scope: Scope) -> None:
    scope.wrap("torch", "load", _guarded)
