"""What spconv's layers compute. The recipe installs this package as `spconv.pytorch._layers`.

Each module imports only those below it:

    forward                   the layers' forward methods
    tensors, profiling        operations on whole sparse tensors; their timers
    hash_table                the checks of the public HashTable
    convolution, pooling      arithmetic on features, given neighbours
    implicit_gemm             convolution by cumm's GPU kernels
    gather_gemm               convolution by torch's matrix products
    tuner                     the choice among cumm's kernels
    indice_data, cache        what one layer leaves on a tensor for the next
    neighbours                the input row that each output reads at each kernel offset
    sites                     the active sites of a tensor, checked and hashed
    geometry                  kernel size, stride, padding and dilation
    native, torch_versions    csrc/sites.cc, and what differs between versions of torch
"""
