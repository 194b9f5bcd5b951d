"""Loads, stores and atomics do what NumPy's indexing does, and stay inside the arrays."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tileworkbench.tile as ct
from tileworkbench import interpreter
from tileworkbench.interpreter import atomics
from tileworkbench.interpreter.memory import Layout
from tileworkbench.ir import types
from tileworkbench.ir.parser import parse_function

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def transpose(x, out):
    i, j = ct.bid(0), ct.bid(1)
    ct.store(out, (j, i), ct.load(x, (j, i), (2, 4), order="F"))


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.float64])
def test_ragged_strided_arrays_are_touched_only_where_they_are(run, dtype):
    x = (np.arange(400) % 7).astype(dtype).reshape(20, 20)[1:19:2, 3:8]
    whole = np.ones((12, 30), dtype)
    expected = whole.copy()
    expected[2:7, 1:28:3] = x.T
    run(transpose, (3, 3), x, whole[2:7, 1:28:3])
    np.testing.assert_array_equal(whole, expected)


def test_slices_differ_from_block_to_block(run):
    @ct.kernel
    def segments(x, bounds, out):
        i = ct.bid(0)
        segment = x.slice(0, ct.gather(bounds, i), ct.gather(bounds, i + 1))
        ct.store(out, (i,), ct.load(segment, (0,), (4,), padding_mode=ct.PaddingMode.NEG_INF))

    x = np.arange(20.0)[::2]
    run(segments, (3,), x, np.array([0, 1, 5, 7], np.int32), out := np.zeros(12))
    assert out.tolist() == [0, *[-np.inf] * 3, 2, 4, 6, 8, 10, 12, -np.inf, -np.inf]


def test_overlapping_tiles(run):
    @ct.kernel
    def windows(x, out):
        view = x.tiled_view((4,), traversal_steps=(3,), padding_mode=ZERO)
        ct.store(out, (ct.bid(0),), view.load((ct.bid(0),)) * view.num_tiles(0))

    run(windows, (3,), np.arange(8), out := np.zeros(12, int))
    assert (out // 3).tolist() == [0, 1, 2, 3, 3, 4, 5, 6, 6, 7, 0, 0]


def test_rows_picked_by_a_tile(run):
    @ct.kernel
    def pick(x, rows, out):
        chosen = ct.load(rows, (ct.bid(0),), (2,))
        tile = ct.load_advanced_indexing(x, (chosen, ct.Slice(1, 4)), padding_mode=ZERO)
        ct.store(out, (ct.bid(0), 0), tile)

    x = np.arange(12).reshape(3, 4)
    run(pick, (2,), x, np.array([2, 0, 7, 1], np.int32), out := np.ones((4, 4), int))
    assert out.tolist() == [[9, 10, 11, 0], [1, 2, 3, 0], [0] * 4, [5, 6, 7, 0]]


def test_each_block_has_its_own_array_of_a_list(run):
    @ct.kernel
    def bump(arrays):
        x = arrays[ct.bid(0)]
        ct.store(x, (0,), ct.load(x, (0,), (4,)) + 1)
        ct.atomic_add(x, ct.arange(2, dtype=ct.int32), 10)

    arrays = [np.zeros(n, np.int32) for n in (1, 3, 4)]
    run(bump, (3,), arrays)
    assert [x.tolist() for x in arrays] == [[11], [11, 11, 1], [11, 11, 1, 1]]


def test_four_bit_floats_lie_two_to_a_byte():
    function = parse_function("""
        kernel @k(%p: tile<ptr<f4E2M1FN>>) {
          %a = make_tensor_view %p, [], [] : tensor_view<6xf4E2M1FN, strides=[1]>
          %v = make_partition_view %a : partition_view<tile=(4), tensor_view<6xf4E2M1FN, strides=[1]>>
          %zero = constant 0 : tile<i32>
          %one = constant 1 : tile<i32>
          %x, %t = load_view_tko %v, [%zero] : tile<4xf4E2M1FN>, token
          %u = store_view_tko %x, %v, [%one] : token
          return
        }""")
    whole = np.array([0x31, 0x75, 0, 0xEE], np.uint8)
    interpreter.run(function, (1,), [whole.ctypes.data], {"x": whole[:3]})
    assert whole.tolist() == [0x31, 0x75, 0x31, 0xEE]


@ct.kernel
def wild_scatter(x, neighbour, i):
    ct.scatter(x, i, 1, check_bounds=False)


@ct.kernel
def wild_offset(x, neighbour, i):
    x.get_raw_memory().store_offset(i, 1)


@ct.kernel
def wild_atomic(x, neighbour, i):
    ct.atomic_add(x, i, 1, check_bounds=False)


@ct.kernel
def wild_slice(x, neighbour, i):
    ct.store(x.slice(0, i, i + 1), (0,), ct.ones((1,), ct.int32))


@ct.kernel
def wild_tile(x, neighbour, i):
    ct.store(x, (i,), ct.ones((1,), ct.int32), check_bounds=False)


@pytest.mark.parametrize("kernel", [wild_scatter, wild_offset, wild_atomic, wild_slice, wild_tile])
@pytest.mark.parametrize("index", [-1, 8, 2**31 - 2])
def test_a_stray_write_is_an_error_even_into_another_argument(kernel, index):
    whole = np.zeros(32, np.int32)
    with pytest.raises(interpreter.Fault, match=r"(?s)out of bounds.*`x`.*test_memory.py") as caught:
        ct.launch(None, (1,), kernel, (whole[8:16], whole[16:], index))
    assert caught.value.kind == "out-of-bounds" and not whole.any()


def test_the_gaps_of_a_strided_array_are_outside_it():
    whole = np.zeros(8, np.int32)
    with pytest.raises(interpreter.Fault, match="out of bounds"):
        ct.launch(None, (1,), wild_offset, (whole[::2], whole[1::2], 3))
    assert not whole.any()


def test_a_read_only_array_is_not_written():
    x = np.zeros(4, np.int32)
    x.flags.writeable = False
    with pytest.raises(interpreter.Fault, match="read-only"):
        ct.launch(None, (1,), wild_tile, (x, np.zeros(1), 0))


def test_a_checked_tile_wholly_outside_warns_and_is_clipped():
    whole = np.zeros((3, 4), int)
    with pytest.warns(RuntimeWarning, match="tile index 1 on axis 1 lies wholly outside") as caught:
        ct.launch(None, (2, 1), transpose, (np.ones((4, 2), int), whole[:2]))
    assert caught[0].filename == __file__ and whole.sum(axis=1).tolist() == [4, 4, 0]


def test_that_warning_is_not_repeated_at_every_launch():
    with warnings.catch_warnings(record=True, action="default") as caught:
        for _ in range(3):
            ct.launch(None, (2, 1), transpose, (np.ones((4, 2), int), np.zeros((2, 4), int)))
    assert caught and len(caught) == len({str(each.message) for each in caught})


def test_a_tile_so_far_outside_that_its_place_wraps_round_is_an_error():
    @ct.kernel
    def far(x, i):
        ct.store(x, 0, ct.load(x, i, 64, padding_mode=ct.PaddingMode.ZERO))

    with pytest.raises(interpreter.Fault, match="may wrap round into the array"):
        ct.launch(None, (1,), far, (np.ones(128), 2**26 + 1))
    with pytest.warns(RuntimeWarning, match="wholly outside"):
        ct.launch(None, (1,), far, (np.ones(128), 2**31 - 1))


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 9)), max_size=3))
def test_a_layout_covers_exactly_its_elements(axes):
    whole = np.arange(100, dtype=np.int16)
    view = np.ndarray([n for n, _ in axes], np.int16, whole, 4, [2 * stride for _, stride in axes])
    covered = Layout(view, whole.ctypes.data).covers(2 * np.arange(100), 2)
    assert np.flatnonzero(covered).tolist() == np.unique(view).tolist()


SEQUENTIAL = {
    "add": lambda old, x: old + x,
    "and": lambda old, x: old & x,
    "xor": lambda old, x: old ^ x,
    "min": min,
    "umax": lambda old, x: max(old, x, key=lambda n: n % 2**32),
    "xchg": lambda old, x: x,
}


@settings(max_examples=120)
@given(
    st.sampled_from([*SEQUENTIAL, "cas"]),
    st.lists(st.tuples(st.integers(0, 2), st.integers(-2, 2), st.integers(-2, 2)), min_size=1, max_size=20),
)
def test_atomics_at_once_equal_atomics_in_turn(mode, updates):
    memory, old = [0, 1, -1], []
    cells = np.array(memory, np.int32)
    for cell, value, wanted in updates:
        old.append(found := memory[cell])
        memory[cell] = (
            (value if found == wanted else found) if mode == "cas" else SEQUENTIAL[mode](found, value)
        )
    offsets, values, expected = np.array(updates, np.int32).T
    if mode == "cas":
        seen = atomics.compare_and_swap(cells.view(np.uint32), offsets, types.i32, expected, values)
    else:
        seen = atomics.update(cells.view(np.uint32), offsets, types.i32, mode, values, want_old=True)
    assert (seen.tolist(), cells.tolist()) == (old, memory)


def test_float16_atomics_round_after_each_addition():
    @ct.kernel
    def count(total):
        ct.atomic_add(total, ct.zeros((64,), ct.int32), 1.0)

    ct.launch(None, (64,), count, (total := np.zeros(1, np.float16),))
    assert total[0] == 2048
