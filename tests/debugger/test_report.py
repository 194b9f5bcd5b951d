"""`tw.debug` as a whole, and `debugger.writes`."""

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import debugger, kernels, runtime


@ct.kernel
def checked(x):
    i = ct.bid(0) + 4 * ct.bid(1)
    ct.assert_(i != 6, "<b>six</b>")
    ct.printf("%d ", i)
    ct.scatter(x, i, 1.0)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_it_works_on_copies(device, capsys):
    x = torch.zeros(12, device=device)
    report = tw.debug(checked, (4, 3), (x,))
    assert [(finding.kind, finding.block) for finding in report.findings] == [("assertion", (2, 1, 0))]
    assert not report.passed and not x.any()
    assert report.output.startswith("0 1 2 ") and not capsys.readouterr().out


@pytest.mark.parametrize(
    ("blocks", "output"), [([(2, 1), 0], "0 6 "), (range(2), "0 1 "), (2, "0 11 "), ([(3,), 3], "3 ")]
)
def test_blocks_can_be_picked(blocks, output):
    report = tw.debug(checked, (4, 3), (np.zeros(12),), blocks=blocks)
    assert report.output == output and report.passed == ("6" not in output)
    assert f"Checked {len(output.split())} of 12 blocks" in report.summary


@pytest.mark.parametrize("blocks", [[12], [-1], [(4, 0)], [(0, 0, 0, 0)], [1.5], ["a"], [], 0, 2.5])
def test_a_block_outside_the_grid_is_refused(blocks):
    with pytest.raises(ValueError, match="block"):
        tw.debug(checked, (4, 3), (np.zeros(12),), blocks=blocks)


def test_the_report_shows_the_source_as_text():
    report = tw.debug(checked, (4, 3), (np.zeros(12),))
    line = report.findings[0].line
    assert repr(report).splitlines()[:2] == ["1 finding in checked", f"assertion on line {line}"]
    assert "ct.assert_(i != 6" in repr(report)
    assert "&lt;b&gt;six" in report._repr_html_() and "<b>six" not in report._repr_html_()


def test_writes_names_the_block_and_the_store():
    @ct.kernel
    def fill(x, out):
        ct.store(out, (ct.bid(0), 0), ct.load(x, (0, 0), (1, 2)))
        if ct.bid(0) == 1:
            ct.scatter(out, (1, ct.arange(2, dtype=ct.int32) + 1), 5.0)

    out = np.zeros((3, 6))[:, ::2]
    writes = debugger.writes(fill, (2,), (np.ones((1, 2)), out))
    assert writes["out"].block.tolist() == [[0, 0, -1], [1, 1, 1], [-1, -1, -1]]
    assert writes["out"].store.tolist() == [[0, 0, -1], [0, 1, 1], [-1, -1, -1]]
    assert "ct.scatter" in writes["out"].stores[1].loc.source()
    assert writes["x"].block.tolist() == [[-1, -1]] and not out.any()


LIBRARY = {
    "add": [(1000,), (1000,)],
    "transpose": [(70, 45)],
    "softmax": [(5, 100)],
    "layer_norm": [(5, 100), (100,), (100,)],
    "rms_norm": [(5, 100), (100,)],
    "swiglu": [(5, 100), (5, 100)],
    "cumsum": [(5, 100)],
    "matmul": [(70, 45), (45, 50)],
    "persistent_matmul": [(70, 45), (45, 50)],
    "batched_matmul": [(2, 70, 45), (2, 45, 50)],
    "causal_attention": [(1, 2, 150, 24)] * 3,
    "decode_attention": [(1, 4, 24), (1, 2, 700, 24), (1, 2, 700, 24)],
    "rope": [(1, 9, 2, 24), (9, 12), (9, 12)],
    "cross_entropy": [(5, 100)],
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("name", LIBRARY)
def test_no_false_alarm_on_the_library(name, dtype):
    generator = torch.Generator().manual_seed(0)
    args = [torch.randn(shape, generator=generator).to(dtype) for shape in LIBRARY[name]]
    labels = [torch.arange(5)] if name == "cross_entropy" else []
    reports = []
    with runtime.observe(lambda launch: reports.append(tw.debug(launch.kernel, launch.grid, launch.args))):
        getattr(kernels, name)(*args, *labels)
    assert reports and all(report.passed for report in reports), reports
