"""Names `install` where it is the cure, in an environment that the user made."""

import re
import shlex
from dataclasses import replace

from pcdet_env.base.invocation import COMMAND
from pcdet_env.check.training import OPENPCDET_IMPORTS
from pcdet_env.doctor.finding import Finding, Status
from pcdet_env.doctor.observations import Observations
from pcdet_env.workspace.home import SETUP

# Faults of a sparse convolution that another spconv would have too.
_NOT_SPCONVS = ("driver-too-old", "torch-cpu-only")
_IN_A_REPLACED_PACKAGE = re.compile(r"-packages/(spconv|cumm|pcdet_ops|torch_scatter)/")
_MISSING_MODULE = re.compile(rf"No module named '({'|'.join(OPENPCDET_IMPORTS)})'|numba is not installed")
_CURED_BY_ATTACH = ("ops-not-built", "numba-cuda-toolkit", "numba-cuda-target-broken", "kitti-eval-segfault")


def with_install(observed: Observations, finding: Finding) -> Finding:
    is_locked = (observed.installation.prefixes[0] / SETUP).is_dir()
    if is_locked or not observed.torch or finding.status in (Status.OK, Status.SKIPPED):
        return finding
    option = f"--python {shlex.quote(str(observed.interpreter.python))}"
    install, attach = f"`{COMMAND} install {option}`", f"`{COMMAND} attach PATH {option}`"
    is_spconvs = finding.check == "spconv" and finding.id not in _NOT_SPCONVS
    if is_spconvs or _IN_A_REPLACED_PACKAGE.search(finding.detail):
        return replace(finding, fix=f"{install} puts in a build that fits. It leaves torch and numpy alone.")
    if _MISSING_MODULE.search(finding.detail):
        return replace(
            finding, fix=f"{install} adds what OpenPCDet imports. It leaves torch and numpy alone."
        )
    checkout = observed.step("checkout").facts
    if (finding.check == "ops" or finding.id in _CURED_BY_ATTACH) and not checkout.get("attached"):
        steps = attach if "pcdet-attach" in observed.installation.packages else f"{install} and then {attach}"
        return replace(finding, fix=f"Run {steps}. The checkout then needs no build, and numba no CUDA.")
    return finding
