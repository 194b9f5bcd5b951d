"""Our own back end in the explorer: its stages, its CUDA and the layout view."""

import numpy as np
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import explorer
from tileworkbench.backends.cuda.layouts.layout import Layout
from tileworkbench.backends.cuda.threads.shared import Exchange
from tileworkbench.explorer import View, Workspace
from tileworkbench.explorer.accesses import shared_access
from tileworkbench.ir import types

SQUARE = np.ones((64, 64), np.float32)


@ct.kernel
def transpose(x, out):
    tile = ct.load(x, (ct.bid(0), ct.bid(1)), (32, 32))
    flipped = ct.transpose(tile)
    ct.store(out, (ct.bid(1), ct.bid(0)), flipped * 2)


@ct.kernel
def copy(x, out):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (512,)))


def ours(kernel, *args):
    return tw.compile(kernel, args, arch="sm_90", backend="cuda")


@pytest.fixture(scope="module")
def view():
    return View(ours(transpose, SQUARE, SQUARE.copy()))


def test_the_lowering_follows_the_bytecode_and_every_stage_is_linked_to_the_source(view, line_of):
    names = [stage.name for stage in view.stages]
    own = [stage.name for stage in view.compilation.stages[len(view.compilation.tile_stages) :]]
    assert names[names.index("bytecode") + 1 :] == [*own, "layout view", "CUDA C++", "PTX", "SASS"]
    assert view.opening == "Tile IR" and view.pane("CUDA C++").text == view.compilation.cuda
    product = next(row for row in view.pane("front end").rows if row.op == "mulf")
    for name in own:
        assert "mulf" in {row.op for row in view.related(product.selection, name)}
    assert any("load_vector" in row.text for row in view.related(line_of(view, "ct.load"), "CUDA C++"))
    assert not any("tileiras" in stage.purpose for stage in view.stages)


@pytest.mark.toolchain
def test_our_machine_code_leads_back_to_the_source(view, line_of):
    assert any("STG" in row.text for row in view.related(line_of(view, "ct.store"), "SASS"))
    assert {note.stage for note in view.backend().notes} == {"NVRTC"}


def test_the_choice_is_told_and_the_other_back_end_can_be_shown(view):
    assert view.notes()[0].message == "backend=cuda, because you chose it"
    workspace = Workspace()
    workspace.add(view)
    other = workspace.variant(0, backend="tileiras")
    assert workspace.views[other].overview()["backend"] == "tileiras"
    assert workspace.compare(0, other, "Tile IR").legend == ("back end tileiras", "back end cuda")
    assert workspace.compare(0, other, "CUDA C++").outcome == "Not compared: the other has no such stage."


def test_holders_and_elements_agree(view):
    for tile in tw.layout(view.compilation):
        for thread in (0, 37, 127):
            for register, index in enumerate(tile.elements(thread)):
                assert tile.holder(*index) == (thread // 32, thread % 32, register)


def test_an_accumulator_lies_as_the_tensor_cores_keep_it():
    @ct.kernel
    def product(a, out):
        tile = ct.load(a, (0, 0), (16, 16))
        acc = ct.mma(tile, tile, ct.zeros((16, 16), ct.float32))
        ct.store(out, (0, 0), acc)

    acc = tw.layout(ours(product, SQUARE.astype(np.float16), SQUARE), "acc")[0]
    for row, column in np.ndindex(16, 8):
        assert acc.holder(row, column).lane == row % 8 * 4 + column // 2


def test_a_stride_wastes_sectors():
    x = np.ones(4096, np.float32)
    (dense,), (strided,) = (tw.layout(ours(copy, each, x.copy()), "load").records() for each in (x, x[::16]))
    assert (dense["bytes"], dense["sectors"]) == (16, 16) and (strided["bytes"], strided["sectors"]) == (
        4,
        32,
    )


def test_a_transpose_has_no_bank_conflict_and_would_without_its_swizzle(view):
    shared = [tile.access for tile in tw.layout(view.compilation) if tile.name.startswith("shared")]
    assert len(shared) == 2 and all(access.cost == access.least for access in shared)
    by_rows, by_columns = Layout((), (1, 2, 4, 8, 16)), Layout((), (32, 64, 128, 256, 512))
    plain = Exchange(None, (32, 32), types.f32, by_rows, by_columns, {1 << k: 4 << k for k in range(10)})
    assert [shared_access(plain, reads=reads).cost for reads in (False, True)] == [1, 32]


def test_a_layout_is_printed_drawn_and_saved(view):
    layouts = tw.layout(view.compilation, "tile")
    assert "load of tile, line" in repr(layouts) and "<img" in layouts._repr_html_()
    static = explorer.static_html(view)
    assert layouts[0].corner()[1] in static and "__global__" in static


def test_a_tile_that_is_not_there_and_a_back_end_that_hides_its_layouts(view):
    with pytest.raises(ValueError, match=r"No tile 'tyle' .* load of tile \(line \d+\)"):
        tw.layout(view.compilation, "tyle")
    with pytest.raises(ValueError, match="backend='cuda'"):
        tw.layout(view.compilation.recompile(backend="tileiras"))


def test_an_edit_marks_one_line_of_cuda(view):
    @ct.kernel
    def transpose(x, out):
        tile = ct.load(x, (ct.bid(0), ct.bid(1)), (32, 32))
        flipped = ct.transpose(tile)
        ct.store(out, (ct.bid(1), ct.bid(0)), flipped * 3)

    edited = View(ours(transpose, SQUARE, SQUARE.copy()))
    (added,) = [row for row in edited.compare(view, "CUDA C++").rows if row.sign == "+"]
    assert "3.0f" in added.text
    assert not any(row.sign for row in edited.compare(view, "layout view").rows)
