"""Farthest point sampling as OpenPCDet does it: all distances above 100,000 count as equal."""

from torch import Tensor

from pcdet_ops import _native
from pcdet_ops._library import launch, operator
from pcdet_ops._tensors import as_float, as_int, floats, ints, shape_of


@operator()
def stock_sample(xyz: Tensor, samples: int) -> Tensor:
    b, n, _ = shape_of(xyz, "xyz", "B, N, 3")
    out, unused = ints(xyz, b, samples), floats(xyz, b, n)
    launch(_native.farthest_point_sample, b, n, samples, as_float(xyz), unused, out)
    return out


@operator()
def stock_stack_sample(xyz: Tensor, counts: Tensor, samples: Tensor, total: int) -> Tensor:
    out, unused = ints(xyz, total, fill=-1), floats(xyz, shape_of(xyz, "xyz", "N, 3")[0])
    launch(_native.stack_farthest_point_sample, as_float(xyz), unused, as_int(counts), out, as_int(samples))
    return out
