"""Runs in the examined Python, 3.6 or later, and needs nothing installed there. `probing.py` starts it.

A step is a function of check_facts or check_answers. Each is announced in the results before it runs, so that
a crash or a hang can be traced to it.
"""

import json
import os
import re
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Dict, Optional

# The words of the CUDA driver and runtime. A card in exclusive mode that another job holds is "busy".
BUSY = re.compile(r"busy or unavailable|already in use|MPS \w+ failed to connect")
FULL = re.compile(r"out of memory|_ALLOC_FAILED")
SPARE_BYTES = 128 * 2**20


def why_unavailable(error: BaseException) -> Optional[str]:
    """What other jobs have done to the card, if that explains the error."""
    if BUSY.search(str(error)):
        return "another job has it in exclusive mode"
    is_full = bool(FULL.search(str(error)))
    # Short of memory, cuDNN and cuBLAS report internal errors.
    with suppress(Exception):
        cuda = sys.modules["torch"].cuda
        is_full = is_full or (cuda.is_initialized() and cuda.mem_get_info()[0] < SPARE_BYTES)
    return "its memory is full" if is_full else None


def run_step(step: str, arguments: Dict[str, Any]) -> Dict[str, Any]:
    try:
        # check_answers imports torch, which many steps must do without.
        function = getattr(import_module("check_facts"), step, None)
        return {"facts": (function or getattr(import_module("check_answers"), step))(arguments) or {}}
    except BaseException as error:  # a broken package may even call sys.exit
        return {
            "error": f"{type(error).__name__}: {error}",
            "trace": traceback.format_exc(),
            "unavailable": why_unavailable(error) if arguments["device"] == "cuda" else None,
        }


def main(request: Dict[str, Any]) -> None:
    folder = Path(request["folder"])
    arguments = json.loads((folder / "arguments").read_text(encoding="utf-8"))
    with (folder / "results").open("w", encoding="utf-8", buffering=1) as results:
        for step in request["steps"]:
            started = {"step": step, "output_from": os.fstat(2).st_size}
            print(json.dumps(started), file=results)
            outcome = run_step(step, arguments)
            print(json.dumps({**started, **outcome}), file=results)
            if outcome.get("unavailable"):
                break
    os._exit(0)  # unloading broken libraries can hang


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
