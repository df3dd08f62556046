"""The recipe's test: the installed package computes, under its own name and under OpenPCDet's."""

import math

import torch
from pcdet.ops.iou3d_nms import iou3d_nms_utils

import pcdet_ops

# A 2 x 2 square, the same turned by 45 degrees (they share a regular octagon), and one far away.
boxes = torch.tensor([[0, 0, 0, 2, 2, 1, 0], [0, 0, 0, 2, 2, 1, math.pi / 4], [9, 9, 0, 2, 2, 1, 0]])
expected = torch.tensor([[1, math.sqrt(0.5), 0]])
torch.testing.assert_close(iou3d_nms_utils.boxes_iou3d_gpu(boxes[:1], boxes), expected)
torch.testing.assert_close(pcdet_ops.boxes_iou3d(boxes[:1], boxes), expected)
assert pcdet_ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.5).tolist() == [1, 2]

line = torch.tensor([[[x, 0.0, 0.0] for x in (0, 1, 4, 10)]])
assert pcdet_ops.farthest_point_sample(line, 3).tolist() == [[0, 3, 2]]

features = torch.tensor([[[1.0, 2.0, 3.0, 4.0]]], requires_grad=True)
pcdet_ops.group(features, pcdet_ops.ball_query(line, line[:, :1], 1.5, 3)).sum().backward()
torch.testing.assert_close(features.grad, torch.tensor([[[2.0, 1.0, 0.0, 0.0]]]))
