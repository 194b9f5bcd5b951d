"""Time from Python source to bytecode, ours (every stage kept) beside cuTile's. Needs no GPU.

    python benchmarks/compile_time.py [--repeats N]

Each sample compiles a newly defined kernel through `export_kernel`, as after an edit, so neither compiler
reuses its work. The two take turns, and the table gives the median of the process's CPU time.
"""

import argparse
import importlib
import importlib.util
import io
import itertools
import runpy
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from tileworkbench import bytecode

OURS, PEER = "tileworkbench.tile", "cuda.tile"
SOURCE = Path(__file__).with_name("compile_time_kernels.py").read_text()
CASES: dict[str, tuple[str, list[int], list[int | None]]] = {
    "add": ("add", [1] * 3, [1024]),
    "matmul": ("matmul", [2] * 3, [128, 128, 64]),
    "attention": ("attention", [4] * 4, [None, 128, 128, 1]),
    **{f"attention x{n}": ("attention", [4] * 4, [None, 128, 128, n]) for n in (2, 5, 10, 50)},
}
"""The kernel, the ranks of its arrays, and its other arguments: a constant, or None for a float32."""
_EDITS = itertools.count()


def signature(language: str, ranks: list[int], others: list[int | None]) -> Any:
    ct, compilation = importlib.import_module(language), importlib.import_module(f"{language}.compilation")
    arrays = [
        compilation.ArrayConstraint(
            ct.float16,
            rank,
            index_dtype=ct.int32,
            stride_lower_bound_incl=0,
            alias_groups=(),
            may_alias_internally=False,
            stride_constant=(None,) * (rank - 1) + (1,),
            stride_divisible_by=(8,) * (rank - 1) + (1,),
            shape_divisible_by=16,
            base_addr_divisible_by=16,
        )
        for rank in ranks
    ]
    rest = [compilation.ScalarConstraint(ct.float32) if other is None else other for other in others]
    return compilation.KernelSignature(arrays + rest, compilation.CallingConvention.cutile_python_v2())


def compile_once(language: str, case: str, folder: Path) -> tuple[float, bytes]:
    name, ranks, others = CASES[case]
    edit = next(_EDITS)
    path = folder / f"edit_{edit}.py"
    path.write_text("\n" * edit + SOURCE.replace(f"import {OURS}", f"import {language}"))
    kernel, signatures = runpy.run_path(str(path))[name], [signature(language, ranks, others)]
    export, output = importlib.import_module(f"{language}.compilation").export_kernel, io.BytesIO()
    start = time.process_time()
    export(
        kernel, signatures, output, gpu_code="sm_90", output_format="tileir_bytecode", bytecode_version="13.5"
    )
    return time.process_time() - start, output.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    languages = [OURS, PEER] if importlib.util.find_spec(PEER) else [OURS]
    print("| Kernel | Ops in our bytecode | Ours, ms | cuTile, ms | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            rounds = [
                [compile_once(each, case, Path(folder)) for each in languages] for _ in range(repeats + 1)
            ]
            ours, *peer = (1000 * statistics.median(s for s, _ in samples) for samples in zip(*rounds[1:]))
            ops = len(bytecode.read(rounds[0][0][1]).functions[0].ops)
            against = f"{peer[0]:.1f} | {ours / peer[0]:.2f}" if peer else "not installed |"
            print(f"| {case} | {ops} | {ours:.1f} | {against} |", flush=True)


if __name__ == "__main__":
    main()
