"""`%%tile` as a user meets it: verdicts, failures, flags and pasted cells."""

import sys

import ipywidgets
import numpy as np
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.ir.errors import TileTypeError
from tileworkbench.notebook.report import CellFailed
from tileworkbench.runtime import KernelTimeout

QUICK = "%%tile --no-timing\n"
WIDGET = "application/vnd.jupyter.widget-view+json"
UNPADDED = """\
import numpy as np
@ct.kernel
def total(x, out):
    row = ct.load(x, (0,), (32,))
    ct.store(out, (0,), ct.sum(row, keepdims=True))
ct.launch(None, (1,), total, (np.ones(20, np.float32), np.zeros(1, np.float32)))
"""
BAD_HELPER = """\
import numpy as np

def widen(tile):
    return tile + ct.zeros((4,), ct.float32)

@ct.kernel
def broken(x):
    ct.store(x, (0,), widen(ct.load(x, (0,), (8,))))

ct.launch(None, (1,), broken, (np.ones(8, np.float32),))
"""


def test_the_verdict_comes_first_then_the_explorer_and_the_plots(run, double):
    ran = run("%%tile\n" + double)
    assert ran.error is None
    verdict, explorer, plots = ran.shown
    assert verdict["text/plain"].startswith("PASSED: The result of double matches the reference")
    assert WIDGET in explorer and "mulf" in explorer["text/html"]
    assert plots["image/png"]
    assert "ran on the CPU interpreter" in ran.html
    assert "Timing" in ran.text and ran.run["timings"]


def test_a_failed_check_shows_its_report_then_fails_the_cell(run, double):
    ran = run("%%tile\n" + double.replace("tile * 2", "tile * 3"))
    assert ran.text.startswith("FAILED") and "Check failed on line 12" in ran.text
    assert len(ran.shown) == 3 and not ran.run["timings"]
    assert isinstance(ran.error, CellFailed)
    assert len(ran.printed.strip().splitlines()) == 1


def test_a_compile_error_has_the_cells_line_a_caret_and_the_calls(run):
    ran = run("\n# a comment above the magic\n%%tile\n\n" + BAD_HELPER)
    assert isinstance(ran.error, TileTypeError)
    assert ran.text.startswith("COMPILE ERROR: broken does not compile")
    assert "line 12, in broken" in ran.printed and "line 8, in widen" in ran.printed
    assert "    return tile + ct.zeros((4,), ct.float32)\n           ^^^^^" in ran.printed
    assert "tileworkbench/" not in ran.printed and "Traceback" not in ran.printed


@pytest.mark.parametrize("case", ["check", "compile", "finding"])
def test_expect_failure_shows_a_failure_and_lets_the_cell_pass(run, double, case):
    flags, body, shown = {
        "check": ("", double.replace("tile * 2", "tile * 3"), "Check failed on line 12"),
        "compile": ("", BAD_HELPER, "^^^^"),
        "finding": ("--debug", UNPADDED, "Finding undefined-padding on line 5"),
    }[case]
    ran = run(f"%%tile --expect-failure {flags}\n{body}")
    assert ran.error is None
    assert "(expected)" in ran.text and shown in ran.text


def test_expect_failure_covers_neither_success_nor_a_host_mistake(run, double):
    assert "remove --expect-failure" in str(run("%%tile --expect-failure --no-timing\n" + double).error)
    assert isinstance(run("%%tile --expect-failure\nundefined_name").error, NameError)


def test_debug_fails_the_cell_on_a_finding_only(run, double):
    assert isinstance(run("%%tile --debug\n" + UNPADDED).error, CellFailed)
    padded = UNPADDED.replace("(32,))", "(32,), padding_mode=ct.PaddingMode.ZERO)")
    assert run("%%tile --debug\n" + padded).text.startswith("NO FINDINGS")


def test_debug_blocks_include_the_last(run, double):
    ran = run("%%tile --debug --blocks 2\n" + double.replace("tile * 2", "tile + ct.sum(tile)"))
    assert "undefined-padding on line 6" in ran.text


def test_debug_does_not_launch_a_kernel_that_would_never_finish(run):
    ran = run("""%%tile --debug
import numpy as np
@ct.kernel
def wait(lock):
    while ct.atomic_cas(lock, 0, 0, 1) != 0:
        pass
ct.launch(None, (2,), wait, (np.zeros(1, np.int32),))
""")
    assert "no-progress" in ran.text and isinstance(ran.error, CellFailed)


def test_debug_does_not_launch_a_kernel_that_would_write_out_of_bounds(run, shell):
    ran = run("""%%tile --debug
import numpy as np
@ct.kernel
def spill(x):
    ct.store(x, (0,), ct.ones((4,), ct.float32))
    ct.scatter(x, ct.arange(8, dtype=ct.int32), 1.0, check_bounds=False)
x = np.zeros(4, np.float32)
ct.launch(None, (1,), spill, (x,))
""")
    assert "out-of-bounds on line 6" in ran.text and "Stopped" in ran.text
    assert not shell.user_ns["x"].any()


