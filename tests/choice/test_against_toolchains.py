"""cuda.yaml and the specs against the real nvcc and torch of each built environment."""

import re

import pytest

from pcdet_env.base import project
from pcdet_env.choice import facts
from pcdet_env.choice.choose import torch_arch_list
from pcdet_env.model.arch import covers, parse_archs
from pcdet_env.model.binaries import device_code
from pcdet_env.model.spec import Specs
from pcdet_env.workspace.home import Workspace

pytestmark = pytest.mark.full


@pytest.fixture(params=[s for s in Specs(project.envs_folder()).values() if s.cuda], ids=lambda s: s.name)
def spec(request):
    if request.param.name not in Workspace.open(project.root()).built():
        pytest.skip(f"{request.param.name} is not built")  # few disks hold them all at once
    return request.param


def test_nvcc_has_exactly_the_listed_targets(spec, run_in):
    listed = run_in(spec.name, "nvcc", "--list-gpu-code", check=True).stdout
    assert set(parse_archs(listed)) == facts.toolkit(spec.cuda).targets


def test_the_gcc_limit_is_nvccs_own(spec, prefix_of):
    header = prefix_of(spec.name) / "targets/x86_64-linux/include/crt/host_config.h"
    limit = int(re.search(r"#if __GNUC__ > (\d+)\s+#error", header.read_text())[1])
    assert spec.gcc.major <= facts.toolkit(spec.cuda).max_gcc == limit


def test_torch_holds_the_recorded_archs_and_accepts_our_list(spec, run_in):
    in_torch = spec.torch_archs
    served = [arch for arch in facts.toolkit(spec.cuda).targets if covers(in_torch, arch)]
    script = (
        "import torch, torch.utils.cpp_extension as extension;"
        "extension._get_cuda_arch_flags(); print(torch._C._cuda_getArchFlags())"
    )
    archs = f"TORCH_CUDA_ARCH_LIST={torch_arch_list(spec, served)}"
    assert parse_archs(run_in(spec.name, "env", archs, "python", "-c", script, check=True).stdout) == in_torch


def test_the_libraries_hold_the_recorded_archs(spec, prefix_of):
    for library, archs in spec.library_archs.items():
        codes = [device_code(path) for path in prefix_of(spec.name).glob(f"lib/lib{library}*.so*")]
        # Wrappers such as libcufftw hold one empty cubin, for nvcc's default arch.
        cubins = [code.cubins for code in codes if len(code.cubins) > 1]
        served = {arch for held in cubins for arch in held if all(covers(each, arch) for each in cubins)}
        lowest = {arch.major: arch for arch in sorted(served, reverse=True)}
        assert tuple(sorted(lowest.values())) == archs, library
