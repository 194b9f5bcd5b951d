"""The explorer in a real JupyterLab."""

import json
import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbconvert import HTMLExporter
from playwright.sync_api import expect

import tileworkbench as tw

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

KERNEL = """\
import numpy as np
import tileworkbench as tw, tileworkbench.tile as ct

@ct.kernel
def blend(x, out, TILE: ct.Constant[int]):
    tile = ct.load(x, (ct.bid(0),), (TILE,))
    product = tile * tile
    total = product + tile
    twice = total * total
    ct.store(out, (ct.bid(0),), twice + twice)

x, out = np.ones(256, np.float32), np.ones(256, np.float32)
"""
SHOW = KERNEL + "tw.compile(blend, (x, out, 64), arch='sm_90', backend='tileiras')"
FMA = "fma"


class Explorer:
    def __init__(self, notebook, cell=0):
        self.notebook = notebook
        self.page = notebook.lab.page
        self.root = notebook.cell(cell).locator(".tw-explorer")
        self.pane = self.find(".twx-pane")
        self.related = self.find(".twx-pane .twx-row.is-related")
        self.related_source = self.find(".twx-source .twx-row.is-related")

    def find(self, selector, text=None):
        return self.root.locator(selector, has_text=text)

    def stage(self, name):
        return self.find(f'.twx-stage[data-stage="{name}"]')

    def show(self, name):
        self.stage(name).locator(".twx-stage-name").click()
        self.expect_stage(name)

    def expect_stage(self, name):
        expect(self.pane).to_have_attribute("data-stage", name)

    def rows(self, op, sign=None):
        return self.find(f'.twx-pane .twx-row[data-op="{op}"]' + (f'[data-sign="{sign}"]' if sign else ""))

    def download(self, label):
        with self.page.expect_download() as download:
            self.root.get_by_label(label).click()
        return download.value.path()


def run(lab, *sources):
    notebook = lab.notebook(sources)
    notebook.run()
    return Explorer(notebook)


def test_stages_diffs_keys_search_copy_and_download(lab):
    explorer = run(lab, SHOW)
    explorer.expect_stage("Tile IR")
    expect(explorer.stage(FMA)).to_contain_text(re.compile(r"\+1−2[\d.]+ ms"))
    expect(explorer.stage("split-loops")).to_have_class(re.compile("is-unchanged"))
    expect(explorer.rows("fma")).to_contain_text("%total = fma %tile, %tile, %tile")

    explorer.rows("fma").locator(".twx-op").hover()
    expect(explorer.find(".twx-tooltip")).to_contain_text(re.compile(r"fma tile<64xf32>\w.*line 8"))
    expect(explorer.rows("assume")).to_have_count(0)
    explorer.root.get_by_role("button", name="Assumptions").click()
    expect(explorer.rows("assume").first).to_be_visible()

    explorer.show(FMA)
    expect(explorer.find(".twx-outcome")).to_contain_text("Added 1 fma; removed")
    expect(explorer.find(".twx-remark", "declined")).to_contain_text("use")
    lab.page.keyboard.type("adddaa")  # in the notebook these would add and delete cells
    expect(explorer.rows("mulf", "-")).to_contain_text("%product")
    expect(explorer.rows("fma", "+")).to_be_visible()
    lab.page.keyboard.press("Home")
    explorer.expect_stage("front end")
    lab.page.keyboard.press("ArrowDown")
    expect(explorer.find(".twx-stage").nth(1)).to_be_focused()
    lab.page.keyboard.press("ArrowLeft")
    explorer.expect_stage("front end")

    lab.page.keyboard.type("/mulf")
    lab.page.keyboard.press("Enter")
    expect(explorer.find(".twx-found")).to_have_text("1/2")
    expect(explorer.related_source).to_contain_text("product = tile * tile")
    assert explorer.notebook.evaluate("return panel.model.cells.length;") == 1

    text = explorer.download("Download").read_text()
    assert text.startswith("kernel @blend") and "array_load" in text
    lab.page.context.grant_permissions(["clipboard-read"])
    explorer.root.get_by_label("Copy").click()
    assert lab.page.evaluate("navigator.clipboard.readText()") == text


