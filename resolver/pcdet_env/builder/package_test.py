"""Runs the tests that a recipe put into its package, in a prefix that holds only what they ask for.

`rattler-build test` does the same, but 0.63 unpacks every dependency afresh: over a minute for torch.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pcdet_env.base.documents import read_yaml
from pcdet_env.base.log import Log, StepFailed
from pcdet_env.model.package import Package, closure, spec_name
from pcdet_env.store.cache import Cache
from pcdet_env.store.unpacked import link_packages, unpacked_folder

_ACTIVATE = """export PREFIX=$0 CONDA_PREFIX=$0 PATH=$0/bin:$PATH
for script in "$0"/etc/conda/activate.d/*.sh; do [ -f "$script" ] && . "$script"; done
exec "$@"
"""
_INTERPRETERS = {"bash": ["bash", "-exc"], "python": ["python", "-c"]}


def run_package_tests(
    package: Package,
    requirements: Sequence[str],
    offered: Sequence[Package],
    prefix: Path,
    env: Mapping[str, str],
    cache: Cache,
    log: Log,
) -> None:
    what, by_name = f"The test of {package.name}", {each.name: each for each in (*offered, package)}
    lacking = [
        need for need in package.depends if not need.startswith("__") and spec_name(need) not in by_name
    ]
    if lacking:
        raise StepFailed(
            f"{package.name} needs {', '.join(lacking)}. Add that to its recipe's run requirements."
        )
    names = closure([package.name, *requirements], {name: each.depends for name, each in by_name.items()})
    link_packages(cache, [by_name[name] for name in names], prefix)
    listing = unpacked_folder() / package.stem / "info" / "tests" / "tests.yaml"
    for test in read_yaml(listing) if listing.exists() else []:
        script = test.get("script", {})
        script = {"content": script} if isinstance(script, str) else script
        interpreter = _INTERPRETERS.get(script.get("interpreter", "bash"))
        if "content" not in script or not interpreter:
            raise StepFailed(f"{what} is not a bash or Python `script` test. Write it as one in the recipe.")
        command = ["bash", "-c", _ACTIVATE, str(prefix), *interpreter, script["content"]]
        log.run(what, command, {**env, **script.get("env", {})}, prefix / script.get("cwd", ""))
