"""Vector add, softmax, matmul and attention through `%%tile`, at even and ragged sizes."""

import json
from pathlib import Path

import pytest

import tileworkbench as tw

CELLS = {path.stem: path.read_text() for path in sorted((Path(__file__).parent / "cells").glob("*.py"))}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", CELLS)
def test_the_cell_passes_and_stays_small(run, name, device):
    ran = run("%%tile\n" + CELLS[name].replace("tw.device()", repr(device)))
    assert ran.error is None, ran.text
    assert ran.text.startswith("PASSED")
    assert {"cpu": "ran on the CPU interpreter", "cuda": "ran on the GPU"}[device] in ran.text
    assert len(ran.run["timings"]) == 2, ran.text
    saved = [(output.data, output.metadata) for output in ran.outputs if not output.update]
    assert len(json.dumps(saved, indent=1, default=lambda png: "=" * (len(png) * 4 // 3))) < 150_000


@pytest.mark.toolchain
@pytest.mark.parametrize("name", ["matmul", "attention"])
def test_the_cubin_is_built_with_no_gpu_and_uses_hoppers_tensor_cores(name):
    report = tw.run_cell(CELLS[name].replace("tw.device()", "'cpu'"), "--no-timing --arch sm_90")
    ((compilation, cubin),) = report.cubins.items()
    assert cubin.startswith(b"\x7fELF") and "cubin of" in repr(report)
    assert "HGMMA" in compilation.sass