@pytest.mark.toolchain
def test_selection_is_linked_from_source_to_sass_and_back(lab):
    explorer = run(lab, SHOW)
    explorer.find(".twx-source .twx-row", "total = product").click()
    for stage, text in (("front end", "addf"), ("Tile IR", "fma"), ("PTX", "fma.rn"), ("SASS", "FFMA")):
        explorer.show(stage)
        expect(explorer.related.first).to_contain_text(text)
    expect(explorer.find(".twx-resource").first).to_have_text(re.compile(r"\d+ registers"))
    expect(explorer.find(".twx-note", "shared memory")).to_be_attached()

    explorer.related.first.click()
    explorer.show("front end")
    expect(explorer.related).to_have_text([re.compile("mulf"), re.compile("addf")])

    explorer.show("bytecode")
    opcode = explorer.related.locator(".twx-byte").first
    opcode.hover()
    expect(explorer.find(".twx-tooltip")).to_contain_text("opcode")
    explorer.find(".twx-hex-row[data-op=store_view_tko] .twx-byte").first.click()
    expect(explorer.related_source).to_contain_text("ct.store")
    explorer.find(".twx-section").first.click()
    expect(explorer.find(".twx-hex-row").first).to_contain_text("7f 54 69 6c 65 49 52 00")
    assert explorer.download("Download").read_bytes().startswith(b"\x7fTileIR")


@pytest.mark.toolchain
def test_switching_a_pass_off_comparing_targets_and_saving_a_page(lab):
    explorer = run(lab, SHOW)
    explorer.show(FMA)
    lab.page.keyboard.press("Space")
    expect(explorer.rows("fma", "-")).to_be_visible()
    expect(explorer.rows("mulf", "+")).to_contain_text("%product")

    saved = explorer.download("Save as an HTML page")
    page = lab.page.context.browser.new_page()
    page.set_content(saved.read_text(encoding="utf-8"))
    page.locator('.twx-stage[data-stage="SASS"]').click()
    page.get_by_label("Search").fill("FMUL")
    expect(page.locator(".twx-row.is-match").first).to_be_visible()
    page.close()

    explorer.stage(FMA).get_by_role("checkbox").click()
    expect(explorer.rows("fma", "+")).to_be_visible()
    explorer.root.get_by_label("Compare with").select_option(label="vs bytecode 13.1")
    explorer.show("bytecode")
    expect(explorer.find('.twx-hex-row[data-sign="-"]').first).to_contain_text("13.1")
    explorer.root.get_by_label("Compare with").select_option(label="vs sm_80")
    explorer.show("PTX")
    expect(explorer.find('.twx-row[data-sign="-"]', ".target")).to_contain_text("sm_80")
    expect(explorer.find(".twx-legend")).to_have_text(["− sm_80", "+ sm_90"])


def test_many_launches_give_one_explorer_and_an_edit_can_be_compared(lab):
    launches = "for tile in [64] * 1000 + [128]:\n    ct.launch(None, (2,), blend, (x, out, tile))"
    cell = f"%%tile --no-timing\n{KERNEL}{launches}"
    explorer = run(lab, cell)
    expect(explorer.root).to_have_count(1)
    expect(explorer.rows("fma")).to_contain_text("tile<128xf32>")
    explorer.root.get_by_label("Kernel").select_option(label="blend (64)")
    expect(explorer.find(".twx-facts")).to_contain_text("1,000 launches")

    explorer.notebook.edit(0, cell.replace("twice + twice", "twice - tile").replace("* 1000", "* 2"))
    explorer.notebook.run()
    explorer.root.get_by_label("Compare with").select_option(label="vs blend (128), previous run")
    explorer.show("front end")
    expect(explorer.rows("subf", "+")).to_have_count(1)
    expect(explorer.rows("addf", "-")).to_have_count(1)
    assert len(json.dumps(explorer.notebook.save().cells[0])) < 150_000


MATMUL = """\
%%tile --no-timing --arch sm_90
import numpy as np

def scaled(tile):
    return tile * 2.0

@ct.kernel
def matmul(a, b, c):
    left = scaled(ct.load(a, (ct.bid(0), 0), (16, 16)))
    right = ct.load(b, (0, ct.bid(1)), (16, 16))
    product = ct.mma(left, right, ct.zeros((16, 16), ct.float32))
    ct.store(c, (ct.bid(0), ct.bid(1)), ct.atan2(product, product) + ct.atan2(product, product) * product)

a = np.ones((32, 32), np.float32)
ct.launch(None, (2, 2), matmul, (a, a.copy(), a.copy()))
"""


