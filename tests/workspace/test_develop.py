import shutil

import pytest

from pcdet_env.base import project
from pcdet_env.base.errors import UserError
from pcdet_env.workspace.develop import develop, undo
from pcdet_env.workspace.home import Workspace

# A point 5 cm outside a box, which data loaders' margin of 1 cm leaves out.
PROBE = """
import site, sys; site.addsitedir(sys.argv[1])
import torch
from pcdet.ops.roiaware_pool3d.roiaware_pool3d_utils import points_in_boxes_cpu
print(points_in_boxes_cpu(torch.tensor([[0.55, 0, 0]]), torch.tensor([[0.0, 0, 0, 1, 1, 1, 0]])).item())
"""


def test_an_edit_takes_effect_and_recompiles_one_file(tmp_path, prefix_of, run_in, capfd):
    workspace, prefix = Workspace(tmp_path / "my clone", tmp_path / "data"), prefix_of("cpu")
    workspace.site.mkdir(parents=True)
    recipe = shutil.copytree(project.root() / "recipes/pcdet-ops", workspace.root / "recipes/pcdet-ops")
    source = recipe / "csrc/ops/points_in_boxes.cpp"

    def inside():
        return run_in("cpu", "python", "-c", PROBE, workspace.site, check=True).stdout.strip()

    develop(workspace, "cpu", prefix)
    capfd.readouterr()
    source.write_text(source.read_text().replace("kMargin = 1e-2f", "kMargin = 1e-1f"))
    develop(workspace, "cpu", prefix)
    assert capfd.readouterr().out.count(".cpp") == 1

    source.write_text("#error broken")
    with pytest.raises(UserError, match="keeps the pcdet-ops that it had"):
        develop(workspace, "cpu", prefix)
    assert inside() == "1"

    undo(workspace, "cpu")
    assert inside() == "0"
