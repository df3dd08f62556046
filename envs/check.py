"""What a new build of this workspace must pass: the one check. It runs in that build's Python."""

import runpy
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[1] / "resolver/pcdet_env/check/inside"), run_name="__main__")
