"""The kernel library, at three shapes each."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from gpu_cases import BF16, FP32, Case, Inputs, Shape, case_name, every_byte, integers, normal, normals
from torch.nn.attention import SDPBackend, sdpa_kernel

from gpu_sets.everyday import torch_rope
from tileworkbench import kernels
from tileworkbench.kernels import reference


def _cudnn_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return reference.causal_attention(q, k, v)


EAGER = {
    "rope": lambda x, cos, sin: torch_rope(x, cos[:, None], sin[:, None]),
    "cross_entropy": lambda logits, labels: F.cross_entropy(logits, labels, reduction="none"),
    "cumsum": lambda x: x.cumsum(-1),
    "causal_attention": _cudnn_attention,
}
"""What a user would run, where the reference is slower: it widens to float32, or leaves cuDNN unused."""


def against_torch(what: str, **fields: Any) -> Case:
    """A case for the host function `what`, which `reference` has too."""
    exact = getattr(reference, what)
    moved = None if what.endswith(("matmul", "attention")) else every_byte
    return Case(function=what, reference=exact, eager=EAGER.get(what, exact), moved=moved, **fields)


def _labelled(dtype: torch.dtype, shape: Shape) -> Inputs:
    return lambda: [normal(dtype, *shape), integers(torch.int64, 0, shape[1], shape[0])]


def cases() -> Iterator[Case]:
    def case(
        what: str, dtype: torch.dtype, shape: Shape, *shapes: Shape, inputs: Inputs | None = None
    ) -> Case:
        name, path = case_name(what, dtype, shape), Path(inspect.getfile(getattr(kernels, what)))
        return against_torch(what, name=name, path=path, inputs=inputs or normals(dtype, *shapes))

    for dtype, size in ((FP32, 1 << 26), (BF16, 1 << 26), (FP32, 1_000_003)):
        yield case("add", dtype, (size,), (size,), (size,))
    for dtype, shape in ((BF16, (8192, 8192)), (FP32, (4096, 8192)), (BF16, (1000, 3000))):
        yield case("transpose", dtype, shape, shape)
    for dtype, shape in ((BF16, (16384, 4096)), (FP32, (32768, 1000)), (BF16, (2048, 32768))):
        yield case("softmax", dtype, shape, shape)
        yield case("rms_norm", dtype, shape, shape, shape[1:])
        yield case("layer_norm", dtype, shape, shape, shape[1:], shape[1:])
        yield case("cumsum", dtype, shape, shape)
    for dtype, shape in ((BF16, (4096, 32000)), (BF16, (2048, 50257)), (FP32, (16384, 1000))):
        yield case("cross_entropy", dtype, shape, inputs=_labelled(dtype, shape))
    for shape in ((4, 4096, 32, 128), (8, 2048, 12, 64), (1, 1000, 8, 128)):
        table = (shape[1], shape[3] // 2)
        yield case("rope", BF16, shape, shape, table, table)
    for dtype, shape in ((BF16, (4096, 14336)), (FP32, (2048, 11008)), (BF16, (16, 14336))):
        yield case("swiglu", dtype, shape, shape, shape)
    for what in ("matmul", "persistent_matmul"):
        for m, n, k in ((4096,) * 3, (8192,) * 3, (1000, 2000, 3000)):
            yield case(what, BF16, (m, n, k), (m, k), (k, n))
    for b, m, n, k in ((16, 1024, 1024, 1024), (64, 512, 512, 128), (512, 64, 64, 256)):
        yield case("batched_matmul", BF16, (b, m, n, k), (b, m, k), (b, k, n))
    for shape in ((4, 16, 4096, 128), (8, 16, 2048, 64), (2, 8, 1000, 128)):
        yield case("causal_attention", BF16, shape, shape, shape, shape)
    for shape in ((16, 8, 4096, 128), (1, 8, 32768, 128), (64, 8, 1000, 64)):
        yield case("decode_attention", BF16, shape, (shape[0], 32, shape[3]), shape, shape)
