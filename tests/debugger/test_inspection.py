"""Looking inside a block."""

import gc
import weakref
from types import SimpleNamespace

import ipywidgets
import numpy as np
import pytest

import tileworkbench.tile as ct
from tileworkbench import debugger
from tileworkbench.display import picker as picker_module
from tileworkbench.display import tile_maps


def doubled(tile):
    return tile * 2


@ct.kernel
def row_sums(x, out):
    acc = ct.zeros((2, 4), ct.float32)
    for k in range(ct.num_tiles(x, 1, (2, 4))):
        tile = ct.load(x, (ct.bid(0), k), (2, 4))
        acc = acc + doubled(tile)  # <b>$x^$</b>
    if ct.bid(0) > 0:
        ct.store(out, (ct.bid(0),), ct.load(out, (ct.bid(0),), (2,)) + ct.sum(acc, axis=1))


LOAD, ADD, STORE = (row_sums.function.__code__.co_firstlineno + offset for offset in (4, 5, 7))
X = np.arange(60, dtype=np.float32).reshape(6, 10)


@pytest.fixture
def look():
    return debugger.inspect(row_sums, (3,), (X, np.zeros(6, np.float32)), block=1, line=LOAD)


def test_a_tile_in_each_iteration(look):
    assert [tile.label for tile in look.tiles] == ["k = 0", "k = 1", "k = 2"]
    np.testing.assert_array_equal(look.values[1], X[2:4, 4:8])
    assert [tile.undefined.sum(axis=0).tolist() for tile in look.tiles[1:]] == [[0] * 4, [0, 0, 2, 2]]
    assert [finding.kind for finding in look.findings] == ["undefined-padding"]


def test_what_the_block_touches(look):
    assert {name: str(footprint) for name, footprint in look.footprints.items()} == {
        "x": "reads [2:4, 0:10]",
        "out": "reads [2:4], writes [2:4]",
    }
    assert look.footprints["out"].written.tolist() == [False, False, True, True, False, False]


def test_choosing_a_line_an_op_or_a_variable(look):
    np.testing.assert_array_equal(look.select(line=ADD).values[1], 2 * (X[2:4, :4] + X[2:4, 4:8]))
    in_helper = look.select(line=doubled.__code__.co_firstlineno + 1)
    for other in look.select(line=ADD, op="mulf"), look.select(op=in_helper.op), in_helper:
        np.testing.assert_array_equal(other.values[0], 2 * X[2:4, :4])
    np.testing.assert_array_equal(look.select(block=2, op="tile").values[0], X[4:, :4])


def test_each_look_starts_from_the_original_arguments(look):
    for _ in range(2):
        np.testing.assert_array_equal(look.select(line=STORE).values, [2 * X[2:4].sum(axis=1)])


def test_an_op_that_the_block_never_runs(look):
    skipped = look.select(block=0, line=STORE)
    assert skipped.tiles == [] and "never runs" in repr(skipped) and skipped.png().startswith(b"\x89PNG")


def test_a_wrong_choice_lists_the_right_ones(look):
    with pytest.raises(ValueError, match=f"{LOAD}, {ADD}"):
        look.select(line=1)
    with pytest.raises(ValueError, match="acc, addf"):
        look.select(line=ADD, op="total")


def test_a_block_that_waits_for_others_sees_their_work():
    @ct.kernel
    def ticket(counter, out):
        ct.scatter(out, ct.bid(0), ct.atomic_add(counter, 0, 10))

    assert debugger.inspect(
        ticket, (4,), (np.zeros(1, np.int32), np.zeros(4, np.int32)), block=3
    ).values.tolist() == [30]


def test_the_figure_has_a_panel_per_iteration_and_array(look):
    titles = [axes.get_title("left").partition("\n")[0] for axes in look.figure().axes]
    assert [title for title in titles if title] == ["k = 0", "k = 1", "k = 2", "x: 6 × 10", "out: 6"]


