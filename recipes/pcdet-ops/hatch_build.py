"""Adds the compiled library to the wheel. PCDET_OPS_ARCHS names the GPUs ("7.5;8.0+PTX"), or "none"."""

import os
import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def _archs() -> str:
    if archs := os.environ.get("PCDET_OPS_ARCHS") or os.environ.get("TORCH_CUDA_ARCH_LIST"):
        return archs
    if os.environ.get("PCDET_ENV_PREFIX") and os.environ.get("CUDA_HOME") == "":  # a CPU environment of ours
        return "none"
    # An error, because pip shows the output of a build only when it fails.
    raise SystemExit(
        "Name the GPUs to build pcdet-ops for: set PCDET_OPS_ARCHS to a list like '7.5;8.0+PTX', or to "
        "'none' for a build without CUDA. `pcdet-env install` finds the GPUs and brings the compilers."
    )


class NativeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise SystemExit("For an editable build of pcdet-ops, run `pixi run -e ENV develop`.")
        root = Path(self.root)
        build = runpy.run_path(str(root / "native_build.py"))["build"]
        library = build(root / "build", _archs(), verbose=True)
        build_data["force_include"][str(library)] = f"pcdet_ops/{library.name}"
        build_data["pure_python"] = False
        build_data["tag"] = "cp310-abi3-" + sysconfig.get_platform().replace("-", "_")