def test_a_launch_past_the_time_limit_fails_the_cell(run):
    ran = run("""%%tile --timeout 0.2
import numpy as np
@ct.kernel
def slow(x, n):
    for i in range(n):
        ct.store(x, (0,), ct.load(x, (0,), (4,)) + 1)
ct.launch(None, (1,), slow, (np.zeros(4, np.int32), 2**30))
""")
    assert isinstance(ran.error, KernelTimeout) and ran.text.startswith("FAILED")


def test_timing_compiles_with_the_cells_flags(run, double, monkeypatch):
    asked, specialise = [], ct.kernel.specialise

    def spy(kernel, parameters, options):
        asked.append(options.planning)
        return specialise(kernel, parameters, options)

    monkeypatch.setattr(ct.kernel, "specialise", spy)
    assert run("%%tile --no-planning\n" + double).run["timings"]
    assert set(asked) == {False}


def test_a_users_own_tw_is_kept(run, shell):
    shell.user_ns["tw"] = 64
    assert run("%%tile\ntw").value == 64
    del shell.user_ns["tw"]


def test_a_tool_that_runs_the_kernel_itself_shows_only_its_own_result(run, double):
    ran = run("%%tile\n" + double.split("ct.launch")[0] + "tw.debug(double, (3,), (x, out))")
    assert ran.value.passed and not ran.outputs


def test_a_check_of_an_earlier_cells_launch_names_the_device(run, double):
    run(QUICK + double)
    assert "ran on the CPU interpreter" in run(QUICK + "tw.check(out, x * 2)").text


def test_flags_reach_the_launch(run, double):
    ran = run("%%tile --no-timing --arch sm_80 --bytecode-version 13.2 --no-planning --no-guard\n" + double)
    assert "Tile IR 13.2 for sm_80" in ran.text and "Timing" not in ran.text


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--debgu", "did you mean --debug?"),
        ("debug", "did you mean --debug?"),
        ("--no_timing", "did you mean --no-timing?"),
        ("--zzz", "its flags are --debug"),
        ("--timeout", "--timeout"),
        ("--timeout soon", "positive number of seconds"),
        ("--timeout 1 --no-guard", "drop it"),
        ("--blocks 2", "add --debug"),
        ("--arch 'sm_90", "close it"),
        ("--arch hopper", "sm_90"),
        ("--bytecode-version 12", "13.1"),
    ],
)
def test_a_bad_flag_gets_one_sentence_and_runs_nothing(run, flags, advice):
    ran = run(f"%%tile {flags}\nprint('the body ran')")
    (sentence,) = ran.printed.strip().splitlines()
    assert advice in sentence and ran.error is not None and not ran.outputs


@pytest.mark.parametrize(
    "paste",
    [
        lambda cell: cell.replace("\n", "\r\n"),
        lambda cell: cell.replace("    ", "\t"),
        lambda cell: "\ufeff" + cell,
        lambda cell: cell.replace("import numpy", "\ufeffimport numpy"),
        lambda cell: (
            cell.replace("double", "verdoppeln_größe").replace("tile ", "瓦片 ").replace("%%瓦片", "%%tile")
        ),
        lambda cell: cell.replace("    ct.store", "# left of the indentation\n    ct.store"),
        lambda cell: cell.replace("\n", "\n    "),
        lambda cell: cell.replace("\n", "\n# left of the indentation\n    "),
        lambda cell: cell.replace("import numpy", "from __future__ import annotations\nimport numpy"),
        lambda cell: cell.replace("ct.launch", "%time ct.launch"),
    ],
    ids=[
        "crlf",
        "tabs",
        "bom",
        "bom-in-body",
        "non-ascii",
        "comment",
        "indented",
        "indented-comments",
        "future",
        "line-magic",
    ],
)
def test_pasted_cells_work(run, double, paste):
    ran = run(paste(QUICK + double))
    assert ran.error is None and ran.text.startswith("PASSED")


def test_a_pasted_cutile_script_works_and_cuda_tile_is_put_back(run, shell, double):
    before, argv = sys.modules.get("cuda.tile"), sys.argv
    script = "import argparse, sys\nimport cuda.tile as ct\nfrom cuda.tile.compilation import export_kernel\n"
    ending = "if __name__ == '__main__':\n    argparse.ArgumentParser().parse_args()\n    sys.exit(0)\n"
    ran = run(QUICK + script + double + ending)
    assert ran.error is None and ran.text.startswith("PASSED")
    assert shell.user_ns["ct"] is ct
    assert sys.modules.get("cuda.tile") is before and sys.argv is argv


@pytest.mark.parametrize("first_line", ["%%tile\n", "import tileworkbench.tile as ct\n"])
def test_a_kernel_from_an_earlier_cell_is_found(run, double, first_line):
    definition, launch = double.split("x = np.arange")
    run(first_line + definition)
    ran = run(QUICK + "x = np.arange" + launch)
    assert ran.text.startswith("PASSED")
    earlier = ran.run["sources"][1]
    assert "def double" in earlier["text"] and [6, 4, 8] in [span[:3] for span in earlier["spans"]]


