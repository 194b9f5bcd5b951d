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
    report = tw.debug(getattr(kernels, name), (*args, *labels))
    assert report.passed and report.checked, report


@ct.kernel
def row_sum(x, out):
    row = ct.load(x, (ct.bid(0), 0), (1, 32))
    ct.store(out, (ct.bid(0),), ct.sum(row, axis=1))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_host_function_has_each_launch_checked(device):
    def centred(x):
        totals = x.new_empty(len(x))
        for _ in range(2):
            ct.launch(None, (len(x),), row_sum, (x, totals))
        return x.sub_(totals[:, None])

    x = torch.ones(3, 20, device=device)
    report = tw.debug(centred, (x,))
    assert [finding.kind for finding in report.findings] == ["undefined-padding"] and not report
    assert "all 6 blocks of 2 launches" in report.summary and (x == 1).all()
    assert tw.debug(lambda: centred(torch.ones(3, 32, device=device)))


def test_a_host_function_is_stopped_before_a_harmful_launch():
    def host(x):
        ct.launch(None, (4, 3), checked, (x,))
        raise AssertionError("not reached")

    report = tw.debug(host, (np.zeros(12),))
    assert report.harmful and "stopped before checked" in report.summary


def test_a_call_that_checks_nothing_is_refused():
    with pytest.raises(ValueError, match="launched no kernel"):
        tw.debug(torch.relu, (torch.ones(2),))
    with pytest.raises(TypeError, match="as a tuple"):
        tw.debug(torch.relu, torch.ones(2))
    with pytest.raises(TypeError, match="kernel, grid, args"):
        tw.debug(row_sum, (np.ones(2), np.ones(2)))


def test_a_finding_is_waived_by_its_line():
    args = np.ones((3, 20)), np.zeros(3)
    line = tw.debug(row_sum, (3,), args).findings[0].line
    report = tw.debug(row_sum, (3,), args, waive=[line])
    assert report.passed and [finding.line for finding in report.waived] == [line]
    assert "(1 waived)" in report.headline and not tw.debug(row_sum, (3,), args, waive=line + 1)


def test_a_comment_waives_its_kind_and_hides_no_other_race():
    @ct.kernel
    def flags(out):
        ct.scatter(out, 0, 1)  # tw: waive[race] every block sets the same flag
        ct.scatter(out, 1, ct.bid(0))
        ct.scatter(out, 2 + ct.bid(0), 1 // ct.bid(0))  # tw: waive[race]

    @ct.kernel
    def misspelt(out):
        ct.scatter(out, 0, 1)  # tw: waive[rase]

    report = tw.debug(flags, (3,), (np.zeros(8, np.int32),))
    first = report.waived[0].line
    assert [(f.kind, f.line - first) for f in report.findings] == [("race", 1), ("undefined-arithmetic", 2)]
    with pytest.raises(ValueError, match="'rase'"):
        tw.debug(misspelt, (3,), (np.zeros(8, np.int32),))


def test_a_slip_in_the_brackets_does_not_waive_every_kind():
    @ct.kernel
    def flags(out):
        ct.scatter(out, 0, 1 // ct.bid(0))  # tw: waive [race]
        ct.scatter(out, 1, 2 // ct.bid(0))  # tw: waive[race
        ct.scatter(out, 2, 3 // ct.bid(0))  # tw: waive(race)
        ct.scatter(out, 3, 4 // ct.bid(0))  # tw: waive: race, which is harmless
        ct.scatter(out, 4, 5 // ct.bid(0))  # tw: waive both are harmless

    @ct.kernel
    def misspelt(out):
        ct.scatter(out, 0, 1)  # tw: waive races

    report = tw.debug(flags, (3,), (np.zeros(8, np.int32),))
    assert [finding.kind for finding in report.findings] == ["undefined-arithmetic"] * 4
    assert [finding.kind for finding in report.waived].count("race") == 5 == len(report.waived) - 1
    with pytest.raises(ValueError, match="'races'"):
        tw.debug(misspelt, (3,), (np.zeros(8, np.int32),))


def test_a_string_is_no_waiver():
    @ct.kernel
    def quoting(out):
        ct.assert_(ct.bid(0) < 2, "write # tw: waive to accept this")

    assert [finding.kind for finding in tw.debug(quoting, (3,), (np.zeros(1),)).findings] == ["assertion"]


@ct.kernel
def slow(out, divisor):
    ct.scatter(out, 0, 1 // divisor)
    for i in range(2**31 - 1):
        ct.scatter(out, 1, i)


@pytest.mark.parametrize("tool", [tw.debug, tw.inspect])
def test_the_time_limit_is_obeyed(tool):
    args = np.zeros(2, np.int32), 1
    with pytest.raises(runtime.KernelTimeout, match="0.02 s") as stopped, runtime.guarded(0.02):
        tool(slow, (1,), args)
    assert "for i in range" in stopped.value.loc.source()
    with pytest.raises(runtime.KernelTimeout, match="0.01 s"):
        tool(slow, (1,), args, timeout=0.01)


def test_findings_from_before_the_time_limit_are_kept():
    report = tw.debug(slow, (1,), (np.zeros(2, np.int32), 0), timeout=0.2)
    assert [finding.kind for finding in report.findings] == ["undefined-arithmetic"]
    assert "time limit of 0.2 s; what follows was not checked" in report.summary
