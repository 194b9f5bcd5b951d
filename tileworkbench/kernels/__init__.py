"""A library of tile kernels, each behind a function on torch tensors.

The functions take any size, allocate their result, and run wherever their arguments live. `reference` has the
same functions in plain torch. The kernels carry no hints: the planning pass chooses them.

>>> import torch
>>> from tileworkbench import kernels
>>> x = torch.randn(3, 100)
>>> torch.allclose(kernels.softmax(x), kernels.reference.softmax(x))
True
"""

from tileworkbench.kernels import reference
from tileworkbench.kernels.attention import causal_attention, decode_attention
from tileworkbench.kernels.elementwise import add, rope, swiglu, transpose
from tileworkbench.kernels.norms import layer_norm, rms_norm
from tileworkbench.kernels.products import batched_matmul, matmul, persistent_matmul
from tileworkbench.kernels.rowwise import cross_entropy, cumsum, softmax

__all__ = [
    "add",
    "batched_matmul",
    "causal_attention",
    "cross_entropy",
    "cumsum",
    "decode_attention",
    "layer_norm",
    "matmul",
    "persistent_matmul",
    "reference",
    "rms_norm",
    "rope",
    "softmax",
    "swiglu",
    "transpose",
]
