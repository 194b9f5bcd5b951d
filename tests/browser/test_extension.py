"""The extension, driven through real JupyterLab."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tileworkbench as tw

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

KERNEL = """\
@ct.kernel
def scale(x, out):
    tile = ct.load(x, (ct.bid(0),), (8,))
    result = tile * 2.0 + 1.0
    ct.store(out, (ct.bid(0),), result)
"""
LAUNCH = """\
import numpy as np
x = np.arange(20, dtype=np.float32)
out = np.zeros_like(x)
ct.launch(None, (3,), scale, (x, out))
tw.check(out, lambda: x * 2 + 1)
"""
CELL = "%%tile --no-timing\n" + KERNEL + LAUNCH
WIDGET_TROUBLE = "model not found|Loading widget"
MARKUP = "<img src=x onerror=alert(1)>"


def line(cell, text):
    return cell.locator(".cm-line", has_text=text)


def test_an_error_is_underlined_until_its_text_is_edited(lab):
    failing = f'ct.static_assert(False, "{MARKUP}")'
    notebook = lab.notebook([CELL.replace("    result =", f"    é = 1; {failing}\n    result =")])
    notebook.run()
    underlined = notebook.cell(0).locator(".tw-underline.tw-error")
    expect(underlined.first).to_be_visible()
    assert "".join(underlined.all_text_contents()) == failing
    expect(notebook.hover(0, "static_assert")).to_contain_text(MARKUP)
    expect(lab.page.locator("img[src=x]")).to_have_count(0)

    line(notebook.cell(0), "@ct.kernel").click()
    lab.page.keyboard.press("Home")
    lab.page.keyboard.type("# moved\n")
    assert "".join(underlined.all_text_contents()) == failing
    line(notebook.cell(0), "static_assert").get_by_text("False").dblclick()
    lab.page.keyboard.type("True")
    expect(underlined).to_have_count(0)


def test_remarks_types_and_selection_reach_a_kernel_in_an_earlier_cell(lab):
    notebook = lab.notebook(["import tileworkbench.tile as ct\n" + KERNEL, "%%tile --no-timing\n" + LAUNCH])
    notebook.run()
    editor, explorer = notebook.cell(0), notebook.cell(1).locator(".tw-explorer")

    expect(line(editor, "result =").locator(".tw-underline").first).to_be_visible()
    expect(notebook.hover(0, "2.0")).to_contain_text(re.compile("fma|fused", re.IGNORECASE))
    expect(notebook.hover(0, "tile =")).to_contain_text(re.compile(r"tile: .*float32.*8"))

    explorer.locator(".twx-source .twx-row", has_text="ct.store").click()
    expect(editor.locator(".tw-lit-line")).to_have_text([re.compile("ct.store")])
    line(editor, "ct.load").click()
    expect(explorer.locator(".twx-source .twx-row.is-related")).to_contain_text(["ct.load"])
    expect(editor.locator(".tw-lit-line")).to_have_count(0)


def test_a_hover_gives_the_type_in_each_specialisation_and_no_remark_on_the_whole_kernel(lab):
    again = "ct.launch(None, (3,), scale, (x.astype(np.float64), out.astype(np.float64)))"
    notebook = lab.notebook([CELL + again])
    notebook.run()
    types = re.compile(r"^tile: .*float32.* in scale \(float32.*\ntile: .*float64.* in scale \(float64")
    expect(notebook.hover(0, "tile =").locator(".tw-hover-row").first).to_have_text(types)
    expect(notebook.hover(0, "out):").locator(".tw-hover-row")).to_have_text([re.compile("^out: ")])


def test_the_side_panel_follows_the_active_cell_and_keeps_earlier_runs(lab):
    timed = CELL.replace(" --no-timing", "")
    notebook = lab.notebook([timed, "%%tile\n" + KERNEL, "1 + 1"])
    lab.command("tileworkbench:show-runs")
    runs = lab.page.locator(".tw-runs .tw-run")
    notebook.run()
    expect(lab.page.locator(".tw-runs-hint")).to_be_visible()
    for source in (timed.replace("+ 1.0", "+ 2.0"), timed):
        notebook.edit(0, source)
        notebook.run(0)
    expect(runs.locator(".tw-run-outcome")).to_have_text(["PASSED", "FAILED", "PASSED"])
    expect(runs.first).to_contain_text("CPU interpreter")
    expect(runs.first.locator(".tw-timing-value").first).to_have_text(re.compile(r"[\d.]+ [µm]?s \([-+0]"))
    expect(runs.last.locator(".tw-timing")).to_have_count(2)
    lab.command("notebook:move-cell-down")
    notebook.activate(0)
    expect(runs.locator(".tw-run-outcome")).to_have_text(["DEFINED"])
    notebook.activate(1)
    expect(runs.locator(".tw-run-outcome")).to_have_text(["PASSED", "FAILED", "PASSED"])
    lab.page.evaluate("jupyterapp.shell.collapseRight()")


def test_the_explorer_shows_while_a_slow_cell_runs_and_ends_below_the_verdict(lab):
    waiting = "import pathlib, time\nwhile not pathlib.Path('go').exists(): time.sleep(0.05)\n"
    notebook = lab.notebook([CELL + waiting.replace("'go'", repr(str(lab.root / "go")))])
    notebook.evaluate("void jupyterapp.commands.execute('notebook:run-cell');")
    cell = notebook.cell(0)
    try:
        expect(cell.locator(".tw-explorer")).to_be_visible()
        expect(cell.locator(".tw-verdict")).to_have_count(0)
    finally:
        (lab.root / "go").touch()
    expect(cell.locator(".jp-RenderedImage img")).to_be_visible()
    expect(cell.locator(".tw-explorer")).to_have_count(1)
    assert cell.locator(".tw-verdict").bounding_box()["y"] < cell.locator(".tw-explorer").bounding_box()["y"]


@pytest.mark.parametrize("kernel", [False, True], ids=["no kernel", "new kernel"])
def test_a_reopened_notebook_shows_the_static_report_and_its_underlines(lab, kernel):
    notebook = lab.notebook([CELL])
    notebook.run()
    expect(notebook.cell(0).locator(".tw-explorer")).to_be_visible()
    notebook.reopen(kernel=kernel)
    cell = notebook.cell(0)
    expect(cell.locator(".tw-waiting")).to_contain_text(re.compile(WIDGET_TROUBLE))
    expect(cell.locator(".tw-verdict")).to_contain_text("PASSED")
    expect(cell.locator(".tw-output .jp-RenderedHTML")).to_contain_text("fma")
    expect(cell.locator(".tw-underline").first).to_be_visible()
    assert not re.search(WIDGET_TROUBLE, cell.inner_text())


def test_a_notebook_saved_by_the_first_release_opens_whole(lab):
    """The file holds two cells of that release's first tutorial. Never run it again."""
    saved = Path(__file__).with_name("first_release.ipynb")
    shutil.copy(saved, lab.root)
    notebook = lab.open_saved(saved.name)
    passed, refused = notebook.cell(0), notebook.cell(1)
    expect(passed.locator(".tw-verdict")).to_contain_text("The result of add matches the reference")
    expect(passed.get_by_text("load_view_tko").last).to_be_visible()
    expect(passed.locator(".jp-RenderedImage img")).to_be_visible()
    expect(notebook.hover(0, "ct.store")).to_contain_text("The store goes through a view")
    expect(refused.locator(".tw-error.tw-underline").first).to_be_visible()
    expect(notebook.hover(1, "ct.load")).to_contain_text("must be a power of 2, not 1000")
    assert not re.search(WIDGET_TROUBLE, passed.inner_text())

    notebook.activate(0)
    lab.command("tileworkbench:show-runs")
    expect(lab.page.locator(".tw-runs .tw-run-outcome")).to_have_text(["PASSED"])
    expect(lab.page.locator(".tw-runs .tw-timing-value").first).to_contain_text("142 µs")
    lab.page.evaluate("jupyterapp.shell.collapseRight()")