def test_an_error_in_a_plain_cell_names_that_cell(run, shell):
    number = shell.execution_count
    run("import tileworkbench.tile as ct\n@ct.kernel\ndef broken():\n    ct.zeros((3,), ct.int32)\n")
    assert f'File "<cell {number}>", line 4' in str(run("%%tile\ntw.compile(broken, ())").error)


def test_a_cell_that_only_defines_a_kernel_says_how_to_compile_it(run, double):
    ran = run("%%tile\n" + double.split("x = np.arange")[0])
    assert ran.error is None and len(ran.shown) == 1
    assert "tw.compile(double, (x, out))" in ran.text


def test_a_compilation_is_shown_once(run, double):
    ran = run("%%tile\n" + double.split("ct.launch")[0] + "tw.compile(double, (x, out))")
    assert ran.text.startswith("COMPILED") and sum(WIDGET in data for data in ran.shown) == 1


def test_the_last_expression_displays_as_in_any_cell(run, double):
    assert run(QUICK + double + "6 * 7").value == 42
    assert run(QUICK + double + "6 * 7;").value is None
    assert run(QUICK + double).value is None, "the report has shown this check"


def test_a_thousand_launches_and_checks_give_one_short_report(run, double):
    loop = """for i in range(1000):
    ct.launch(None, (3,), double, (x, out))
    if i % 50 == 0:
        tw.check(out, x * 2)"""
    ran = run("%%tile\n" + double + loop)
    assert len(ran.shown) == 3 and len(ran.text.splitlines()) < 25
    assert "1,001 launches" in ran.text and "20 of 20 passed" in ran.text


def test_one_failure_among_many_checks_is_the_one_shown(run, double):
    ran = run(QUICK + double + "for shift in (0, 1, 0):\n    tw.check(out, x * 2 + shift)")
    assert "2 of 3 passed; this is the first failure" in ran.text and isinstance(ran.error, CellFailed)


def test_timing_leaves_an_in_place_kernels_array_alone(run, shell, double):
    body = double.replace("(x, out))", "(x, x))").replace(
        "out, lambda: x * 2", "x, lambda: np.arange(20, dtype='f') * 2"
    )
    ran = run("%%tile\n" + body)
    assert ran.run["timings"]
    np.testing.assert_array_equal(shell.user_ns["x"], np.arange(20) * 2)


def test_the_reference_is_timed_on_the_values_it_was_checked_with(run, double):
    ran = run("%%tile\n" + double + "x = None")
    assert len(ran.run["timings"]) == 2


def test_a_host_error_shows_the_cells_frames_only(run, double):
    ran = run(QUICK + double.replace("(3,)", "(2.5,)"))
    assert isinstance(ran.error, TypeError | ValueError)
    assert "---> 11 ct.launch" in ran.printed and "tileworkbench/" not in ran.printed


def test_an_interrupt_shows_the_cells_line_and_restores_the_session(run, double):
    argv = sys.argv
    ran = run(QUICK + double + "raise KeyboardInterrupt")
    assert "---> 13 raise" in ran.printed and "tileworkbench/" not in ran.printed
    assert sys.argv is argv and sys.modules.get("cuda.tile") is not ct


def test_a_syntax_error_has_the_cells_line(run):
    ran = run("%%tile\nx = 1\ny = (2 +\n")
    assert ran.error is not None and "line 3\n    y = (2 +" in ran.printed and "SyntaxError" in ran.printed
    assert "tileworkbench/" not in ran.printed


def test_html_in_an_error_stays_text(run):
    ran = run("""%%tile --expect-failure
@ct.kernel
def k(n):
    ct.static_assert(False, "<img src=x onerror=alert(1)>")
tw.compile(k, (1,))
""")
    assert "&lt;img src=x" in ran.html and "<img" not in ran.html


def test_editor_columns_count_utf16_units(run, double):
    ran = run(QUICK + double.replace("    tile =", "    𝑥é = 1; tile ="))
    assert [6, 13, 17, "type"] in [span[:4] for span in ran.run["sources"][0]["spans"]]


def test_the_explorer_offers_the_run_before_an_edit(run, double):
    for body in (double, double.replace("tile * 2", "undefined"), double.replace("tile * 2", "tile + tile")):
        ran = run(QUICK + body, cell_id="edited")
    widget = ipywidgets.widget_serialization["from_json"](
        f"IPY_MODEL_{ran.shown[1][WIDGET]['model_id']}", None
    )
    assert sorted(entry["earlier"] for entry in widget.catalog["entries"]) == [False, True]


def test_loading_twice_changes_nothing(run, double):
    run("%reload_ext tileworkbench")
    assert len(run(QUICK + double).shown) == 3


def test_a_script_gets_the_same_report(run, double):
    report = tw.run_cell("\n" + double, "--no-timing")
    assert not report.failed and [each.name for each in report.compilations] == ["double"]
    assert repr(report) == run(QUICK + double).text
