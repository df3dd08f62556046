"""A convolution and its gradients as one matrix product for each offset, on any device and for any sites.

Every product names its output. That reuses memory, and autocast leaves such calls alone.
"""

import torch

from .neighbours import Neighbours, Pairs


def forward(features: torch.Tensor, weight: torch.Tensor, neighbours: Neighbours) -> torch.Tensor:
    pairs = neighbours.pairs()
    result = features.new_zeros((neighbours.forward.near.rows, weight.shape[0]))
    input_rows, output_rows = _buffers(features, result, pairs)
    for matrix, (outputs, inputs) in zip(weight.unbind(1), pairs, strict=True):
        if outputs is inputs:  # every row is its own neighbour
            result.addmm_(features, matrix.T)
        elif count := inputs.shape[0]:
            gathered = torch.index_select(features, 0, inputs, out=input_rows[:count])
            result.index_add_(0, outputs, torch.mm(gathered, matrix.T, out=output_rows[:count]))
    return result


def backward(
    features: torch.Tensor, weight: torch.Tensor, gradient: torch.Tensor, neighbours: Neighbours
) -> tuple[torch.Tensor, torch.Tensor]:
    pairs, matrices = neighbours.pairs(), weight.transpose(0, 1)
    gradient = gradient.contiguous()
    for_features, for_matrices = features.new_zeros(features.shape), weight.new_zeros(matrices.shape)
    input_rows, output_rows = _buffers(features, gradient, pairs)
    for matrix, for_matrix, (outputs, inputs) in zip(matrices, for_matrices, pairs, strict=True):
        if outputs is inputs:
            for_features.addmm_(gradient, matrix)
            torch.mm(gradient.T, features, out=for_matrix)
        elif count := inputs.shape[0]:
            used = torch.index_select(gradient, 0, outputs, out=output_rows[:count])
            torch.mm(used.T, torch.index_select(features, 0, inputs, out=input_rows[:count]), out=for_matrix)
            for_features.index_add_(0, inputs, torch.mm(used, matrix, out=input_rows[:count]))
    return for_features, for_matrices.transpose(0, 1).contiguous()


def _buffers(inputs: torch.Tensor, outputs: torch.Tensor, pairs: Pairs) -> tuple[torch.Tensor, torch.Tensor]:
    longest = max(rows.shape[0] for rows, _ in pairs)
    return inputs.new_empty((longest, inputs.shape[1])), outputs.new_empty((longest, outputs.shape[1]))
