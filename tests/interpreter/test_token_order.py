"""The check of token order accepts what the pass `tokens` writes, and finds each dependency that is cut."""

import numpy as np
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import interpreter, runtime
from tileworkbench.ir import ops, types
from tileworkbench.passes import Pass, rule


def cut(spec):
    @rule(spec)
    def forget(op, rewriter):
        return op.replace(token=rewriter.emit(ops.make_token, type=types.token))

    return Pass.from_rules("cut", "Forgets what an op waits for.", forget, after="legalize")


def gap(kernel, *passes, args=None):
    args = args or (np.arange(64, dtype=np.int32), np.zeros(64, np.int32))
    function = tw.compile(kernel, args, extra_passes=passes, planning=False).function
    order = interpreter.TokenOrder(function, 2)
    interpreter.run(function, (2,), *runtime.host_arguments(kernel, args), monitor=order, output=len)
    return order.gap()


@ct.kernel
def read_after_write(x, y):
    ct.store(x, ct.bid(0), ct.ones((4,), ct.int32))
    ct.scatter(y, ct.bid(0), ct.gather(x, 4 * ct.bid(0) + 3))


@ct.kernel
def write_after_read(x, y):
    old = ct.load(x, ct.bid(0), 4)
    if ct.bid(0) == 1:
        ct.scatter(x, 5, 0)
    ct.store(y, ct.bid(0), old)


@ct.kernel
def across_iterations(x, y):
    for i in range(x.shape[0] // 16):
        if i == 3:
            break
        ct.store(x, 8 * ct.bid(0) + i + 1, ct.load(x, 8 * ct.bid(0) + i, 4))


@ct.kernel
def release(x, y):
    ct.store(x, ct.bid(0), ct.ones((4,), ct.int32))
    ct.atomic_xchg(y, 0, 1, memory_order=ct.MemoryOrder.RELEASE)


@ct.kernel
def acquire(x, y):
    ct.atomic_xchg(y, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE)
    ct.store(x, ct.bid(0), ct.ones((4,), ct.int32))


@ct.kernel
def atomics(x, y):
    ct.atomic_add(x, 0, 1, memory_order=ct.MemoryOrder.RELAXED)
    ct.atomic_add(y, 0, 1, memory_order=ct.MemoryOrder.RELAXED)


@ct.kernel
def prints(x, y):
    print(1)
    print(2)


@pytest.mark.parametrize(
    ("kernel", "spec", "reason"),
    [
        (read_after_write, ops.load_ptr_tko, "same elements of `x`"),
        (write_after_read, ops.store_ptr_tko, "same elements of `x`"),
        (across_iterations, ops.load_view_tko, "same elements of `x`"),
        (release, ops.atomic_rmw_tko, "release"),
        (acquire, ops.store_view_tko, "acquire"),
        (atomics, ops.atomic_rmw_tko, "atomic operations"),
        (prints, ops.print_tko, "prints"),
    ],
)
def test_a_cut_dependency_is_found(kernel, spec, reason):
    assert gap(kernel) is None
    found = gap(kernel, cut(spec))
    assert found.later.spec is spec and reason in found.reason
    assert f"at line {found.later.loc.line} does not wait for" in str(found)


def test_accesses_to_different_elements_need_no_order():
    @ct.kernel
    def interleaved(x, y):
        evens = 2 * ct.arange(4, dtype=ct.int32) + 8 * ct.bid(0)
        ct.scatter(x, evens, 0)
        ct.scatter(x, evens + 1, 1)

    assert gap(interleaved, cut(ops.store_ptr_tko)) is None


def test_an_array_passed_twice_is_not_blamed_on_a_pass():
    @ct.kernel
    def double(x, y):
        ct.store(y, ct.bid(0), 2 * ct.load(x, ct.bid(0), 4))

    assert gap(double, args=(np.ones(8, np.int32),) * 2) is None


def test_a_long_path_is_followed_as_far_as_the_limit():
    @ct.kernel
    def long(x, y):
        for _ in range(1000):
            ct.scatter(x, ct.bid(0), ct.gather(x, ct.bid(0)) + 1)

    assert gap(long) is None
