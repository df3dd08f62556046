"""torch.compile's compiler, in each torch 2 environment that this clone has built."""

import pytest

from pcdet_env.base import project
from pcdet_env.workspace.home import Workspace

SCRIPT = project.root() / "recipes/triton-2.1/tests/compile_kernel.py"
ARCHS = {
    "torch21-cu118": ["86"],
    "torch23-cu118": ["86", "90"],
    "torch25-cu126": ["86", "90"],
    "torch210-cu129": ["86", "120"],
    "torch211-cu130": ["86", "120"],
}


@pytest.mark.full
@pytest.mark.parametrize("name", ARCHS)
def test_triton_makes_cubins_with_the_ptxas_of_the_environment(run_in, name):
    if name not in Workspace.open(project.root()).built():
        pytest.skip(f"{name} is not built")
    result = run_in(name, "python", SCRIPT, *ARCHS[name])
    assert result.returncode == 0, result.stderr
