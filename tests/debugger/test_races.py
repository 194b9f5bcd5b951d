"""Blocks that share memory, with and without something to order them."""

import numpy as np
import pytest

import tileworkbench.tile as ct

Order = ct.MemoryOrder


def ints(*sizes):
    return tuple(np.zeros(size, np.int32) for size in sizes)


def test_an_update_without_atomics_gives_both_lines(blame):
    @ct.kernel
    def total(x, out):
        old = ct.load(out, (0,), (8,))
        ct.store(out, (0,), old + ct.load(x, (ct.bid(0),), (8,)))

    blame(total, (1,), ints(32, 8))
    finding = blame(total, (4,), ints(32, 8), ("race", "ct.store"))
    assert finding.lines == (finding.line, finding.line - 1)
    assert "out[0]" in finding.message and f"line {finding.line - 1}" in finding.message


def test_two_stores_to_one_element(blame):
    @ct.kernel
    def spill(out, step):
        ct.scatter(out, ct.bid(0) * step + ct.arange(4, dtype=ct.int32), ct.bid(0))

    blame(spill, (3,), (*ints(12), 4))
    assert "out[3]" in blame(spill, (2,), (*ints(12), 3), ("race", "ct.scatter")).message


def test_reading_what_a_neighbour_writes(blame):
    @ct.kernel
    def shift(x, distance):
        tile = ct.load(x, ((ct.bid(0) + distance) % 4,), (8,))
        ct.store(x, (ct.bid(0),), tile + ct.load(x, (ct.bid(0),), (8,)))

    blame(shift, (4,), (*ints(32), 0))
    blame(shift, (4,), (*ints(32), 1), ("race", "ct.store"))


@pytest.mark.parametrize("reach", [0, 1])
def test_an_array_cut_into_tiles_in_two_ways(blame, reach):
    @ct.kernel
    def columns(x, out):
        ct.store(x, (ct.bid(0), 0), ct.ones((4, 8), ct.int32), order="F")
        ct.store(out, (0, ct.bid(0)), ct.load(x, (1, 2 * ct.bid(0) + 2 * reach * (1 - ct.bid(0))), (2, 2)))

    blame(columns, (2,), ints((5, 7), (2, 4)), *[("race", "order=")] * reach)


def test_atomics_race_only_with_plain_accesses(blame):
    @ct.kernel
    def total(out, clear: ct.Constant[bool], scope: ct.Constant):
        if clear and ct.bid(0) == 0:
            ct.store(out, (0,), ct.zeros((4,), ct.int32))
        ct.atomic_add(out, ct.arange(4, dtype=ct.int32), 1, memory_scope=scope)

    blame(total, (4,), (*ints(4), False, ct.MemoryScope.DEVICE))
    blame(total, (4,), (*ints(4), True, ct.MemoryScope.DEVICE), ("race", "ct.store"))
    blame(total, (4,), (*ints(4), False, ct.MemoryScope.BLOCK), ("race", "ct.atomic_add"))


def locked(take=Order.ACQUIRE, give=Order.RELEASE, release="after", own_lock=False):
    @ct.kernel
    def kernel(locks, out):
        which = ct.bid(0) if own_lock else 0
        while ct.atomic_cas(locks, which, 0, 1, memory_order=take) == 1:
            pass
        total = ct.load(out, (0,), (8,)) + 1
        if release == "before":
            ct.atomic_xchg(locks, which, 0, memory_order=give)
        ct.store(out, (0,), total)
        if release == "after":
            ct.atomic_xchg(locks, which, 0, memory_order=give)

    return kernel


def test_a_correct_spin_lock_is_no_finding(blame):
    blame(locked(), (6,), ints(1, 8))


@pytest.mark.parametrize(
    "flaw",
    [{"take": Order.RELAXED}, {"give": Order.RELAXED}, {"release": "before"}, {"own_lock": True}],
    ids=str,
)
def test_a_flawed_lock_is_a_race(blame, flaw):
    blame(locked(**flaw), (6,), ints(6, 8), ("race", "ct.store"))


def test_a_lock_that_is_never_released(blame):
    assert blame(locked(release="never"), (6,), ints(1, 8), ("no-progress", "while")).block == (1, 0, 0)


@pytest.mark.parametrize("step", [0, 2])
def test_a_loop_that_never_ends(blame, step):
    @ct.kernel
    def count(out, step):
        i = 0
        while i != 7:
            i += step
        ct.scatter(out, 0, i)

    blame(count, (1,), (*ints(1), step), ("no-progress", "while"), max_iterations=100)


