"""What gpu.py times: the baseline table, the library at three shapes each, and cuTile's samples."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from side_by_side import Hints

from tileworkbench import kernels

BF16, FP16, FP32, FP8 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn
PLAIN_KERNELS = Path(__file__).with_name("plain_kernels.py")

Shape = tuple[int, ...]
Inputs = Callable[[], Sequence[Any]]


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    path: Path
    function: str | Callable[..., Any]
    """The name of a host function of the module at `path`, or a function of that module and the inputs."""
    inputs: Inputs
    options: dict[str, Any] = field(default_factory=dict)
    hints: Sequence[Hints] = ()
    """The sets of hints that cuTile is also tried with, the usual best first."""

    def run(self, module: Any, inputs: Sequence[Any]) -> Any:
        if callable(self.function):
            return self.function(module, *inputs)
        return getattr(module, self.function)(*inputs, **self.options)


def normal(dtype: torch.dtype, *shapes: Shape) -> Inputs:
    return lambda: [torch.randn(shape, device="cuda").to(dtype) for shape in shapes]


def _name(what: str, dtype: torch.dtype, shape: Shape) -> str:
    return f"{what}, {'×'.join(map(str, shape))} {str(dtype).removeprefix('torch.')}"


def baselines() -> Iterator[Case]:
    def case(what: str, dtype: torch.dtype, shapes: list[Shape], *hints: Hints, **options: Any) -> Case:
        name = _name(what, dtype, shapes[0]) + "".join(
            f", tile {'×'.join(map(str, t))}" for t in options.values()
        )
        return Case("baseline", name, PLAIN_KERNELS, what, normal(dtype, *shapes), options, hints)

    eight, plain = {"num_worker_warps": 8}, {"allow_tma": False, "occupancy": 16}
    by_row = plain, plain | eight, {"allow_tma": False, "num_worker_warps": 16}, {"occupancy": 4}
    square, rows = (4096, 4096), (16384, 4096)
    yield case("add", FP32, [(1 << 26,)] * 2, eight)
    yield case("transpose", BF16, [(8192, 8192)], eight)
    yield case("softmax", BF16, [rows], *by_row)
    yield case("rms_norm", BF16, [rows, rows[1:]], *by_row)
    yield case("matmul", BF16, [square] * 2, {"occupancy": 2}, eight, tile=(128, 128, 64))
    yield case(
        "matmul", BF16, [square] * 2, eight | {"latency": 10}, eight | {"latency": 7}, tile=(128, 256, 64)
    )
    yield case("causal_attention", BF16, [(4, 16, 4096, 128)] * 3, eight, eight | {"latency": 3})


def _labelled(dtype: torch.dtype, shape: Shape) -> Inputs:
    return lambda: [*normal(dtype, shape)(), torch.randint(shape[1], shape[:1], device="cuda")]


def library() -> Iterator[Case]:
    def case(
        what: str, dtype: torch.dtype, shape: Shape, *shapes: Shape, inputs: Inputs | None = None
    ) -> Case:
        path = Path(inspect.getfile(getattr(kernels, what)))
        return Case("library", _name(what, dtype, shape), path, what, inputs or normal(dtype, *shapes))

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


def _layer_norm_both_ways(
    module: Any, x: torch.Tensor, w: torch.Tensor, b: torch.Tensor, dy: torch.Tensor
) -> Any:
    leaves = [each.detach().requires_grad_() for each in (x, w, b)]
    gradients = torch.autograd.grad(module.cutile_layer_norm(*leaves, 1e-5), leaves, dy)
    return torch.cat([gradient.flatten() for gradient in gradients])


def _routed(tokens: int, hidden: int, experts: int, inner: int, top: int) -> Inputs:
    shapes = (tokens, hidden), (experts, 2 * inner, hidden), (experts, hidden, inner), (tokens, top)
    return lambda: [
        *(0.1 * x for x in normal(BF16, *shapes)()),
        torch.rand(tokens, experts, device="cuda").argsort(dim=1)[:, :top].contiguous(),
    ]


def samples(folder: Path) -> Iterator[Case]:
    """Each sample that one Hopper GPU can run, at the size in its own script and at a large one."""

    def case(file: str, function: Any, dtype: torch.dtype, *shapes: Shape, **options: Any) -> Case:
        flags = "".join(f" {name}" for name, value in options.items() if value is True)
        name = _name(file + flags, dtype, shapes[0])
        return Case("samples", name, folder / f"{file}.py", function, normal(dtype, *shapes), options)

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
        yield Case(
            "samples", f"MoE, {sizes[0]} tokens", folder / "MoE.py", "cutile_moe", _routed(*sizes), tiles
        )


def all_cases(checkout: Path | None) -> list[Case]:
    return [*baselines(), *library(), *(samples(checkout / "samples") if checkout else ())]
