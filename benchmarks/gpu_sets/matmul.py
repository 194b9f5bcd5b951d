"""The plain matmul in float16, which shows how near each back end comes to cuBLAS."""

from collections.abc import Iterator
from pathlib import Path

import plain_kernels
import torch
from gpu_cases import FP16, Case, case_name, normals


def cases() -> Iterator[Case]:
    for tile in ((128, 128, 32), (128, 128, 64)):
        yield Case(
            name=f"{case_name('matmul', FP16, (4096,) * 3)}, tile {'×'.join(map(str, tile))}",
            path=Path(plain_kernels.__file__),
            function="matmul",
            inputs=normals(FP16, (4096, 4096), (4096, 4096)),
            small_inputs=normals(FP16, (256, 128), (128, 144)),
            reference=torch.matmul,
            eager=torch.matmul,
            options={"tile": tile},
        )
