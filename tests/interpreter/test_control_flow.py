"""Batches that split, merge and wait for each other."""

import signal
import time
import tracemalloc

import numpy as np
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import interpreter, runtime

ACQUIRE, RELEASE = ct.MemoryOrder.ACQUIRE, ct.MemoryOrder.RELEASE


def test_each_block_takes_its_own_path(run):
    def steps(start):
        n, count = start, 0
        while n != 1:
            count += 1
            if count == 40:
                break
            if n % 2 == 0:
                n = n // 2
                continue
            n = 3 * n + 1
        return count

    @ct.kernel
    def collatz(out):
        if ct.bid(0) == 5:
            return
        ct.scatter(out, ct.bid(0), steps(ct.bid(0) + 1))

    run(collatz, (30,), out := np.full(30, -1, np.int32))
    assert out.tolist() == [-1 if i == 5 else steps(i + 1) for i in range(30)]


def test_loops_of_different_lengths_carry_tiles(run):
    @ct.kernel
    def prefix(x, out):
        total = ct.zeros((1, 4), ct.int64)
        for row in range(ct.bid(0) % 2, ct.bid(0), 2):
            total = total + ct.load(x, (row, 0), (1, 4))
        ct.store(out, (ct.bid(0), 0), total)

    x = np.arange(36).reshape(9, 4)
    run(prefix, (9,), x, out := np.ones_like(x))
    np.testing.assert_array_equal(out, [x[i % 2 : i : 2].sum(axis=0) for i in range(9)])


def test_an_untaken_branch_is_never_entered(run):
    @ct.kernel
    def guarded(x):
        i = ct.bid(0)
        if i < x.shape[0]:
            ct.assert_(i < 4)
            ct.scatter(x, i, i, check_bounds=False)

    run(guarded, (9,), x := np.zeros(4, np.int32))
    assert x.tolist() == [0, 1, 2, 3]


def test_a_counter_near_the_largest_integer_does_not_wrap(run):
    @ct.kernel
    def count(out, start, stop):
        for _ in range(start, stop, 4):
            ct.atomic_add(out, 0, 1)

    run(count, (1,), out := np.zeros(1, np.int32), 2**31 - 7, 2**31 - 1)
    assert out[0] == 2


def test_block_ids_cover_a_three_dimensional_grid(run):
    @ct.kernel
    def ids(out):
        x, y, z = ct.bid(0), ct.bid(1), ct.bid(2)
        ct.scatter(out, (z, y, x), x + ct.num_blocks(0) * (y + ct.num_blocks(1) * z))

    run(ids, (2, 3, 4), out := np.zeros((4, 3, 2), np.int32))
    assert out.ravel().tolist() == list(range(24))


def test_a_spin_lock_excludes(run):
    @ct.kernel
    def add(locks, totals):
        group = ct.bid(0) % 2
        while ct.atomic_cas(locks, group, 0, 1, memory_order=ACQUIRE) == 1:
            pass
        ct.store(totals, (group,), ct.load(totals, (group,), (4,)) + ct.bid(0))
        ct.atomic_xchg(locks, group, 0, memory_order=RELEASE)

    run(add, (20,), np.zeros(2, np.int32), totals := np.zeros(8, np.int32))
    assert totals.tolist() == [90] * 4 + [100] * 4


@pytest.mark.parametrize("busy", [False, True])
def test_a_block_may_wait_for_a_later_one(run, busy):
    @ct.kernel
    def backwards(turn, order, attempts):
        while ct.atomic_add(turn, 0, 0) != ct.num_blocks(0) - 1 - ct.bid(0):
            if busy:
                ct.atomic_add(attempts, 0, 1)
                ct.atomic_add(attempts, 0, -1)
        ct.scatter(order, ct.atomic_add(turn, 0, 1), ct.bid(0))

    turn, attempts, order = np.zeros((3, 3), np.int32)
    run(backwards, (3,), turn, order, attempts)
    assert order.tolist() == [2, 1, 0]


def test_a_lock_that_is_never_released_is_an_error(run):
    @ct.kernel
    def hog(lock, out):
        attempts = 0
        while ct.atomic_cas(lock, 0, 0, 1) == 1:
            attempts += 1
        ct.scatter(out, 0, attempts)

    with pytest.raises(interpreter.Fault, match=r"(?s)never ends.*block \(1, 0, 0\).*while ct.atomic_cas"):
        run(hog, (4,), np.zeros(1, np.int32), np.zeros(1, np.int32))


def test_a_step_of_zero_is_an_error(run):
    @ct.kernel
    def stand(out, step):
        for i in range(0, 4, step):
            ct.scatter(out, i, i)

    with pytest.raises(interpreter.Fault, match="step is 0"):
        run(stand, (1,), np.zeros(4, np.int32), 0)


@ct.kernel
def endless(out):
    i = 1
    while i != 0:
        i += 2
        ct.scatter(out, 0, i)


def test_a_signal_interrupts_a_run():
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    out = np.zeros(1, np.int32)
    tw.compile(endless, (out,))
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            ct.launch(None, (1,), endless, (out,))
    finally:
        signal.signal(signal.SIGVTALRM, previous)


def test_a_deadline_stops_a_run():
    args = (np.zeros(1, np.int32),)
    function, (values, memory) = tw.compile(endless, args).function, runtime.host_arguments(endless, args)
    with pytest.raises(TimeoutError):
        interpreter.run(function, (1,), values, memory, deadline=time.monotonic() + 0.02)


def test_working_memory_does_not_grow_with_the_grid():
    @ct.kernel
    def double(x):
        ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (1024,)) * 2)

    def peak(blocks):
        x = np.ones(1024 * blocks, np.float32)
        tw.compile(double, (x,))
        tracemalloc.start()
        try:
            ct.launch(None, (blocks,), double, (x,))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(5120) < 1.1 * peak(512)


def test_each_blocks_prints_stay_together(run):
    @ct.kernel
    def talk(x):
        ct.printf("block %d: ", ct.bid(0))
        tile = ct.load(x, (ct.bid(0), 0), (2, 2))
        ct.printf("%4.1f %x 100%%\n", tile, -ct.bid(0))

    assert run(talk, (2,), np.arange(8, dtype=np.float16).reshape(4, 2)).splitlines() == [
        "block 0: [[ 0.0,  1.0], [ 2.0,  3.0]] 0 100%",
        "block 1: [[ 4.0,  5.0], [ 6.0,  7.0]] ffffffff 100%",
    ]


def test_a_failed_assertion_names_its_line_block_and_element(run):
    @ct.kernel
    def positive(x):
        ct.assert_(ct.load(x, (ct.bid(0),), (4,)) != 6, "no sixes")

    with pytest.raises(
        interpreter.Fault, match=r"(?s)no sixes \(block \(1, 0, 0\), element \[2\]\).*ct.assert_"
    ):
        run(positive, (3,), np.arange(12))
