"""The low-level CPU convolution is right every time. With a race in its scatter, 1 run in 50 was wrong."""

import spconv.pytorch as spconv
import torch
from spconv.pytorch import ops

torch.manual_seed(0)
torch.set_num_threads(2)
torch.set_grad_enabled(False)
sparse = spconv.SparseConvTensor.from_dense(torch.randn(1, 12, 12, 12, 5))
layer = spconv.SparseConv3d(5, 16, 3, stride=2, padding=1, bias=False, indice_key="pairs")
expected = layer(sparse)
data = expected.indice_dict["pairs"]
pairs = (data.indice_pairs, data.indice_pair_num, len(expected.indices))
for _ in range(300):
    torch.testing.assert_close(ops.indice_conv(sparse.features, layer.weight, *pairs), expected.features)
