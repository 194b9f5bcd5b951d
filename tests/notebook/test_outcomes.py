"""A cell's headline reflects every result in it, however the cell ends."""

import pytest

import tileworkbench as tw
from tileworkbench.display import palette
from tileworkbench.notebook.print_limit import MOST_LINES
from tileworkbench.notebook.report import CellFailed

QUICK = "%%tile --no-timing\n"


def test_a_store_that_became_an_assignment_fails_and_is_not_timed(run, double):
    run(QUICK + double)
    edited = double.replace("ct.store(out, (ct.bid(0),), tile * 2)", "out = tile * 2")
    ran = run("%%tile\n" + edited.replace("out = np.zeros_like(x)", ""))
    assert ran.text.startswith("FAILED: The result of double fails its check") and not ran.run["timings"]
    assert "does not match" not in ran.text and "equal to the reference" not in ran.text


def test_suspect_is_amber_and_fails_only_a_strict_cell(run, double):
    body = double.replace("np.arange(20,", "np.zeros(20,")
    ran = run(QUICK + body)
    assert ran.text.startswith("SUSPECT: The result of double is in doubt: all zeros") and ran.error is None
    assert palette.AMBER in ran.html and palette.GREEN not in ran.html and ran.run["tone"] == "warning"
    assert isinstance(run("%%tile --strict\n" + body).error, CellFailed)
    assert run("%%tile --strict --expect-failure\n" + body).error is None
    assert run("%%tile --strict --no-timing\n" + double).error is None


def test_a_suspect_check_is_not_buried_by_later_ones(run, double):
    ran = run(QUICK + double + "for atol in (0, 99, 0):\n    tw.check(out, x * 2, atol=atol)")
    assert ran.text.startswith("SUSPECT") and "this is the first suspect one" in ran.text


@pytest.mark.parametrize(
    ("call", "kind"),
    [
        ("tw.bench(double, (3,), (x, out), reference=lambda: x * 3, seconds=0.001)", "Bench"),
        ("tw.check_stages(double, (3,), (x, out), lambda: x * 3)", "Stages"),
        ("tw.debug(double, (9,), (x, out))", "Debugger"),
    ],
)
def test_any_failed_result_fails_the_cell(double, call, kind):
    report = tw.run_cell(f"{double}result = {call}", "--no-timing")
    assert report.failed and repr(report).startswith("FAILED") and len(report.checks) == 1
    assert f"{kind} failed on line 12" in repr(report) and "Check passed on line 11" in repr(report)


def test_a_result_that_compared_nothing_makes_no_cell_green(double):
    report = tw.run_cell(double.split("ct.launch")[0] + "result = tw.check_stages(double, (3,), (x, out))")
    assert report.verdict.outcome == "NOT CHECKED"


@pytest.mark.parametrize(("factor", "outcome"), [(3, "FAILED"), (2, "INTERRUPTED")])
def test_an_interrupt_keeps_the_checks_so_far(run, double, factor, outcome):
    ran = run("%%tile\n" + double.replace("tile * 2", f"tile * {factor}") + "raise KeyboardInterrupt")
    assert ran.text.startswith(outcome) and "on line 12" in ran.text and not ran.run["timings"]
    assert isinstance(ran.error, KeyboardInterrupt)


def test_a_kernel_that_prints_without_end_is_cut_short(run):
    ran = run("""%%tile --timeout 0.5 --expect-failure
import numpy as np
@ct.kernel
def chatter(n, on_the_cpu):
    for i in range(n):
        ct.print(i)
try:
    ct.launch(None, (64,), chatter, (2**30, np.zeros(1)))
finally:
    print("from the host")
""")
    lines = ran.printed.splitlines()
    assert len(lines) == MOST_LINES + 2 and "left out" in lines[-2] and lines[-1] == "from the host"


def test_torch_code_after_the_launch_gets_no_speed_up(double):
    report = tw.run_cell(
        double.replace("tw.check(out, lambda: x * 2)", "tw.check(out + 1, lambda: x * 2 + 1)")
    )
    assert report.verdict.outcome == "PASSED" and not report.checks[0].shown.comparable
