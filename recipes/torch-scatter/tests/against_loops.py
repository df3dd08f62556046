"""Compares each function, and its gradient, with a loop over the slots.

python against_loops.py [DEVICE]
"""

import sys
import warnings
from functools import partial

import torch
import torch_scatter as ts
from torch.testing import assert_close
from torch_scatter.composite import scatter_logsumexp, scatter_std
from torch_scatter.utils import broadcast

warnings.filterwarnings("error", module="torch_scatter")
warnings.filterwarnings("ignore", r"scatter_reduce\(\) is in beta")  # torch 1.13
warnings.filterwarnings("ignore", r"std\(\): degrees of freedom")  # of the slot with one element
torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
if sys.argv[1:]:
    torch.set_default_device(sys.argv[1])

LOOPS = {"sum": torch.sum, "mean": torch.mean, "mul": torch.prod, "min": torch.amin, "max": torch.amax}
index = torch.tensor([3, 0, 3, 1, 0, 3])  # slot 2 stays empty
sorted_index, order = index.sort()
indptr = torch.tensor([0, 2, 3, 3, 6])
src = torch.randn(6, 4, requires_grad=True)


def by_slot(loop, empty=0.0):
    return torch.stack([loop(src[index == i], 0) if i != 2 else torch.full((4,), empty) for i in range(4)])


def values_of(result):
    return result[0] if isinstance(result, tuple) else result


def check_in_any_layout(function, expected):
    assert_close(function(src, index, 0), expected)
    assert_close(function(src.T, index), expected.T)
    assert_close(function(src, index[:, None].repeat(1, 4), -2), expected)
    assert_close(function(src.expand(2, 6, 4), index[None], 1), expected.expand(2, *expected.shape))
    assert torch.autograd.gradcheck(lambda x: function(x, index, 0), src)


def check_reductions():
    for reduce, loop in LOOPS.items():
        expected = by_slot(loop, empty=float(reduce == "mul"))
        check_in_any_layout(partial(ts.scatter, reduce=reduce), expected)
        assert_close(ts.segment_coo(src[order], sorted_index, reduce=reduce), expected)
        assert_close(ts.segment_csr(src[order], indptr, reduce=reduce), expected)
        assert_close(ts.segment_csr(src[order], indptr[1:3], reduce=reduce), expected[1:2])
        if reduce != "mul":
            assert_close(values_of(getattr(ts, f"segment_{reduce}_coo")(src[order], sorted_index)), expected)
            assert_close(values_of(getattr(ts, f"segment_{reduce}_csr")(src[order], indptr)), expected)
    assert ts.scatter_mean(torch.tensor([1, 2, -3, -4]), torch.tensor([0, 0, 1, 1])).tolist() == [1, -4]
    assert ts.scatter_mean(torch.tensor([1.0, 3]), torch.tensor([0])).tolist() == [2]
    assert broadcast(index, src, 0).shape == src.shape


def check_composites():
    for unbiased in (False, True):
        expected = by_slot(partial(torch.std, unbiased=unbiased)).nan_to_num(0)
        check_in_any_layout(partial(scatter_std, unbiased=unbiased), expected)
    check_in_any_layout(scatter_logsumexp, by_slot(torch.logsumexp))
    log_softmax = src - by_slot(torch.logsumexp)[index]
    check_in_any_layout(ts.scatter_log_softmax, log_softmax)
    check_in_any_layout(ts.scatter_softmax, log_softmax.exp())

    extremes = torch.tensor([1e4, 1e4, -torch.inf, torch.inf, -torch.inf, 5])
    found = scatter_logsumexp(extremes, torch.tensor([0, 0, 1, 2, 3, 3]))
    assert_close(found, torch.stack([part.logsumexp(0) for part in extremes.split([2, 1, 1, 2])]))
    out = torch.tensor([1.0, -10])
    scatter_logsumexp(torch.tensor([2.0]), torch.tensor([0]), out=out)
    assert_close(out, torch.stack([torch.tensor([1.0, 2]).logsumexp(0), torch.tensor(-10.0)]))


def check_gathers():
    slots = src[:4]
    for gather, where in ((ts.gather_coo, sorted_index), (ts.gather_csr, indptr)):
        assert_close(gather(slots, where), slots[sorted_index])
        assert_close(gather(torch.stack([slots, -slots]), where[None])[1], -slots[sorted_index])
        assert_close(gather(slots, where, torch.empty(6, 4)), slots[sorted_index])
        assert torch.autograd.gradcheck(lambda x, gather=gather, where=where: gather(x, where), slots)
    pairs, pointers = torch.tensor([[1, 2], [3, 4]]), torch.tensor([[0, 1, 3], [1, 2, 2]])
    assert ts.gather_csr(pairs, pointers, torch.full((2, 3), 9)).tolist() == [[1, 2, 2], [9, 3, 9]]


def check_positions():
    # After a ReLU ties are the rule: the first takes the whole gradient.
    tied = torch.tensor([-1.0, 0, 0, 0], requires_grad=True)
    values, arg = ts.scatter_max(tied, torch.tensor([0, 2, 2, 2]))
    values.sum().backward()
    assert (values.tolist(), arg.tolist(), tied.grad.tolist()) == ([-1, 0, 0], [0, 4, 1], [1, 1, 0, 0])
    assert ts.segment_max_csr(tied, torch.tensor([0, 1, 1, 4]))[1].tolist() == [0, 4, 1]
    assert ts.scatter_max(torch.tensor([1.0, torch.nan]), torch.tensor([0, 0]))[0].isnan().all()


def check_empty_input():
    """A frame with no points must still give the layers before it a gradient."""
    nothing, no_segments = index[:0], torch.zeros(3, dtype=torch.long)
    cases = [(partial(ts.gather_coo, index=nothing), 0), (partial(ts.gather_csr, indptr=nothing), 0)]
    cases += [(partial(f, index=nothing, dim=0), 0) for f in (ts.scatter_softmax, ts.scatter_log_softmax)]
    for function in (
        *(partial(ts.scatter, reduce=reduce) for reduce in LOOPS),
        scatter_std,
        scatter_logsumexp,
    ):
        cases += [(partial(function, index=nothing, dim=0, dim_size=size), size or 0) for size in (None, 2)]
    for reduce in LOOPS:
        cases.append((partial(ts.segment_csr, indptr=nothing, reduce=reduce), 0))
        cases.append((partial(ts.segment_csr, indptr=no_segments, reduce=reduce), 2))
    for function, rows in cases:
        result = function(src[:0])
        assert result.shape == (rows, 4) and result.isfinite().all(), function
        assert torch.autograd.grad(result.sum(), src)[0].count_nonzero() == 0, function


def check_torchscript():
    for function in (ts.scatter, scatter_std, scatter_logsumexp, ts.scatter_softmax):
        assert_close(torch.jit.script(function)(src, index, 0), function(src, index, 0))
    for function, where in (
        (ts.segment_max_csr, indptr),
        (ts.segment_csr, indptr),
        (ts.gather_coo, sorted_index),
    ):
        assert_close(torch.jit.script(function)(src, where), function(src, where))
    assert_close(torch.jit.script(ts.gather_csr)(src[:4], indptr), src[sorted_index])


check_reductions()
check_composites()
check_gathers()
check_positions()
check_empty_input()
check_torchscript()
