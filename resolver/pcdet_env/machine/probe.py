"""The one place that touches this machine."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pcdet_env.base.errors import UserError
from pcdet_env.machine.smi import REBOOT, parse_output
from pcdet_env.model.arch import Arch
from pcdet_env.model.machine import Gpu, Machine, parse_driver
from pcdet_env.model.version import Version

# Without persistence mode, a healthy host with eight cards takes several seconds to answer.
PATIENCE_SECONDS = 20.0
PCI_DEVICES = Path("/sys/bus/pci/devices")
# NVML's return codes. nvidia-smi exits with the same numbers.
_NOT_FOUND, _DRIVER_NOT_LOADED, _NO_LIBRARY, _VERSION_MISMATCH = 6, 9, 12, 18


def _run(*command: str) -> tuple[int, str]:
    # Not subprocess.run: after a timeout it waits for the child, and one stuck in the driver never dies.
    child = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    try:
        output = child.communicate(timeout=PATIENCE_SECONDS)[0]
    finally:
        child.kill()
    return child.returncode, output


def _has_nvidia_card() -> bool:
    return any(
        vendor.read_text().strip() == "0x10de" and vendor.with_name("class").read_text().startswith("0x03")
        for vendor in PCI_DEVICES.glob("*/vendor")
    )


def _failure(code: int, message: str) -> Machine:
    if code == _VERSION_MISMATCH or "version mismatch" in message:
        return Machine(fault=REBOOT)
    if code not in (_NOT_FOUND, _DRIVER_NOT_LOADED, _NO_LIBRARY):
        return Machine(fault=f"The NVIDIA driver fails: {message!r}. See `dmesg`; a reboot often helps.")
    if code != _NO_LIBRARY and _has_nvidia_card():
        return Machine(
            fault=f"There is an NVIDIA card, but no working driver: {message!r}. "
            "Reboot, or install the driver for the running kernel."
        )
    # Login nodes often carry the compute nodes' driver packages.
    return Machine(notes=(f"The NVIDIA driver's tools are installed, but say {message!r}.",))


def _ask_nvml() -> Machine | None:
    _, output = _run(sys.executable, "-I", str(Path(__file__).with_name("nvml_query.py")))
    try:
        answer = json.loads(output.splitlines()[-1])
    except (IndexError, ValueError):
        return Machine(fault="The NVIDIA driver's library crashed when asked for GPUs. Reinstall the driver.")
    if "code" in answer:
        return None if answer["code"] == _NO_LIBRARY else _failure(answer["code"], answer["message"])
    gpus = tuple(Gpu(name, Arch(major, minor)) for name, major, minor in answer["gpus"])
    return Machine(gpus, parse_driver(answer["driver"]), driver_sees_gpus=True)


def _ask_smi() -> Machine | None:
    if not (smi := shutil.which("nvidia-smi") or shutil.which("/usr/lib/wsl/lib/nvidia-smi")):
        return None
    code, output = _run(smi, "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader")
    if code and "compute_cap" in output:  # a field that older programs lack
        code, output = _run(smi, "--query-gpu=name,driver_version", "--format=csv,noheader")
    # Status 14 only warns of a corrupt infoROM, after a full answer.
    if code not in (0, 14):
        return _failure(code, output.strip().partition("\n")[0][:200])
    if not output.strip():  # container images put an empty file there, for the runtime to mount over
        return None
    try:
        return parse_output(output)
    except UserError as error:
        return Machine(fault=f"nvidia-smi's answer could not be used. {error}")


def _ask_driver() -> Machine:
    """Asks NVML, then nvidia-smi. The first to list a GPU wins; a fault outranks "no GPU"."""
    answers = []
    for ask in (_ask_nvml, _ask_smi):
        try:
            with suppress(OSError):
                if (answer := ask()) and answer.gpus:
                    return answer
                answers += [answer] if answer else []
        except subprocess.TimeoutExpired:
            return Machine(
                fault=f"The NVIDIA driver hangs: no answer in {PATIENCE_SECONDS:g} s. "
                "See `dmesg`; it usually needs a reboot."
            )
    if answers:
        return max(answers, key=lambda answer: answer.fault is not None)
    if _has_nvidia_card():
        return Machine(notes=("There is an NVIDIA card, but no driver here (a container without --gpus?).",))
    return Machine()


def host() -> Machine:
    """This machine without its GPUs."""
    system = os.uname()
    glibc = None
    with suppress(ValueError, OSError):  # macOS and musl have none
        glibc = Version.parse((os.confstr("CS_GNU_LIBC_VERSION") or "").removeprefix("glibc "))
    return Machine(
        glibc=glibc,
        platform=f"{system.sysname.lower()}-{system.machine}",
        wsl="microsoft" in system.release.lower(),
    )


def detect() -> Machine:
    """This machine with all its GPUs, whatever CUDA_VISIBLE_DEVICES shows to one job."""
    here, found = host(), _ask_driver()
    return replace(found, glibc=here.glibc, platform=here.platform, wsl=here.wsl or found.wsl, is_local=True)
