"""cuTile's samples that one Hopper GPU can run, at the size in their own scripts and at a large one.

They are read from the checkout of cuTile that CUTILE_CHECKOUT names; without one the set is empty.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from gpu_cases import BF16, FP8, FP16, FP32, Case, Inputs, Shape, case_name, normals


def _layer_norm_both_ways(
    module: Any, x: torch.Tensor, w: torch.Tensor, b: torch.Tensor, dy: torch.Tensor
) -> Any:
    leaves = [each.detach().requires_grad_() for each in (x, w, b)]
    gradients = torch.autograd.grad(module.cutile_layer_norm(*leaves, 1e-5), leaves, dy)
    return torch.cat([gradient.flatten() for gradient in gradients])


def _routed(tokens: int, hidden: int, experts: int, inner: int, top: int) -> Inputs:
    shapes = (tokens, hidden), (experts, 2 * inner, hidden), (experts, hidden, inner), (tokens, top)
    return lambda: [
        *(0.1 * x for x in normals(BF16, *shapes)()),
        torch.rand(tokens, experts).argsort(dim=1)[:, :top].contiguous(),
    ]


def cases() -> Iterator[Case]:
    if not (checkout := os.environ.get("CUTILE_CHECKOUT")):
        return

    def sample(name: str, file: str, function: Any, inputs: Inputs, options: dict[str, Any]) -> Case:
        path = Path(checkout, "samples", f"{file}.py")
        return Case(
            name=name, path=path, function=function, inputs=inputs, options=options, launches_only=True
        )

    def case(file: str, function: Any, dtype: torch.dtype, *shapes: Shape, **options: Any) -> Case:
        flags = "".join(f" {name}" for name, value in options.items() if value is True)
        return sample(
            case_name(file + flags, dtype, shapes[0]), file, function, normals(dtype, *shapes), options
        )

    for shape in ((1_000_000,), (2048, 1024), (1 << 26,)):
        yield case("VectorAddition", "vec_add", FP32, shape, shape)
        yield case("VectorAddition", "vec_add", FP32, shape, shape, use_gather=True)
    for dtype, shape in ((FP16, (1024, 512)), (FP32, (1000, 500)), (FP16, (8192, 8192))):
        yield case("Transpose", "cutile_transpose", dtype, shape)
    for dtype, m, n, k in (
        (FP16, 512, 512, 768),
        (FP32, 512, 512, 768),
        (FP32, 1000, 500, 700),
        (FP16, *[4096] * 3),
    ):
        yield case("MatMul", "cutile_matmul", dtype, (m, k), (k, n))
        yield case("MatMul", "cutile_matmul", dtype, (m, k), (k, n), persistent=True)
    for dtype, b, m, n, k in (
        (FP16, 4, 512, 1024, 256),
        (FP8, 4, 512, 1024, 256),
        (FP16, 8, 2048, 2048, 2048),
    ):
        yield case(
            "BatchMatMul", "bmm", dtype, (b, m, k), (b, k, n), out_dtype=FP32 if dtype is FP8 else dtype
        )
    for shape in ((2, 8, 128, 64), (8, 16, 1024, 64), (2, 16, 4096, 128)):
        yield case("AttentionFMHA", "cutile_fmha", FP16, shape, shape, shape)
        yield case("AttentionFMHA", "cutile_fmha", FP16, shape, shape, shape, causal=True)
    for shape in ((1024, 2048), (8192, 4096)):
        yield case("LayerNorm", _layer_norm_both_ways, BF16, shape, shape[1:], shape[1:], shape)
    # The FFT sample makes its whole batch one tile, so it has no large size.
    yield case("FFT", "cutile_fft", torch.complex64, (2, 8), factors=(2, 2, 2), atom_packing_dim=2)
    tiles = {"tile_m": 128, "tile_n": 128, "tile_k": 64}
    for sizes in ((48, 512, 64, 1024, 8), (2048, 1024, 16, 1024, 4)):
        yield sample(f"MoE, {sizes[0]} tokens", "MoE", "cutile_moe", _routed(*sizes), tiles)
