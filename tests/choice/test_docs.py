"""The tables of docs/gpus.md come from the data. `PYTHONPATH=resolver python THIS_FILE` rewrites them."""

import re
from itertools import groupby

from pcdet_env.base import project
from pcdet_env.choice import facts
from pcdet_env.choice.choose import choose
from pcdet_env.choice.constraints import Constraints
from pcdet_env.choice.ours import OURS
from pcdet_env.machine.describe import describe
from pcdet_env.machine.names import parse_gpus
from pcdet_env.model.spec import Specs
from pcdet_env.model.version import Version

PAGE = project.TEMPLATE / "docs" / "gpus.md"
SHIPPED = list(OURS)
SPECS = {name: spec for name, spec in Specs(project.envs_folder()).items() if name in SHIPPED}
CARDS = [
    "K40", "K80", "GTX 750", "GTX 980, M60", "P100", "GTX 1080, P40", "V100", "RTX 2080, T4", "A100, A30",
    "RTX 3090, A10, RTX A6000", "RTX 4090, L4, L40S", "H100, H200, H20", "B200", "B300", "RTX 5090",
]  # fmt: skip
BRANCHES = range(450, 700, 5)
# What was tried, by arch and environment. Anything else says "no".
TRIED = {
    **{(arch, "torch21-cu118"): "compiled" for arch in ("7.5", "8.0", "8.6", "8.9")},
    **{(arch, "torch21-cu118"): "compiled in 0.1.0" for arch in ("6.1", "7.0")},
    ("9.0", "torch23-cu118"): "compiled in 0.1.0",
    ("9.0", "torch25-cu126"): "compiled",
    ("12.0", "torch210-cu129"): "compiled",
}


def table(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows))


def environments():
    for spec in (SPECS[name] for name in SHIPPED):
        floor = str(facts.toolkit(spec.cuda).linux_floor)
        archs = " ".join(map(str, spec.torch_archs))
        yield f"`{spec.name}`", spec.torch, spec.cuda, spec.gcc, spec.python, floor, spec.glibc, archs


def choices():
    for cards in CARDS:
        (arch,) = {gpu.arch for gpu in parse_gpus(cards)}

        def answer(branch, cards=cards):
            choice = choose(describe([cards], str(branch), "2.28"), SPECS, Constraints())
            return choice.env, choice.rollback

        spans = [(*key, list(branches)) for key, branches in groupby(BRANCHES, answer) if key[0]]
        if not spans:
            yield cards, str(arch), "any", "none", "none", ""
        for env, rollback, (first, *rest) in spans:
            oldest = max(Version.parse(str(first)), facts.toolkit(env.cuda).linux_floor)
            upto = "" if not rest else " or newer" if rest[-1] == BRANCHES[-1] else f" to {rest[-1]}"
            names = f"`{env.name}`", f"`{rollback.name}`" if rollback else "none"
            yield cards, str(arch), f"{oldest}{upto}", *names, TRIED.get((str(arch), env.name), "no")


def current_page():
    tables = {
        "choices": table(["GPU", "Arch", "Linux driver", "Environment", "Rollback", "Tried"], choices()),
        "environments": table(
            ["Environment", "torch", "CUDA", "gcc", "Python", "Driver from", "glibc from", "Archs in torch"],
            environments(),
        ),
    }
    block = r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(
        block, lambda found: f"{found[1]}{tables[found[2]]}\n{found[3]}", PAGE.read_text(), flags=re.S
    )


def test_the_tables_are_current():
    assert "| `torch21-cu118` |" in PAGE.read_text()
    assert PAGE.read_text() == current_page(), __doc__


if __name__ == "__main__":
    PAGE.write_text(current_page())
