"""Locked, built and checked environments for OpenPCDet."""

import sys

from pcdet_env.base.project import TEMPLATE

# `attach`, `doctor` and `migrate` share code and tables with the packages that run inside an environment.
sys.path += [str(TEMPLATE / "recipes" / name / "src") for name in ("pcdet-attach", "pcdet-ops")]
