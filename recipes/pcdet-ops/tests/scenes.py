"""Inputs for the tests, and a call of every operator on them."""

import torch
from hypothesis import strategies

import pcdet_ops as ops

seeds = strategies.integers(0, 2**31)


def random_boxes(count, spread=6.0):
    centres = (torch.rand(count, 3) - 0.5) * torch.tensor([spread, spread, 1.0])
    return torch.cat([centres, torch.rand(count, 3) * 3 + 0.5, torch.randn(count, 1) * 5], 1)


def lattice_points(*shape, side=64):
    """Multiples of 1/8: distances are exact however they are rounded, and ties are common."""
    return (torch.randint(side, (*shape, 3)) - side // 2) / 8


def counts(*values):
    return torch.tensor(values, dtype=torch.int32)


def to(device, *arguments):
    return [argument.to(device) if torch.is_tensor(argument) else argument for argument in arguments]


def on(device, operator, *arguments):
    """Calls on `device`, and returns a tuple of CPU tensors or one such tensor."""
    result = operator(*to(device, *arguments))
    return tuple(to("cpu", *result)) if isinstance(result, tuple) else result.cpu()


def example(name, n=300, m=40, c=8):
    """Arguments for the operator `name`, with n points, m queries or boxes, and c channels."""
    xyz, centres = torch.randn(2, n, 3) * 2, torch.randn(2, m, 3) * 2
    stacked = xyz.flatten(0, 1), counts(n // 2, 2 * n - n // 2), centres.flatten(0, 1), counts(m, m)
    boxes, others = random_boxes(m), random_boxes(m)
    channels_first, channels_last = torch.randn(2, c, n), torch.randn(2 * n, c)
    indices, weights = torch.randint(-1, n // 2, (2, m, 4), dtype=torch.int32), torch.rand(2, m, 3)
    table = torch.randint(-n - 1, 2 * n, (2, 4, 6, 5), dtype=torch.int32)
    coords = torch.randint(2, (2 * m, 4), dtype=torch.int32)
    cells = torch.stack([torch.arange(2 * n) // 2, *[torch.zeros(2 * n, dtype=torch.int64)] * 3], 1).int()
    runs = torch.full((n,), 2, dtype=torch.int32), torch.arange(n, dtype=torch.int32) * 2
    return {
        "ball_query": (xyz, centres, 1.0, 4),
        "bev_pool": (channels_last, cells, *runs, [1, 1, n, 1]),
        "boxes_iou3d": (boxes, others),
        "boxes_iou_bev": (boxes, others),
        "boxes_overlap_bev": (boxes, others),
        "farthest_point_sample": (xyz, min(m, 50 * n)),
        "gather": (channels_first, indices[..., 0]),
        "group": (channels_first, indices),
        "ingroup_indices": (torch.randperm(n),),
        "nms": (boxes, torch.rand(m), 0.3),
        "nms_mask": (boxes, torch.rand(m), 0.3),
        "paired_boxes_iou3d": (boxes, others),
        "paired_boxes_overlap_bev": (boxes, others),
        "points_in_boxes": (xyz, torch.stack([boxes, others])),
        "roiaware_pool": (boxes, stacked[0], channels_last, [2, 3, 2], 5),
        "roipoint_pool": (torch.stack([boxes, others]), xyz, channels_last.view(2, n, c), 6),
        "stack_ball_query": (*stacked, 1.0, 4),
        "stack_farthest_point_sample": (*stacked[:2], counts(m, m), 2 * m),
        "stack_group": (channels_last, stacked[1], indices.flatten(0, 1), stacked[3]),
        "stack_three_interpolate": (channels_last, indices[0, :, :3], weights[0]),
        "stack_three_nn": stacked,
        "three_interpolate": (channels_first, indices[..., :3], weights),
        "three_nn": (xyz, centres),
        "voxel_query": (stacked[0], table, stacked[2], coords, [1, 2, 2], 3.0, 4),
    }[name]


OPERATORS = ops.__all__
# The positions of the arguments that have gradients; the features come first.
DIFFERENTIABLE = {
    "bev_pool": [0],
    "gather": [0],
    "group": [0],
    "roiaware_pool": [2],
    "stack_group": [0],
    "stack_three_interpolate": [0, 2],
    "three_interpolate": [0, 2],
}


def first(result):
    return result[0] if isinstance(result, tuple) else result
