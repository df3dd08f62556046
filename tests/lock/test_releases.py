import re
from dataclasses import replace

import pytest

from pcdet_env.base import project
from pcdet_env.choice import facts
from pcdet_env.lock import releases
from pcdet_env.model.spec import Specs
from pcdet_env.model.version import Version

SPECS = Specs(project.envs_folder())
DEFAULT = SPECS["torch21-cu118"]


@pytest.mark.parametrize("cuda", facts.toolkits(), ids=str)
def test_every_toolkit_has_a_package_for_each_role_in_the_recipes(cuda):
    recipes = "".join(path.read_text() for path in project.root().glob("recipes/*/recipe.yaml"))
    roles = set(re.findall(r"(?:-|then:) \$\{\{ (\w+) \}\}$", recipes, re.MULTILINE))
    assert set(releases.packages_by_role(replace(DEFAULT, cuda=cuda))) == roles


@pytest.mark.parametrize("name", ["torch21-cu118", "torch23-cu118", "torch25-cu126", "cpu"])
def test_the_rules_give_the_recipes_of_the_shipped_environments(name):
    assert set(releases.recipes_for(SPECS[name], like=DEFAULT)) == set(SPECS[name].recipes)


def test_a_repackaged_triton_goes_only_to_the_python_of_its_wheel():
    recipes = releases.recipes_for(replace(DEFAULT, python=Version("3.11")), like=DEFAULT)
    assert recipes[0] == "cuda-nvcc" and "triton-2.1" not in recipes
