"""Tries the configs in turn, and prints a message for each."""

import hashlib
import importlib
import json
import os
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

from .. import cpu, registry, start, stock_code
from ..catalog import OFF_VARIABLE, fix_names
from . import MARK, VERSION

SECONDS_PER_CONFIG = 900


def _tell(**message: object) -> None:
    sys.stderr.flush()
    print(f"\n{MARK}{json.dumps(message)}", flush=True)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def _code_digest(root: Path) -> str:
    files = (path for path in sorted(root.glob("pcdet/**/*.py")) if path != root / "pcdet/version.py")
    return _digest([stock_code.digest(path.read_bytes()) for path in files if path.is_file()])


def _describe(error: BaseException, root: Path) -> str:
    """The error's first line, and the last line of the checkout that led to it."""
    own = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(f"{root}/")
    ]
    place = f" ({os.path.relpath(own[-1].filename, root)}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}{place}"


def _refuse_download(url: str, *_: object, **__: object) -> NoReturn:
    raise RuntimeError(f"the model asks for {url}, and test-checkout downloads nothing")


def _import_afresh(scratch: str) -> None:
    """Some models keep state in their classes: MPPNet's layers number themselves from a shared count."""
    for name in [name for name in sys.modules if name.partition(".")[0] in ("pcdet", "train_utils")]:
        del sys.modules[name]
    # The byte code is kept, but not in the checkout.
    sys.pycache_prefix, sys.dont_write_bytecode = scratch, False
    try:
        importlib.reload(sys.modules[f"{__package__}.steps"])
    finally:
        sys.pycache_prefix, sys.dont_write_bytecode = None, True


def _try(root: Path, file: str, folder: Path, device: str, use_amp: bool) -> dict[str, object]:
    from easydict import EasyDict
    from pcdet.config import cfg_from_yaml_file

    from . import data, shrink, steps

    stage = "reading the config"
    try:
        cfg_from_yaml_file(file, config := EasyDict())
        if "MODEL" not in config:
            return {"skipped": "it has no MODEL"}
        if config.DATA_CONFIG.DATASET not in data.WRITERS:
            return {"skipped": f"no scenes can be made for {config.DATA_CONFIG.DATASET}"}
        inputs = _digest([VERSION, config])
        stage = "making the scenes"
        shrink.shrink(config, folder)
        data.write(folder, config.DATA_CONFIG, config.CLASS_NAMES)
        stage = "building the model"
        model = steps.build(config, device)
        stage = "inference"
        figures = steps.infer(config, model)
        stage = "training"
        return {"inputs": inputs, "figures": steps.train(config, model, use_amp) | figures}
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return {"error": f"{stage}: {_describe(error, root)}"}


def main(checkout: str, scratch: str, precision: str, *files: str) -> None:
    import torch

    root, off = Path(checkout), fix_names([os.environ.get(OFF_VARIABLE, "")])
    if not (cpu.chosen_device() or torch.cuda.is_available()):
        os.environ[cpu.VARIABLE] = "cpu"
    device = "cpu" if cpu.chosen_device() == "cpu" else "cuda"
    torch.hub.download_url_to_file = _refuse_download
    os.chdir(root / "tools")
    sys.path.insert(0, str(root / "tools"))
    start.serve(checkout, [*off, *registry.read_on_path().get(checkout, [])])
    try:
        from . import repeatable, steps  # noqa: F401  # it imports the checkout
    except Exception as error:
        traceback.print_exc()
        sys.exit(_describe(error, root))
    repeatable.settle_torch()
    libraries = {
        name: sys.modules[name].__version__ for name in ("torch", "numpy", "kornia") if name in sys.modules
    }
    hardware = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    _tell(libraries=libraries, device=hardware, code=_code_digest(root))
    for file in files:
        signal.alarm(SECONDS_PER_CONFIG)  # ends this process, and the caller starts another for the rest
        _import_afresh(scratch)
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            outcome = _try(root, file, Path(folder), device, use_amp=precision == "amp")
        _tell(**outcome)
        if "error" in outcome and device == "cuda":
            return  # after a device-side assert, this process cannot use the GPU again
