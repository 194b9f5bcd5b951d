"""A fault in a helper is placed in the cell that defines it, as that cell was typed."""

import re
import textwrap

import pytest

HELPER = """\
def scaled(tile):
    return tile * missing
"""
USE = """\
%%tile --expect-failure
import numpy as np

@ct.kernel
def scale(x):
    ct.store(x, (0,), scaled(ct.load(x, (0,), (4,))))

ct.launch(None, (1,), scale, (np.ones(4),))
"""
CELLS = {
    "plain": HELPER,
    "load_ext": "%load_ext tileworkbench\n" + HELPER,
    "line magic": HELPER + "%who_ls\n",
    "blank lines": "\n\n" + HELPER,
    "indented": "\n" + textwrap.indent(HELPER, "    "),
    "timed": "%%time\n\n" + HELPER,
    "tile": "%%tile\n\n" + textwrap.indent("%who_ls\n" + HELPER, "  "),
}


@pytest.mark.parametrize("typed", CELLS.values(), ids=CELLS)
def test_the_helpers_cell_and_line_are_named(run, shell, typed):
    number = shell.execution_count
    run(typed)
    ran = run(USE)
    line, text = next((n, text) for n, text in enumerate(typed.split("\n"), 1) if "missing" in text)
    # An earlier shell in this process may have had a cell of the same number.
    named = re.search(rf'File "(<cell {number}(, run \d+)?>)", line {line}, in scaled', ran.text)
    assert named, ran.text
    (source,) = (each for each in ran.run["sources"] if each["file"] == named[1])
    assert typed.rstrip().endswith(source["text"])
    ((marked, start, end, *_),) = (span for span in source["spans"] if span[3] == "error")
    assert source["text"].split("\n")[marked - source["firstLine"]] == text and text[start:end] == "missing"