def test_a_comparison_shows_the_edit_and_only_the_edit(lab):
    explorer = run(lab, MATMUL)
    compare, marked = explorer.root.get_by_label("Compare with"), explorer.find(".twx-pane [data-sign]")
    explorer.notebook.run()
    compare.select_option(label="vs matmul, previous run")
    explorer.show("bytecode")
    expect(explorer.find(".twx-message")).to_have_text("No differences, apart from where the source lies.")

    explorer.notebook.edit(0, MATMUL.replace("(0, ct.bid(1))", "(0, ct.bid(0))"))
    explorer.notebook.run()
    compare.select_option(label="vs matmul, previous run")
    expect(marked).to_have_text([re.compile("%right.* = load_")] * 2)
    explorer.show("bytecode")
    expect(marked.first).to_have_attribute("data-op", re.compile("^load_"))

    compare.select_option(label="vs bytecode 13.1")
    expect(explorer.find(".twx-failure")).to_contain_text("The other compilation failed")
    explorer.show("front end")
    expect(explorer.find(".twx-banner")).to_contain_text("The other compilation stopped at bytecode")
    expect(explorer.root).not_to_contain_text("No differences")


def test_a_call_lights_its_helper_and_the_keys_stay_in_the_explorer(lab):
    explorer = run(lab, MATMUL)
    explorer.find(".twx-source .twx-row", "left = scaled").click()
    explorer.show("front end")
    expect(explorer.related.filter(has_text="mulf")).to_have_count(1)
    explorer.related.filter(has_text="mulf").locator(".twx-op").hover()
    expect(explorer.find(".twx-history")).to_have_text("line 5, called from line 9")
    explorer.show("Tile IR")
    explorer.rows("get_tile_block_id").locator(".twx-op").hover()
    expect(explorer.find(".twx-history")).to_contain_text("line 9; also line 10; also line 12")

    explorer.show(FMA)
    diff = explorer.root.get_by_role("button", name="Diff")
    explorer.find(".twx-purpose").click()
    lab.page.keyboard.type("dd")
    expect(diff).to_have_attribute("aria-pressed", "false")
    lab.page.keyboard.type("d")
    expect(diff).to_have_attribute("aria-pressed", "true")
    explorer.find(".twx-remark").first.click()
    for key, stage in (("ArrowRight", "count-loops"), ("ArrowLeft", FMA)):
        lab.page.keyboard.press(key)  # the first redraws the remark that had the focus
        explorer.expect_stage(stage)
    lab.page.keyboard.type("dd")
    expect(explorer.root).to_be_visible()


def test_an_explorer_whose_kernel_has_ended_says_so(lab):
    notebook = lab.notebook([SHOW], own_kernel=True)
    notebook.run()
    explorer = Explorer(notebook)
    explorer.expect_stage("Tile IR")
    notebook.evaluate("await panel.sessionContext.restartKernel();")
    explorer.show("SASS")
    expect(explorer.find(".twx-failure")).to_contain_text("Run the cell again")
    expect(explorer.root).not_to_contain_text("is running")
    expect(explorer.root.get_by_label("Compare with")).to_have_count(0)
    explorer.show(FMA)
    expect(explorer.rows("fma")).to_be_attached()
    notebook.evaluate("await panel.sessionContext.shutdown();")


def test_nbconvert_exports_the_static_explorer(lab):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SHOW)])
    NotebookClient(notebook, kernel_name="python3").execute(cwd=Path(__file__).parents[2])
    page = lab.page.context.browser.new_page(java_script_enabled=False, offline=True)
    page.set_content(HTMLExporter().from_notebook_node(notebook)[0])
    expect(page.locator(".twx-static pre").last).to_contain_text("%total = fma")
    expect(page.locator(".twx-static pre").last).to_be_visible()
    page.close()


