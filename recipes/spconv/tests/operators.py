"""Check what needs no GPU: voxels, boxes, kernel selection and NVRTC. Usage: operators.py ARCHS|none"""

import os
import sys

import numpy as np
import torch

os.environ |= {"PATH": "", "BOOST_ROOT": "/nonexistent"}

Capability = tuple[int, ...]


def check_torch_version() -> None:
    from spconv.pytorch.constants import PYTORCH_VERSION

    assert torch.__version__.startswith(".".join(map(str, PYTORCH_VERSION))), PYTORCH_VERSION


def check_voxels() -> None:
    from spconv.pytorch.utils import PointToVoxel

    points = torch.tensor([[0.1, 0.1, 0.1], [0.9, 0.2, 0.3], [2.5, 1.5, 0.5], [9.0, 0.0, 0.0]])
    _, sites, counts = PointToVoxel([1, 1, 1], [0, 0, 0, 4, 4, 4], 3, 10, 5)(points)
    assert (sites.tolist(), counts.tolist()) == ([[0, 0, 0], [0, 1, 2]], [2, 1])


def check_rotated_iou() -> None:
    from spconv.utils import rbbox_iou

    square = np.float32([[[-1, -1], [-1, 1], [1, 1], [1, -1]]])
    diamond = np.float32([[[0, -1], [-1, 0], [0, 1], [1, 0]]])
    np.testing.assert_allclose(rbbox_iou(square, diamond, np.ones((1, 1), np.float32), 0), 0.5, rtol=1e-5)


def check_selectable_kernels_are_prebuilt(gpu: Capability) -> None:
    """Ask spconv's own tuners what they would try on this GPU."""
    from cumm import tensorview as tv
    from spconv.algo import ALL_ALGO_DESPS, ALL_CONV_ALGO_DESPS, CONV_CPP, GEMM_CPP
    from spconv.core_cc.cumm.common import CompileInfo

    assert CompileInfo.arch_is_compatible(gpu), gpu
    prebuilt = {str(kernel) for kernel in (*ALL_ALGO_DESPS, *ALL_CONV_ALGO_DESPS)}
    for dtype in (tv.float32, tv.float16):
        matrix, weight = tv.zeros([64, 64], dtype), tv.zeros([64, 27, 64], dtype)
        offers = [
            CONV_CPP.get_all_available(matrix, weight, matrix, 1, 1, 1, 1, 1, 1, gpu, op, 128, True, False)
            for op in range(3)
        ] + [
            GEMM_CPP.get_all_available(matrix, matrix, matrix, *transposed, False, gpu, shuffle)
            for transposed, shuffle in (((False, True), 1), ((False, False), 1), ((True, False), 2))
        ]
        for kernels in offers:
            missing = [str(kernel) for kernel in kernels if kernel.is_nvrtc or str(kernel) not in prebuilt]
            assert kernels and not missing, (gpu, missing)


def check_stored_kernel_facts() -> None:
    """Every kernel is in the table, with what its generator says."""
    from spconv import algocore
    from spconv.core import ALL_IMPGEMM_PARAMS, ALL_NATIVE_PARAMS

    stored = dict(algocore.KERNEL_FACTS)
    for kernels, describe in (
        (ALL_NATIVE_PARAMS, algocore.get_gemm_algo_desp_from_param),
        (ALL_IMPGEMM_PARAMS, algocore.get_conv_algo_desp_from_param),
    ):
        for kernel in kernels:
            algocore.KERNEL_FACTS.clear()
            name = str(describe(kernel))
            assert stored[name] == algocore.KERNEL_FACTS[name], name
    algocore.KERNEL_FACTS |= stored


def check_nvrtc(gpu: Capability) -> None:
    from cumm.conv.main import gen_gemm_kernels
    from cumm.core_cc.tensorview_bind import NVRTCProgram
    from cumm.nvrtc import create_nvrtc_code
    from spconv.constants import SPCONV_NVRTC_MODE
    from spconv.core import ALL_IMPGEMM_PARAMS

    kernel = gen_gemm_kernels(next(p for p in ALL_IMPGEMM_PARAMS if p.is_nvrtc), SPCONV_NVRTC_MODE)
    kernel.namespace = "spconv"
    source = create_nvrtc_code([kernel], add_arch_flag=False)
    target = "sm_{}{}".format(*gpu)
    ptx = NVRTCProgram(source.code, source.headers, [*source.opts, f"--gpu-architecture={target}"]).ptx()
    assert f".target {target}" in ptx and "conv_kernel" in ptx and "fma" in ptx


check_torch_version()
check_voxels()
check_rotated_iou()
if sys.argv[1] != "none":
    gpus = [tuple(map(int, arch.removesuffix("+PTX").split("."))) for arch in sys.argv[1].split(";")]
    check_stored_kernel_facts()
    check_nvrtc(gpus[0])
    same_kernels = {(6, 0): [(6, 1)], (8, 0): [(8, 6), (8, 9)], (8, 6): [(8, 9)], (12, 0): [(12, 1)]}
    for compiled in gpus:
        for gpu in (compiled, *same_kernels.get(compiled, ())):
            check_selectable_kernels_are_prebuilt(gpu)