@pytest.fixture(scope="module")
def bytecode():
    return tw.run_cell(KERNEL + LAUNCH, "--no-timing").compilations[0].bytecode


def open_file(lab, name):
    lab.command("filebrowser:go-to-path", path="/")
    lab.page.locator(".jp-DirListing-item", has_text=name).dblclick()
    lab.page.evaluate("jupyterapp.shell.collapseLeft()")
    return lab.page.get_by_title(f"Bytecode of {name}").content_frame


def test_double_clicking_bytecode_opens_it_and_saving_leaves_it_alone(lab, bytecode):
    path = lab.root / "scale <b> & é #1.tileirbc"
    path.write_bytes(bytecode)
    view = open_file(lab, path.name)
    expect(view.locator(".twx-hex-row").first).to_contain_text(re.compile("7f ?54 ?69", re.IGNORECASE))
    expect(view.locator(".twx-failure")).to_have_count(0)
    lab.command("docmanager:save")
    expect(lab.page.locator(".jp-Dialog")).to_have_count(0)
    assert path.read_bytes() == bytecode


def test_the_viewer_reloads_copies_and_comes_back_with_the_page(lab, bytecode):
    path = lab.root / "changing.tileirbc"
    path.write_bytes(bytecode)
    view = open_file(lab, path.name)
    expect(view.locator(".twx-section").first).to_be_visible()
    path.write_bytes(bytecode[:100])
    lab.command("docmanager:reload")
    expect(view.locator(".twx-failure")).to_be_visible()
    with lab.page.expect_download() as download:
        view.get_by_label("Download").click()
    assert download.value.path().read_bytes() == bytecode[:100]

    lab.command("docmanager:save-as")
    lab.page.locator(".jp-Dialog input").fill("copy.tileirbc")
    lab.page.keyboard.press("Enter")
    copy = lab.page.get_by_title("Bytecode of copy.tileirbc").content_frame
    expect(copy.locator(".twx-failure")).to_be_visible()
    assert (lab.root / "copy.tileirbc").read_bytes() == path.read_bytes() == bytecode[:100]

    lab.reload()
    expect(copy.locator(".twx-failure")).to_be_visible()


def test_a_truncated_or_huge_foreign_file_gets_a_message_with_the_offset(lab, bytecode):
    (lab.root / "cut.tilebc").write_bytes(bytecode[:100])
    expect(open_file(lab, "cut.tilebc").locator(".twx-failure")).to_contain_text(
        re.compile(r"(offset|byte) \d")
    )
    with (lab.root / "foreign.tilebc").open("wb") as file:
        file.write(b"not bytecode")
        file.truncate(2**28)
    view = open_file(lab, "foreign.tilebc")
    expect(view.locator(".twx-failure")).to_contain_text(re.compile(r"(offset|byte) 0"))
    expect(view.get_by_label("Download")).to_be_disabled()


def test_the_server_reads_no_file_outside_its_folder(lab, bytecode):
    (lab.root.parent / "outside.tilebc").write_bytes(bytecode)
    (lab.root / "inside.tilebc").write_bytes(bytecode)

    def status(path):
        parameters = {"path": path, "token": lab.token}
        return lab.page.request.get(f"{lab.url}tileworkbench/bytecode", params=parameters).status

    assert [status("inside.tilebc"), status("../outside.tilebc"), status("absent.tilebc")] == [200, 404, 404]