def test_a_failed_stage_leaves_the_earlier_ones(lab):
    source = KERNEL.replace("twice + twice", "ct.atan2(twice, tile)")
    explorer = run(lab, f"%%tile --bytecode-version 13.1\n{source}ct.launch(None, (4,), blend, (x, out, 64))")
    expect(explorer.rows("atan2")).to_be_attached()
    expect(explorer.find(".twx-note.is-error")).to_contain_text("requires tileiras 13.2")
    expect(explorer.stage("bytecode")).to_have_class(re.compile("is-failed"))
    explorer.show("bytecode")
    expect(explorer.find(".twx-failure")).to_contain_text("ct.atan2(twice, tile)")


@pytest.mark.toolchain
def test_the_ir_shows_while_tileiras_is_running(lab):
    held_back = f"""{KERNEL}
import os, time
from unittest import mock
from tileworkbench.toolchain import assemble

def slow(*args, **options):
    deadline = time.monotonic() + 60
    while not os.path.exists("go on") and time.monotonic() < deadline:
        time.sleep(0.05)
    return assemble(*args, **options)

with mock.patch("tileworkbench.toolchain.assemble", slow):
    display(compilation := tw.compile(blend, (x, out, 64), arch="sm_90", backend="tileiras"))
    compilation.cubin
"""
    notebook = lab.notebook([held_back])
    notebook.activate(0)
    notebook.evaluate("jupyterapp.commands.execute('notebook:run-cell');")
    explorer = Explorer(notebook)
    try:
        explorer.show(FMA)
        expect(explorer.rows("fma")).to_be_attached()
        explorer.stage("SASS").click()
        expect(explorer.find(".twx-message")).to_have_text("tileiras is running")
    finally:
        (lab.root / "go on").touch()
    explorer.expect_stage("SASS")
    expect(explorer.find(".twx-outcome")).to_contain_text("instructions")


def test_a_back_end_failure_after_the_explorer_appeared_is_shown(lab):
    explorer = run(
        lab,
        f"""{KERNEL}
from unittest import mock
failure = ct.TileCompilerExecutionError("no luck")
with mock.patch("tileworkbench.compiler.assembly.best_attempt", side_effect=failure):
    display(compilation := tw.compile(blend, (x, out, 64), fallback=False))
    compilation.cubin""",
    )
    expect(explorer.find(".twx-banner")).to_have_text("Compilation stopped at PTX: no luck")
    expect(explorer.rows("fma")).to_be_attached()
    explorer.show("PTX")
    expect(explorer.find(".twx-failure")).to_contain_text("no luck")


def test_html_in_names_and_strings_stays_text(lab):
    markup = "<img src=x onerror=window.injected=1>"
    explorer = run(
        lab,
        f"""{KERNEL}
def hostile(x):
    ct.printf("</pre>{markup}%d", ct.bid(0))  # {markup}
hostile.__name__ = "{markup}"
tw.compile(ct.kernel(hostile), (x,))""",
    )
    expect(explorer.find(".twx-name")).to_have_text(markup)
    expect(explorer.find(".twx-source")).to_contain_text(f"# {markup}")
    explorer.find(".twx-pane .twx-string", markup).hover()
    explorer.show("bytecode")
    explorer.root.get_by_label("Search").fill("<img")
    expect(explorer.find(".twx-row.is-match").first).to_contain_text(markup)
    expect(explorer.find("img")).to_have_count(0)

    explorer.notebook.reopen()
    static = explorer.notebook.cell(0).locator(".jp-OutputArea")
    expect(static).to_contain_text(f"</pre>{markup}")
    expect(static.locator("img")).to_have_count(0)
    assert lab.page.evaluate("window.injected") is None


def test_themes_and_narrow_windows(lab):
    explorer = run(lab, SHOW)
    explorer.expect_stage("Tile IR")
    size = lab.page.viewport_size
    try:
        lab.theme("dark")
        expect(explorer.root).to_have_css("color", "rgb(227, 230, 234)")
        lab.page.set_viewport_size({"width": 480, "height": 1500})
        expect(explorer.find(".twx-rail")).to_have_css("flex-direction", "row")
        explorer.show("front end")
        frame, button = explorer.root.bounding_box(), explorer.root.get_by_label("Download").bounding_box()
        assert button["x"] + button["width"] <= frame["x"] + frame["width"] <= 480
    finally:
        lab.page.set_viewport_size(size)
        lab.theme("light")
    expect(explorer.root).to_have_css("color", "rgb(31, 35, 40)")


