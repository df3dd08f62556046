"""What the layers must compute, as plain loops in float64."""

import itertools
import math
from dataclasses import dataclass

import torch


@dataclass
class Window:
    size: list
    stride: list
    padding: list
    dilation: list

    def taps(self):
        return list(itertools.product(*map(range, self.size)))

    def fine_site(self, coarse, tap):
        axes = zip(coarse[1:], tap, self.stride, self.padding, self.dilation, strict=True)
        return (coarse[0], *(x * stride - padding + t * dilation for x, t, stride, padding, dilation in axes))

    def coarse_site(self, fine, tap):
        axes = zip(fine[1:], tap, self.stride, self.padding, self.dilation, strict=True)
        coarse = (
            fine[0],
            *((x + padding - t * dilation) // stride for x, t, stride, padding, dilation in axes),
        )
        return coarse if self.fine_site(coarse, tap) == fine else None

    def coarse_shape(self, shape):
        axes = zip(shape, self.size, self.stride, self.padding, self.dilation, strict=True)
        return [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]

    def fine_shape(self, shape):
        axes = zip(shape, self.size, self.stride, self.padding, self.dilation, strict=True)
        return [(n - 1) * s - 2 * p + d * (k - 1) + 1 for n, k, s, p, d in axes]


def reached(sites, window, step, shape):
    found = {step(site, tap) for site in sites for tap in window.taps()} - {None}
    return {site for site in found if all(0 <= x < n for x, n in zip(site[1:], shape, strict=True))}


def neighbours(inputs, outputs, window, step):
    """[outputs, taps]: the input row, or one past the last row."""
    row = {site: number for number, site in enumerate(inputs)}
    taps = window.taps()
    table = [[row.get(step(site, tap), len(inputs)) for tap in taps] for site in outputs]
    return torch.tensor(table, dtype=torch.long).reshape(len(outputs), len(taps))


def gathered(features, table, absent):
    return torch.cat([features, features.new_full((1, features.shape[1]), absent)])[table]


def convolve(features, table, weight):
    return torch.einsum("ntc,ktc->nk", gathered(features, table, 0), weight.flatten(1, -2))


def maximum(features, table):
    return gathered(features, table, -math.inf).max(1).values


def mean(features, table):
    return gathered(features, table, 0).sum(1) / (table < len(features)).sum(1, keepdim=True)
