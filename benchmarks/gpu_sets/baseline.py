"""Seven kernels as a newcomer writes them, with the hints that suit cuTile best."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import plain_kernels
import torch
from gpu_cases import BF16, FP32, Case, Shape, case_name, normals
from side_by_side import Hints

from gpu_sets.library import against_torch


def cases() -> Iterator[Case]:
    def case(what: str, dtype: torch.dtype, shapes: list[Shape], *hints: Hints, **options: Any) -> Case:
        tiles = "".join(f", tile {'×'.join(map(str, tile))}" for tile in options.values())
        name, path = case_name(what, dtype, shapes[0]) + tiles, Path(plain_kernels.__file__)
        return against_torch(
            what, name=name, path=path, inputs=normals(dtype, *shapes), options=options, hints=hints
        )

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