OURS = "--no-timing --arch sm_90 --backend cuda"
TRANSPOSE = """\
import numpy as np

@ct.kernel
def transpose(x, out):
    tile = ct.load(x, (ct.bid(0), ct.bid(1)), (32, 32))
    flipped = ct.transpose(tile)
    ct.store(out, (ct.bid(1), ct.bid(0)), flipped)

x = np.ones((64, 64), np.float32)
ct.launch(None, (2, 2), transpose, (x, x.copy()))
"""


def test_our_back_end_shows_its_cuda_and_its_layouts_and_can_be_switched(lab):
    explorer = run(lab, f"%%tile {OURS}\n{TRANSPOSE}")
    expect(explorer.find(".twx-remark")).to_contain_text("backend=cuda, because you chose it")
    explorer.find(".twx-source .twx-row", "flipped =").click()
    explorer.show("CUDA C++")
    expect(explorer.related.filter(has_text="__syncthreads")).to_be_visible()
    expect(explorer.find(".twx-pane .twx-op", "__syncthreads")).to_be_visible()

    explorer.show("layout view")
    expect(explorer.find(".twx-memory")).to_contain_text("no bank conflict")
    explorer.root.get_by_label("Tile", exact=True).select_option(index=0)
    expect(explorer.related_source).to_contain_text("ct.load")
    expect(explorer.find(".twx-memory")).to_contain_text("16 sectors")
    warp, lane, register = tw.layout(tw.run_cell(TRANSPOSE, OURS).compilations[0])[0].holder(5, 6)
    explorer.find(f'.twx-lens [data-element="{5 * 32 + 6}"]').hover()
    expect(explorer.find(".twx-holder")).to_have_text(
        f"[5, 6]: warp {warp}, lane {lane}, register {register}"
    )

    explorer.root.get_by_label("Back end tileiras").click()
    expect(explorer.stage("planning")).to_be_attached()
    expect(explorer.stage("CUDA C++")).to_have_count(0)
    expect(explorer.related_source).to_contain_text("ct.load")

    explorer.notebook.reopen()
    expect(explorer.notebook.cell(0).locator(".twx-static")).to_contain_text(
        "load of tile, line 6: 32x32 f32"
    )


def test_a_profile_heats_the_explorer_and_the_gutter_and_survives_saving(lab):
    helper = "import tileworkbench.tile as ct\ndef turn(tile):\n    return ct.exp(ct.transpose(tile))"
    kernel = TRANSPOSE.replace("ct.transpose(tile)", "turn(tile)")
    notebook = lab.notebook([helper, f"%%tile {OURS} --profile\n{kernel}"])
    notebook.run()
    explorer, percent = Explorer(notebook, 1), re.compile(r"\d+%")
    expect(explorer.find(".twx-source .twx-row", "ct.load").locator(".twx-heat")).to_have_text(percent)
    explorer.root.get_by_role("button", name="Hottest").click()
    expect(explorer.find(".twx-chosen")).to_contain_text("% of the time")
    assert explorer.find(".twx-rail").evaluate("rail => rail.scrollHeight <= rail.clientHeight")
    explorer.show("layout view")
    expect(explorer.root.get_by_label("Tile", exact=True)).to_contain_text(re.compile(r"<cell \d+>:3"))

    notebook.reopen()
    cell = notebook.cell(1)
    in_helper = notebook.cell(0).locator(".tw-heat")
    at_call = cell.locator(".tw-heat").nth(1)
    expect(in_helper).to_have_text(at_call.inner_text())
    expect(in_helper).to_have_attribute("style", at_call.get_attribute("style"))
    expect(cell.locator(".twx-static pre").first).to_contain_text(re.compile(r"\d+% +6 +tile = ct.load"))
    gutter = cell.locator(".tw-heat")
    expect(gutter.first).to_have_text(re.compile(r"≈\d+%"))
    load = cell.locator(".cm-line", has_text="ct.load")
    assert any(abs(bar.bounding_box()["y"] - load.bounding_box()["y"]) < 4 for bar in gutter.all())
    bars = gutter.count()
    load.get_by_text("load").dblclick()
    lab.page.keyboard.type("gather")
    expect(gutter).to_have_count(bars - 1)
