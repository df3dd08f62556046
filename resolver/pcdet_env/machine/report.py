"""A machine as JSON. `resolve --json` holds one under the key `machine`, and `--from` reads it back."""

from typing import Any

from pcdet_env.base.errors import UserError
from pcdet_env.base.invocation import COMMAND
from pcdet_env.model.arch import parse_arch
from pcdet_env.model.machine import Gpu, Machine, parse_driver, parse_glibc

FORMAT = 1


def to_report(machine: Machine) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "gpus": [{"name": gpu.name, "arch": str(gpu.arch), "arm_only": gpu.arm_only} for gpu in machine.gpus],
        "driver": machine.driver and str(machine.driver),
        "driver_sees_gpus": machine.driver_sees_gpus,
        "glibc": machine.glibc and str(machine.glibc),
        "platform": machine.platform,
        "wsl": machine.wsl,
        "fault": machine.fault,
    }


def from_report(document: Any) -> Machine:
    """Reads any JSON document that has the key `machine`."""
    try:
        saved = document["machine"]
        if saved["format"] > FORMAT:
            raise UserError(f"It has format {saved['format']}, from a newer pcdet-env. Update this one.")
        return Machine(
            gpus=tuple(
                Gpu(str(gpu["name"]), parse_arch(gpu["arch"]).cubin, bool(gpu["arm_only"]))
                for gpu in saved["gpus"]
            ),
            driver=parse_driver(saved["driver"]) if saved["driver"] else None,
            driver_sees_gpus=bool(saved["driver_sees_gpus"]),
            glibc=parse_glibc(saved["glibc"]) if saved["glibc"] else None,
            platform=str(saved["platform"]),
            wsl=bool(saved["wsl"]),
            fault=str(saved["fault"]) if saved["fault"] else None,
        )
    except (AttributeError, KeyError, TypeError):
        raise UserError(f"It is JSON, but not a report. `{COMMAND} resolve --json` prints one.") from None
