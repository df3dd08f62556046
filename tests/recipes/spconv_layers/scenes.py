"""Random sparse tensors, in every memory layout."""

import itertools
import os

import spconv.pytorch as spconv
import torch

# SPCONV_TEST_SEEDS=10 tries ten times as many cases.
EFFORT = int(os.environ.get("SPCONV_TEST_SEEDS", "1"))
# Largest error over largest value.
TOLERANCE = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
# Each has more than 2^32 cells in a batch of 3.
HUGE_SHAPES = {1: [2**31 - 64], 2: [2**17, 2**16], 3: [2048, 2048, 2048], 4: [256, 512, 512, 256]}


def seeds(count):
    return range(count * EFFORT)


def assert_near(got, expected, tolerance):
    assert got.shape == expected.shape
    if expected.numel():
        error = (got.detach().cpu().double() - expected.detach().cpu().double()).abs().max()
        assert error <= tolerance * max(expected.detach().abs().max().item(), 1e-3)


def relaid(tensor, random):
    """The same values: contiguous, column-major, with gaps, or at an odd address."""
    layout = random.choice(["contiguous", "contiguous", "column-major", "gaps", "offset"])
    if layout == "column-major":
        return tensor.transpose(0, -1).contiguous().transpose(0, -1)
    if layout == "gaps":
        return torch.stack([tensor, tensor + 1], dim=-1)[..., 0]
    if layout == "offset":
        return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)
    return tensor.contiguous()


def small_sites(random, shape, batch):
    cells = list(itertools.product(random.sample(range(batch), random.randint(1, batch)), *map(range, shape)))
    count = random.choice([0, 1, 2, *[len(cells) // 8] * 2, *[len(cells) // 2] * 3, len(cells)])
    return random.sample(cells, min(count, len(cells), 200))


def huge_sites(random, shape, batch):
    """Clusters at the corners and in the middle, whose cell numbers are alike in their low 32 bits."""
    sites = set()
    for _ in range(100):
        corner = [random.choice([0, length // 2, length - 4]) for length in shape[:1]] + [0] * (
            len(shape) - 1
        )
        if random.random() < 0.2:
            corner = [length - 4 for length in shape]
        sites.add((random.randrange(batch), *(start + random.randrange(4) for start in corner)))
    return random.sample(sorted(sites), len(sites))


def sparse(random, sites, shape, batch, channels, device, dtype=torch.float32):
    indices = torch.tensor(sites, dtype=torch.int32, device=device).reshape(len(sites), len(shape) + 1)
    values = torch.randn(len(sites), channels)
    values = random.choice([values, values, -values.abs(), values.round()])  # the last has ties and zeros
    features = relaid(values.to(device, dtype), random).requires_grad_()
    return spconv.SparseConvTensor(features, relaid(indices, random), shape, batch)


def cube(device, channels=4, side=6, batch=2, fill=0.4):
    indices = (torch.rand(batch, side, side, side) < fill).nonzero().int().to(device)
    features = torch.randn(len(indices), channels).to(device)
    return spconv.SparseConvTensor(features, indices, [side] * 3, batch)


def rebuilt(tensor):
    """An equal tensor on which no layer has left anything."""
    return spconv.SparseConvTensor(
        tensor.features, tensor.indices.clone(), tensor.spatial_shape, tensor.batch_size
    )


def site_list(tensor):
    return [tuple(site) for site in tensor.indices.tolist()]


def at_sites(dense, tensor):
    frames, *cells = tensor.indices.long().to(dense.device).T
    return dense[(frames, slice(None), *cells)]
