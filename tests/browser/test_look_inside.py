"""The picker of `tw.inspect`, in JupyterLab."""

import re

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

CELL = """\
import numpy as np, tileworkbench as tw, tileworkbench.tile as ct

@ct.kernel
def row_sums(x, out):
    acc = ct.zeros((8, 16), ct.float64)
    for k in range(ct.num_tiles(x, 1, (8, 16))):
        tile = ct.load(x, (ct.bid(0), k), (8, 16))
        acc = acc + tile  # <b>not bold</b>
    ct.store(out, (ct.bid(0),), ct.sum(acc, axis=1))

x = np.random.default_rng(0).normal(size=(32, 40))
look = tw.inspect(row_sums, (4,), (x, np.zeros(32)), block=1, op="tile")
look"""


def test_the_picker_redraws_and_a_reopened_notebook_keeps_the_picture(lab, tmp_path):
    notebook = lab.notebook([CELL, "look.line, look.probe.variable"])
    notebook.run(0)
    picker = notebook.cell(0).locator(".tw-live")
    image = picker.locator("img")
    expect(image).to_be_visible()
    expect(picker).to_contain_text("undefined-padding on line 7")
    first = image.get_attribute("src")
    picker.locator("select").first.select_option(label="8: acc = acc + tile  # <b>not bold</b>")
    expect(picker.locator("select").last).to_contain_text("acc = addf")
    expect(image).not_to_have_attribute("src", first)
    box = image.bounding_box()
    image.hover(position={"x": 0.3 * box["width"], "y": 0.3 * box["height"]})
    expect(picker.locator(".tw-readout")).to_contain_text(re.compile(r"^\[\d, \d\] = -?\d\.\d{8}"))
    notebook.cell(0).screenshot(path=tmp_path / "picker.png")
    notebook.run(1)
    expect(notebook.cell(1)).to_contain_text("(8, 'acc')")

    notebook.reopen()
    expect(notebook.cell(0).locator("img[alt^='Inside row_sums']")).to_be_visible()
    expect(notebook.cell(0)).not_to_contain_text("model not found")