def test_the_last_block_may_read_what_the_others_wrote(blame):
    @ct.kernel
    def total(parts, done, out, order: ct.Constant):
        ct.scatter(parts, ct.bid(0), 1)
        if ct.atomic_add(done, 0, 1, memory_order=order) == 7:
            ct.scatter(out, 0, ct.sum(ct.load(parts, (0,), (8,))))

    blame(total, (8,), (*ints(8, 1, 1), Order.ACQ_REL))
    blame(total, (8,), (*ints(8, 1, 1), Order.RELAXED), ("race", "ct.scatter(parts"))


def test_order_passes_along_a_chain_of_flags(blame):
    @ct.kernel
    def relay(x, flags):
        i = ct.bid(0)
        if i > 0:
            while ct.atomic_add(flags, i - 1, 0, memory_order=Order.ACQUIRE) == 0:
                pass
        ct.scatter(x, i, ct.gather(x, 0) + 1)
        ct.atomic_xchg(flags, i, 1, memory_order=Order.RELEASE)

    blame(relay, (5,), ints(5, 5))


def test_overlapping_arguments(blame):
    @ct.kernel
    def add(x, y, out):
        i = ct.bid(0)
        ct.store(out, (i,), ct.load(x, (i,), (8,)) + ct.load(y, (i,), (8,)))

    whole, other = ints(64, 32)
    finding = blame(add, (4,), (whole[:32], other, whole[4:36]), ("race", "ct.store"))
    assert "`x` and `out` overlap" in finding.message
    blame(add, (4,), (whole[:32], other, whole[:32]))
    blame(add, (4,), (whole[:32], other, whole[16:48]), ("race", "ct.store"))
    blame(add, (2,), (whole[:32], other, whole[16:48]))
    blame(add, (4,), (whole[::2], other, whole[1::2]))
    blame(add, (4,), (whole[:32], whole[:32], other))


@pytest.mark.parametrize("use", ["unread", "two passes", "swap", "read back", "first tile"])
def test_in_place_is_safe_only_where_the_store_comes_of_the_load(blame, use):
    @ct.kernel
    def kernel(x, out):
        i = 2 * ct.bid(0)
        if use == "unread":
            ct.store(out, (i,), ct.ones((4,), ct.int32))
        elif use == "two passes":
            total = 0
            for k in range(2):
                total += ct.sum(ct.load(x, (i + k,), (4,)))
            for k in range(2):
                ct.store(out, (i + k,), ct.load(x, (i + k,), (4,)) - total)
        elif use == "swap":
            low = ct.load(x, (i,), (4,))
            ct.store(out, (i,), ct.load(x, (i + 1,), (4,)))
            ct.store(out, (i + 1,), low)
        elif use == "read back":
            ct.store(out, (i,), ct.ones((4,), ct.int32))
            ct.store(out, (i + 1,), ct.load(x, (i,), (4,)))
        else:
            ct.store(out, (i,), ct.load(x, (0,), (4,)))

    (x,) = ints(24)
    blame(kernel, (3,), (x, x), *[("race", "ct.store(out, (i,)")] * (use not in ("unread", "two passes")))


@ct.kernel
def place(keys, values, out):
    key, value = ct.load(keys, (ct.bid(0),), (4,)), ct.load(values, (ct.bid(0),), (4,))
    ct.scatter(out, key, value, mask=value >= 0)


@pytest.mark.parametrize(
    ("keys", "values", "clash"),
    [
        ([3, 1, 2, 0], [1, 2, 3, 4], False),
        ([3, 1, 2, 1], [1, 2, 3, 4], True),
        ([3, 1, 2, 1], [1, 2, 3, 2], False),
        ([3, 1, 2, 1], [1, -1, 3, 4], False),
        ([9, 1, 2, 9], [1, 2, 3, 4], False),
    ],
    ids=["distinct", "duplicate", "equal values", "masked", "out of bounds"],
)
def test_duplicate_indices_in_one_scatter(blame, keys, values, clash):
    args = np.array([7, 6, 5, 4, *keys]), np.array([0, 0, 0, 0, *values]), np.zeros(8, int)
    if finding := blame(place, (2,), args, *[("race", "ct.scatter")] * clash):
        assert "[1] and [3]" in finding.message and "out[1]" in finding.message and finding.block == (1, 0, 0)


def test_duplicate_rows_in_one_store(blame):
    @ct.kernel
    def rows(keys, x, out):
        ct.store_advanced_indexing(
            out, (ct.load(keys, (0,), (2,)), ct.Slice(0, 4)), ct.load(x, (0, 0), (2, 4))
        )

    x, out = np.arange(8).reshape(2, 4), np.zeros((3, 4), int)
    blame(rows, (1,), (np.array([2, 0], np.int32), x, out))
    blame(rows, (1,), (np.array([2, 2], np.int32), x, out), ("race", "store_advanced"))