def test_the_picker_follows_its_controls(look):
    picker = look.widget()
    first = picker.image.value
    picker.iteration.value = 2
    assert picker.image.value != first
    picker.line.value = (__file__, ADD)
    picker.block[0].value = 2
    assert (picker.inspection.line, picker.inspection.block) == (ADD, (2, 0, 0))
    np.testing.assert_array_equal(look.values, look.select(block=2, line=ADD).values)
    np.testing.assert_array_equal(look.tile.values, look.values[2])
    bundle = picker.inspection._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle and "<img" in bundle["text/html"]
    assert bundle["text/plain"].startswith("Inside row_sums")


@ct.kernel
def copy(x, out, SHAPE: ct.Constant):
    tile = ct.load(x, (0, 0), SHAPE)
    ct.store(out, (0, 0), tile)


@pytest.mark.parametrize(
    ("numbers", "dtype"),
    [
        ([12348, 12349, 12350, 12351], np.int32),
        ([12348, 12349, 12350, 12351], np.float32),
        ([1.00001, 1.00002, 0.5, 2], np.float32),
        ([200, 255, 0, 127], np.uint8),
        ([-56, -1, 0, 127], np.int8),
        ([2**63 + 1, 2**63 + 2, 0, 1], np.uint64),
    ],
)
def test_numbers_show_as_the_kernel_means_them(numbers, dtype):
    x = np.array([numbers], dtype)
    stored = debugger.inspect(copy, (1,), (x, x.copy(), (1, 4)))
    assert stored.values.tolist() == stored.select(op="tile").values.tolist() == [x.tolist()]
    assert [text.get_text() for text in stored.figure().axes[0].texts] == list(map(str, numbers))


def test_the_pointer_reads_out_a_large_tile():
    x = np.arange(64 * 100, dtype=np.float32).reshape(64, 100)
    look = debugger.inspect(copy, (1,), (x, x.copy(), (64, 128)), op="tile")
    image, figure = look.widget().image, look.figure(0)
    figure.draw_without_rendering()
    (panel,) = tile_maps.panels(figure, look.tiles)
    for column, expected in (70, "[40, 70] = 4070.0"), (110, "[40, 110] = undefined"), (-9, ""):
        image.pointer = [
            panel.left + (column + 0.5) / 128 * panel.width,
            panel.top + 40.5 / 64 * panel.height,
        ]
        assert image.readout == expected


def live_widgets():
    gc.collect()
    return len(ipywidgets.widget._instances)


def test_a_display_leaves_nothing_behind(monkeypatch):
    monkeypatch.setattr(picker_module, "get_ipython", lambda: None)
    before = live_widgets()
    look = debugger.inspect(row_sums, (3,), (X, np.zeros(6, np.float32)))
    look._repr_mimebundle_()
    shown = live_widgets()
    look._repr_mimebundle_()
    assert live_widgets() == shown > before
    look = weakref.ref(look)
    assert live_widgets() == before and look() is None


def test_running_a_cell_again_closes_its_last_inspection(monkeypatch):
    shell = SimpleNamespace(parent_header={"metadata": {"cellId": "a"}}, execution_count=1, user_ns={})
    monkeypatch.setattr(picker_module, "get_ipython", lambda: shell)
    monkeypatch.setattr(picker_module, "_on_screen", {})
    results = [debugger.inspect(row_sums, (3,), (X, np.zeros(6, np.float32)), block=1) for _ in range(3)]
    shell.user_ns["kept"] = results[0]
    for look in results:
        shell.execution_count += 1
        look._repr_mimebundle_()
    assert results[0].select(block=2).block == results[2].select(block=2).block == (2, 0, 0)
    with pytest.raises(ValueError, match="closed"):
        results[1].select(block=2)
    assert results[1].values.shape == (1, 2)


def test_inside_a_host_function():
    def twice(x):
        for _ in range(2):
            x, given = np.zeros_like(x), x + 1
            ct.launch(None, (1,), copy, (given, x, (1, 2)))

    assert debugger.inspect(twice, (np.zeros((1, 2)),), launch=1).values.tolist() == [[[2, 2]]]
    with pytest.raises(ValueError, match="0: copy, 1: copy"):
        debugger.inspect(twice, (np.zeros((1, 2)),), launch="other")
