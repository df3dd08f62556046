"""Compare sparse convolutions, forward and backward, with dense conv3d in float64.

Usage: python against_dense.py cpu|cuda
"""

import itertools
import sys
from dataclasses import dataclass

import spconv.pytorch as spconv
import torch

GRID = (12, 16, 16)
# Largest error over largest value.
TOLERANCE = {torch.float32: 1e-5, torch.float16: 1e-2}


@dataclass(frozen=True)
class Case:
    dtype: torch.dtype
    stride: int  # 1 is a submanifold convolution
    channels: tuple[int, int]
    size: int = 3

    def layer(self) -> torch.nn.Module:
        kind = spconv.SubMConv3d if self.stride == 1 else spconv.SparseConv3d
        return kind(*self.channels, self.size, self.stride, self.size // 2, bias=False)


def at_sites(dense: torch.Tensor, sites: torch.Tensor) -> torch.Tensor:
    batch, z, y, x = sites.cpu().long().T
    return dense[batch, :, z, y, x]


def largest_error(case: Case, device: str) -> float:
    """The worst of the output, the input's gradient and the weight's gradient."""
    torch.manual_seed(0)
    occupied = torch.rand(2, *GRID) < 0.15
    sites = occupied.nonzero().int().contiguous()
    layer = case.layer().to(device, case.dtype)
    features = torch.randn(len(sites), case.channels[0]).to(device, case.dtype).requires_grad_()
    out = layer(spconv.SparseConvTensor(features, sites.to(device), list(GRID), 2))
    gradient = torch.randn(out.features.shape).to(case.dtype)
    out.features.backward(gradient.to(device))

    exact_features, exact_weight = (
        t.detach().cpu().double().requires_grad_() for t in (features, layer.weight)
    )
    grid = torch.zeros(2, *GRID, case.channels[0], dtype=torch.float64).index_put((occupied,), exact_features)
    geometry = {"stride": case.stride, "padding": case.size // 2}
    dense = torch.conv3d(grid.movedim(-1, 1), exact_weight.movedim(-1, 1), **geometry)
    expected = at_sites(dense, out.indices)
    expected.backward(gradient.double())

    active = occupied if case.stride == 1 else dense.any(dim=1)
    assert sorted(out.indices.tolist()) == active.nonzero().tolist(), f"{case}: wrong output sites"
    pairs = (
        (out.features, expected),
        (features.grad, exact_features.grad),
        (layer.weight.grad, exact_weight.grad),
    )
    return (
        torch.stack([(ours.cpu() - exact).abs().max() / exact.abs().max() for ours, exact in pairs])
        .max()
        .item()
    )


def check(case: Case, device: str) -> None:
    error = largest_error(case, device)
    print(f"{error:.1e} {case}", flush=True)
    assert error < TOLERANCE[case.dtype], case


def check_prebuilt_kernels() -> None:
    from spconv.algo import CONV_CPP, GEMM_CPP

    for settings in itertools.product(TOLERANCE, (1, 2), ((5, 16), (32, 64)), (3, 5)):
        check(Case(*settings), "cuda")
    assert not CONV_CPP._nvrtc_caches and not GEMM_CPP._nvrtc_caches, "a convolution needed NVRTC"


if __name__ == "__main__":
    if sys.argv[1] == "cuda":
        check_prebuilt_kernels()
    else:
        for stride in (1, 2):
            check(Case(torch.float32, stride, (5, 16)), "cpu")
