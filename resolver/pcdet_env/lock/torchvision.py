"""conda-forge's CPU torchvision beside a CUDA torch, for sets that have no CUDA torchvision.

It runs on that torch unchanged: models and transforms on any device, its own operators (nms) on the CPU.
Only its dependency on `pytorch * cpu*` is in the way.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from pcdet_env.model.package import Package, spec_name
from pcdet_env.model.spec import Spec


def without_cpu_torch(package: Package) -> Package:
    depends = (re.sub(r"^((?:pytorch|libtorch) \S+) cpu\S*$", r"\1", need) for need in package.depends)
    return replace(package, depends=tuple(depends))


def cpu_torchvision(spec: Spec, keep: Sequence[Package]) -> list[Package]:
    """The package to pin if a CUDA spec asks for `torchvision VERSION cpu*`."""
    requests = [each for each in spec.packages if spec_name(each) == "torchvision" and " cpu" in each]
    if not (spec.cuda and requests):
        return []
    from rattler import MatchSpec

    from pcdet_env.lock import upstream
    from pcdet_env.lock.offers import offered

    wanted = MatchSpec(requests[0])
    kept = [
        each
        for each in keep
        if each.name == "torchvision"
        and wanted.matches(upstream.to_record(each, upstream.download_url(each)))
    ]
    return [without_cpu_torch(package) for package in (kept or offered(requests[0]))[:1]]
