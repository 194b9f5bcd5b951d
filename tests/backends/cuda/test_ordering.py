import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import interpreter, runtime
from tileworkbench.ir import thread_ops
from tileworkbench.ir.rewriter import rewrite, rule

ACQUIRE, RELEASE = ct.MemoryOrder.ACQUIRE, ct.MemoryOrder.RELEASE


def test_an_update_in_place_needs_no_barrier(agrees, count):
    @ct.kernel
    def increment(x):
        ct.store(x, 0, ct.load(x, 0, (4096,)) + 1)

    assert not count(agrees(increment, (1,), torch.randn(4096)), thread_ops.barrier)


def test_reading_what_other_threads_stored_needs_one(agrees, count):
    @ct.kernel
    def reverse(x, out):
        ct.store(x, 0, ct.arange(4096, dtype=ct.int32))
        ct.store(out, 0, ct.gather(x, 4095 - ct.arange(4096, dtype=ct.int32)))

    x = torch.zeros(4096, dtype=torch.int32)
    assert count(agrees(reverse, (1,), x, x.long()), thread_ops.barrier) == 1


def test_a_lock_protects_a_tile(agrees):
    @ct.kernel
    def locked(lock, total):
        while ct.atomic_cas(lock, 0, 0, 1, memory_order=ACQUIRE) == 1:
            pass
        ct.store(total, 0, ct.load(total, 0, (2048,)) + ct.bid(0))
        ct.atomic_xchg(lock, 0, 0, memory_order=RELEASE)

    agrees(locked, (5,), torch.zeros(1, dtype=torch.int32), torch.zeros(2048, dtype=torch.int32))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64, torch.float16, torch.float32, torch.float64])
def test_an_atomic_happens_once_and_all_threads_get_its_result(agrees, dtype):
    @ct.kernel
    def take(counters, x, out):
        old = ct.atomic_add(counters, ct.arange(4, dtype=ct.int32), 3)
        ct.store(out, (0, 0), ct.load(x, (0, 0), (4, 1024)) + old[:, None])

    x = torch.ones(4, 1024, dtype=dtype)
    agrees(take, (1,), torch.arange(4).to(dtype), x, torch.zeros_like(x))


def test_only_earlier_writes_make_a_release():
    @ct.kernel
    def publish(x, flag, WRITES: ct.Constant[bool]):
        tile = ct.load(x, 0, (64,))
        if WRITES:
            ct.store(x, 0, tile + 1)
        ct.atomic_add(flag, 0, ct.sum(tile))

    x = torch.zeros(64)
    texts = [tw.compile(publish, (x, x, writes), backend="cuda").cuda for writes in (False, True)]
    assert [".release.gpu" in text for text in texts] == [False, True]
    assert not any("fence" in text for text in texts)


def test_atomics_on_a_tile_share_one_fence():
    @ct.kernel
    def publish(x, flags):
        ct.store(x, 0, ct.zeros((64,), x.dtype))
        ct.atomic_add(flags, ct.arange(1024, dtype=ct.int32), 1.0, memory_order=RELEASE)

    text = tw.compile(publish, (torch.zeros(64), torch.zeros(1024)), backend="cuda").cuda
    assert text.count("fence.acq_rel.gpu") == 1 and ".release" not in text


def test_the_interpreter_finds_each_missing_barrier():
    @ct.kernel
    def turn(x, out, times):
        tile = ct.load(x, (0, 0), (64, 64))
        for _ in range(times):
            tile = tile + tile.transpose()
        ct.store(out, (0, 0), tile)

    args = torch.randn(64, 64), torch.zeros(64, 64), 2
    function = tw.compile(turn, args, backend="cuda").stages[-1].function
    barriers = [op for op in function.ops if op.spec is thread_ops.barrier]
    assert len(barriers) == 2
    for dropped in barriers:
        broken = rewrite(
            function, [rule(thread_ops.barrier)(lambda op, _, it=dropped: () if op is it else None)]
        )
        with pytest.raises(interpreter.Fault, match="no barrier since") as caught:
            interpreter.run(broken, (1,), *runtime.host_arguments(turn, args))
        assert caught.value.kind == "race" and "transpose" in caught.value.loc.source()


def test_the_interpreter_finds_a_copy_that_is_read_too_soon():
    @ct.kernel
    def square(x, out):
        acc = ct.zeros((32, 32), ct.float32)
        for k in range(x.shape[0] // 32):
            acc = ct.mma(ct.load(x, (0, k), (32, 32)), ct.load(x, (k, 0), (32, 32)), acc)
        ct.store(out, (0, 0), acc)

    args = torch.randn(128, 128).half(), torch.zeros(32, 32)
    function = tw.compile(square, args, backend="cuda").stages[-1].function
    hasty = rewrite(
        function, [rule(thread_ops.await_copies)(lambda op, _: op.replace(pending=op["pending"] + 1))]
    )
    with pytest.raises(interpreter.Fault, match="still on its way"):
        interpreter.run(hasty, (1,), *runtime.host_arguments(square, args))


@ct.kernel
def bump(x, out, old, new):
    number = ct.load(old, ct.bid(0), (1,))
    ct.store(new, ct.bid(0), number + 1)
    ct.store(out, ct.bid(0), ct.load(x, ct.bid(0), (8192,)) * number)


@ct.kernel
def less_first(x, out):
    ct.store(out, ct.bid(0), ct.load(x, ct.bid(0), (8192,)) - ct.load(x, ct.bid(0) * 8192, (1,)))


def test_a_store_waits_for_threads_that_may_be_reading_its_array_under_another_name(count):
    x = torch.empty(8192, device="meta")
    for kernel, args in (bump, (x,) * 4), (less_first, (x, x)):
        assert count(tw.compile(kernel, args, backend="cuda"), thread_ops.barrier) == 1


@pytest.mark.gpu
def test_work_in_place_is_safe_with_one_array_passed_twice():
    x, numbers = torch.ones(4096 * 8192, device="cuda"), torch.ones(4096, device="cuda")
    with runtime.compile_options(backend="cuda", fallback=False):
        ct.launch(None, (4096,), bump, (x, x, numbers, numbers))
        assert (x == 1).all() and (numbers == 2).all()
        ct.launch(None, (4096,), less_first, (x, x))
    assert not x.any()
