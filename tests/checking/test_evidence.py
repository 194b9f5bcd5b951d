"""Which launches a check judges, and what it makes of outputs that they did not write."""

import contextlib
import weakref

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import checking, runtime

STALE = "an output that this run's launches did not write"
SPOILED = "a reference that reads what the kernel overwrote"


def cell():
    return runtime.observe(checking.Evidence())


@pytest.fixture(params=[contextlib.nullcontext, cell], ids=["script", "cell"])
def anywhere(request):
    with request.param():
        yield


@ct.kernel
def double(x, out):
    ct.store(out, (ct.bid(0),), 2 * ct.load(x, (ct.bid(0),), (16,)))


@ct.kernel
def forgetful(x, out):
    out = 2 * ct.load(x, (ct.bid(0),), (16,))  # noqa: F841


@ct.kernel
def absolute(x):
    ct.store(x, (ct.bid(0),), ct.abs(ct.load(x, (ct.bid(0),), (16,))))


@ct.kernel
def place(x, places, out):
    ct.scatter(out, ct.load(places, (ct.bid(0),), (16,)), ct.load(x, (ct.bid(0),), (16,)))


@ct.kernel
def fill(out, value):
    ct.store(out, (ct.bid(0),), ct.full((16,), value, out.dtype))


@ct.kernel
def one_tile(x, out, i):
    ct.store(out, (i,), 2 * ct.load(x, (i,), (16,)))


def rounded_product(kernels, a):
    out = torch.empty_like(a)
    ct.launch(None, (1, 1), kernels.matmul, (a, a, out, 64, True))
    return out


def names(check):
    return [launch.name for launch in check.launches]


def test_it_names_the_variable_and_the_launch(anywhere, randn):
    x, twice = randn(64), randn(64)
    ct.launch(None, (4,), double, (x, twice))
    check = tw.check((twice, twice[:8]), (2 * x, 2 * x[:8]))
    assert check.status == "passed" and [each.name for each in check.outputs] == ["twice", "twice[:8]"]
    assert "Judged 1 launch: double on grid (4,)." in check.summary


def test_unrelated_launches_change_nothing(anywhere, kernels, randn):
    a, x, short = randn(64, 64), randn(64), randn(64)
    product = rounded_product(kernels, a)
    short.copy_(2 * x)
    ct.launch(None, (3,), double, (x, short))
    shifted = product + 1

    def summaries():
        return tw.check(product, lambda: a @ a).summary, tw.check(short, 2 * x).summary

    first = summaries()
    for _ in range(70):
        ct.launch(None, (1,), double, (randn(16), randn(16)))
    assert summaries() == first and "TF32" in first[0] and first[1].startswith("Check failed")
    assert names(tw.check(shifted, lambda: a @ a + 1)) == ["matmul"]


@pytest.mark.parametrize(
    ("kernel", "grid"), [(forgetful, (4,)), (double, (0,))], ids=["no store", "no blocks"]
)
def test_a_launch_that_never_touches_its_output_fails(anywhere, randn, kernel, grid):
    x, out = randn(64), randn(64)
    ct.launch(None, (4,), double, (x, out))
    ct.launch(None, grid, kernel, (x, out))
    assert tw.check(out, lambda: 2 * x).problem == STALE
    assert tw.check(out.cpu() + 1, 2 * x + 1).problem == STALE


def test_a_launch_that_misses_the_array_does_not_inherit_earlier_values(anywhere, kernels, randn):
    @ct.kernel
    def beside(x, out):
        ct.scatter(out, 64 + ct.arange(64, dtype=ct.int32), 2 * ct.load(x, (0,), (64,)))

    x, out = randn(64), randn(64)
    ct.launch(None, (4,), double, (x, out))
    ct.launch(None, (1,), beside, (x, out))
    assert tw.check(out, 2 * x).outputs[0].unwritten == 64


def test_what_an_earlier_cell_wrote_is_never_green(randn):
    x, out, other = randn(64), randn(64), randn(64)
    with cell():
        ct.launch(None, (4,), double, (x, out))
    with cell():
        assert tw.check(out, 2 * x).doubts == ["an output of an earlier cell"]
        assert tw.check(out, 2 * x, launches=[double]).status == "passed"
        ct.launch(None, (4,), fill, (other, 1.0))
        assert tw.check(out, 2 * x).problem == tw.check(out * 1, 2 * x).problem == STALE


def test_in_a_cell_some_launch_must_be_behind_the_output(device):
    with cell():
        x, out = torch.rand(64, device=device), torch.rand(64, device=device)
        ct.launch(None, (4,), double, (x, out))
        by_torch = x + x + 1
        assert tw.check(by_torch, 2 * x + 1).problem == STALE
        assert tw.check(by_torch, 2 * x + 1, launches=[]).status == "passed"


def test_a_scatter_must_reach_every_element_that_nothing_else_explains(anywhere, randn, device):
    x, out, order = randn(64), randn(64), torch.randperm(64, device=device)
    for blocks, problem in ((4, ""), (1, "elements that no block wrote")):
        ct.launch(None, (blocks,), place, (x, order, out))
        assert tw.check(out, lambda: x[order.argsort()]).problem == problem
    recycled = x[order.argsort()]
    expected = recycled.clone()
    ct.launch(None, (2,), place, (x, order, recycled))
    assert tw.check(recycled, expected).outputs[0].unwritten == 32 and not tw.check(recycled, expected)


def test_a_scatter_may_update_a_cache_or_write_over_a_background(anywhere, randn, device):
    old, new, places = randn(64), randn(16), torch.arange(0, 64, 4, device=device)
    cache, sparse = old.clone(), randn(64)
    ct.launch(None, (1,), place, (new, places, cache))
    assert tw.check(cache, lambda: old.index_copy(0, places, new)).status == "passed"
    ct.launch(None, (4,), fill, (sparse, -1.0))
    ct.launch(None, (1,), place, (new, places, sparse))
    check = tw.check(sparse, lambda: torch.full_like(sparse, -1).index_copy(0, places, new))
    assert check.status == "passed" and names(check) == ["fill", "place"]


def test_a_cell_keeps_the_indices_that_a_scatter_used(randn, device):
    x, order = randn(64), torch.randperm(64, device=device)
    expected = x[order.argsort()]
    out, half = expected.clone(), torch.cat([order[:32], order[:32]])
    with cell():
        ct.launch(None, (4,), place, (torch.cat([x[:32], x[:32]]), half, out))
        half.copy_(order)
        assert tw.check(out, expected).outputs[0].unwritten == 32


def test_one_value_left_by_an_earlier_launch_is_no_background(anywhere, randn):
    out = randn(64)
    ct.launch(None, (4,), fill, (out, 3.0))
    ct.launch(None, (2,), fill, (out, 3.0))
    assert not tw.check(out, torch.full((64,), 3.0))


def test_stale_scratch_between_two_kernels_is_never_green(anywhere, randn):
    x, scratch, out = randn(64), randn(64), randn(64)
    for kernel, blocks, status in ((double, 4, "passed"), (double, 3, "suspect"), (forgetful, 4, "failed")):
        ct.launch(None, (blocks,), kernel, (x, scratch))
        ct.launch(None, (4,), double, (scratch, out))
        assert tw.check(out, lambda: 4 * x).status == status


def test_a_reference_may_not_read_what_the_kernel_overwrote(anywhere, randn):
    x, array = randn(64), np.linspace(-1, 1, 64, dtype=np.float32)
    start = x.clone()
    ct.launch(None, (4,), absolute, (x,))
    ct.launch(None, (4,), absolute, (array,))
    assert tw.check(x, lambda: x.relu()).problem == tw.check(x, x.relu()).problem == SPOILED
    assert tw.check(array, lambda: np.maximum(array, 0)).problem == SPOILED
    assert tw.check(x, x).problem == tw.check(x, lambda: x).problem == "a reference that is the output itself"
    assert tw.check(x, lambda: torch.zeros_like(x).add_(start.abs()).to(x)).status == "passed"
    assert tw.check(x, start.abs().view(x.shape)).status == "passed" and torch.equal(x, start.abs())


def test_swapped_arguments_fail(anywhere, randn, device):
    x, out = randn(64), torch.zeros(64, device=device)
    ct.launch(None, (4,), double, (out, x))
    assert tw.check(out, lambda: 2 * x).problem == SPOILED


def test_views_of_one_buffer_are_told_apart(anywhere, randn):
    both = randn(64, 2)
    ct.launch(None, (4,), double, (both[:, 0], both[:, 1]))
    assert tw.check(both[:, 1], lambda: 2 * both[:, 0]).status == "passed"


def test_an_update_in_place_that_had_nothing_to_do_is_suspect(randn):
    x = randn(64).abs()
    expected = x.clone()
    with cell():
        ct.launch(None, (1,), absolute, (x,))
        assert tw.check(x, expected).doubts == ["an output that was right before the launch"]


def test_atomic_sums_need_a_zeroed_output(anywhere, kernels, randn, device):
    x, total = randn(64), torch.zeros(1, device=device)
    ct.launch(None, (4,), kernels.atomic_total, (x, total, 16))
    assert tw.check(total, lambda: x.sum()).status == "passed"
    ct.launch(None, (4,), kernels.atomic_total, (x, total, 16))
    check = tw.check(total, lambda: x.sum())
    assert not check and "zeroed" in check.summary
    total.zero_()
    ct.launch(None, (4,), kernels.atomic_total, (x, total, 16))
    assert tw.check(total, lambda: x.sum()).status == "passed"


def test_torch_code_may_follow_the_launch(anywhere, kernels, randn):
    def layer(a):
        return rounded_product(kernels, a).relu()

    a, x, out = randn(64, 64), randn(64), randn(64)
    check = tw.check(layer(a), lambda: (a @ a).relu(), launches=None)
    assert names(check) == ["matmul"] and check.passed and not check.comparable
    ct.launch(None, (3,), double, (x, out))
    out[48:] = 2 * x[48:]
    assert tw.check(out, lambda: 2 * x).status == "passed"


def test_it_can_be_told_the_launches(anywhere, kernels, randn):
    x, out, made = randn(64), randn(64), []
    with runtime.observe(made.append):
        ct.launch(None, (4,), double, (x, out))
        ct.launch(None, (1,), kernels.add, (x, x, out, 16))
    assert not tw.check(out, 2 * x)
    for told in (made, [double, kernels.add], ["double", "add"]):
        check = tw.check(out, 2 * x, launches=told)
        assert check.status == "passed" and names(check) == ["double", "add"]
    with pytest.raises(ValueError, match="names fill"):
        tw.check(out, 2 * x, launches=fill)
    with pytest.raises(TypeError, match="kernels, their names or launches"):
        tw.check(out, 2 * x, launches=[3])


class Doubling(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, kernels):
        ctx.save_for_backward(x)
        ctx.add, out = kernels.add, torch.empty_like(x)
        ct.launch(None, (4,), double, (x.detach(), out))
        return out

    @staticmethod
    def backward(ctx, gradient):
        out = torch.empty_like(ctx.saved_tensors[0])
        ct.launch(None, (4,), ctx.add, (gradient, gradient, out, 16))
        return out, None


def test_a_gradient_is_judged_by_the_launches_of_the_backward_pass(kernels, randn):
    x, weights = randn(64).requires_grad_(), randn(64)
    with cell():
        Doubling.apply(x, kernels).backward(weights)
        check = tw.check(x.grad, lambda: torch.autograd.grad(2 * x, x, weights)[0])
    assert check.status == "passed" and names(check)[-1] == "add" and not check.comparable


def test_a_cell_lets_go_of_old_launches(randn):
    x = randn(16)
    with cell():
        ct.launch(None, (1,), double, (x, first := randn(16)))
        first = weakref.ref(first.untyped_storage())
        for value in range(70):
            ct.launch(None, (1,), fill, (x, float(value)))
        assert first() is None


def test_a_cell_remembers_every_launch_that_wrote_a_part(randn):
    x, out = randn(80 * 16), randn(80 * 16)
    with cell():
        for i in range(80):
            ct.launch(None, (1,), one_tile, (x, out, i))
        assert tw.check(out, lambda: 2 * x).status == "passed"
    assert tw.check(out, lambda: 2 * x).status == "suspect"  # the history has only the last 64


def test_lists_of_inputs_and_of_outputs_are_told_apart(anywhere, randn):
    @ct.kernel
    def each(xs, outs):
        ct.store(outs[ct.bid(0)], (0,), 2 * ct.load(xs[ct.bid(0)], (0,), (16,)))

    xs, outs = [randn(16), randn(16)], [randn(16), randn(16)]
    for blocks, statuses in ((2, ["passed", "passed"]), (1, ["passed", "failed"])):
        ct.launch(None, (blocks,), each, (xs, outs))
        check = tw.check(outs, lambda: [2 * x for x in xs])
        assert [output.status for output in check.outputs] == statuses


def test_bools_and_views_of_another_width_are_traced(anywhere, randn):
    @ct.kernel
    def positive(x, out):
        at = ct.bid(0) * 16 + ct.arange(16, dtype=ct.int32)
        ct.scatter(out, at, ct.gather(x, at) > 0)

    x = randn(64)
    signs, twice = x > 0, 2 * x
    ct.launch(None, (3,), positive, (x, signs))
    ct.launch(None, (3,), double, (x, twice))
    assert tw.check(signs, x > 0).outputs[0].unwritten == 16
    assert tw.check(twice.view(torch.uint8), (2 * x).view(torch.uint8)).outputs[0].unwritten == 64


def test_only_the_part_that_an_index_picks_counts(anywhere, randn):
    arrays, padded = {"x": randn(64), "out": randn(64)}, randn(80)
    ct.launch(None, (4,), double, (arrays["x"], arrays["out"]))
    ct.launch(None, (4,), double, (arrays["x"], padded))
    assert tw.check(arrays["out"], 2 * arrays["x"]).status == "passed"
    assert tw.check(padded[:64] + 1, 2 * arrays["x"] + 1).status == "passed"


def test_a_value_that_is_computed_after_the_launch_is_no_reference_either(randn):
    x = randn(64)
    early = x.abs()
    ct.launch(None, (4,), absolute, (x,))
    late = x.relu()
    assert tw.check(x, late).problem == SPOILED and tw.check(x, early).status == "passed"


def test_a_reference_that_runs_the_same_kernel_proves_nothing(randn):
    def twice(x):
        ct.launch(None, (4,), double, (x, out := torch.empty_like(x)))
        return out

    x = randn(64)
    assert tw.check(twice(x), lambda: twice(x)).doubts == ["a reference that runs the same kernel"]


def test_a_cell_in_which_no_kernel_ran_is_not_green(randn):
    x = randn(64)
    with cell():
        assert tw.check(x + x, lambda: 2 * x).doubts == ["no launch behind the output"]


def test_reading_the_output_in_place_of_an_input_is_suspect(anywhere, randn):
    @ct.kernel
    def typo(x, out):
        ct.store(out, (ct.bid(0),), ct.load(out, (ct.bid(0),), (16,)))

    x, out = randn(64), randn(64)
    ct.launch(None, (4,), double, (x, out))
    ct.launch(None, (4,), typo, (x, out))
    assert tw.check(out, lambda: 2 * x).status == "suspect"


@ct.kernel
def peaks(x, out):
    ct.atomic_max(out, ct.arange(16, dtype=ct.int32), ct.load(x, (ct.bid(0),), (16,)))


def test_atomics_onto_an_output_that_was_right_are_never_green(anywhere, kernels, randn):
    x, total = (100 * randn(64) - 300).int(), randn(1)
    out = torch.empty_like(x[:16])
    for blocks, refill, status in ((4, True, "passed"), (2, False, "suspect"), (4, True, "passed")):
        if refill:
            out.fill_(-(10**6))
        ct.launch(None, (blocks,), peaks, (x, out))
        assert tw.check(out, lambda: x.view(4, 16).amax(0)).status == status
    expected = total.clone()
    ct.launch(None, (4,), kernels.atomic_total, (zeros := 0 * randn(64), total, 16))
    assert tw.check(total, lambda: expected + zeros.sum()).status == "suspect"


def test_atomics_may_gather_a_result_over_several_launches(anywhere, randn):
    x = (100 * randn(64)).int()
    out = torch.zeros_like(x[:16])
    for half in x.chunk(2):
        ct.launch(None, (2,), peaks, (half, out))
    check = tw.check(out, lambda: x.view(4, 16).amax(0).relu())
    assert check.status == "passed", check.summary


def test_a_second_attempt_in_place_must_do_the_work_itself(anywhere, randn):
    start = randn(64)
    x = start.clone()
    for blocks, refill, status in ((4, True, "passed"), (2, False, "suspect"), (4, True, "passed")):
        if refill:
            x.copy_(start)
        ct.launch(None, (blocks,), absolute, (x,))
        assert tw.check(x + 1, lambda: start.abs() + 1).status == status
        assert tw.check(x, lambda: start.abs()).status == status


@pytest.mark.parametrize("missed", [0, -1])
@pytest.mark.parametrize("by_view", [False, True], ids=["by a scalar", "by a view"])
def test_a_slice_that_a_second_loop_missed_is_suspect(anywhere, randn, by_view, missed):
    x, out = randn(5, 16), randn(5, 16)

    def loop(rows):
        for i in rows:
            args = (x[i], out[i], 0) if by_view else (x.view(-1), out.view(-1), i)
            ct.launch(None, (1,), one_tile, args)
        return tw.check(out, lambda: 2 * x)

    assert [loop(range(5)).status for _ in range(2)] == ["passed"] * 2
    check = loop([i for i in range(5) if i != missed % 5])
    assert check.doubts == ["a part that is left from an earlier round"]
    assert f"[{missed % 5}, :]" in check.summary


def test_a_loop_is_counted_past_the_end_of_the_history(randn):
    x, out = randn(48), randn(48)
    for i in range(3 * 23):
        ct.launch(None, (1,), one_tile, (x, out, i % 3))
    assert tw.check(out, 2 * x).status == "passed"
    for i in range(2):
        ct.launch(None, (1,), one_tile, (x, out, i))
    assert tw.check(out, 2 * x).status == "suspect"


def test_a_workspace_may_be_larger_than_its_job(anywhere, randn):
    x, workspace = randn(64), randn(100)
    ct.launch(None, (4,), double, (x, workspace))
    assert tw.check(workspace[: len(x)] + 1, lambda: 2 * x + 1).status == "passed"
    recycled = workspace.clone()
    ct.launch(None, (3,), double, (x[:48], workspace))
    assert tw.check(workspace[: len(x)] + 1, lambda: 2 * x + 1).status == "suspect"
    ct.launch(None, (3,), double, (x, recycled))
    assert tw.check(recycled[: len(x)] + 1, lambda: 2 * x + 1).status == "suspect"


def test_a_script_says_when_it_cannot_tell_what_a_scatter_wrote(randn, device):
    x = randn(64)
    out = x.clone()
    ct.launch(None, (1,), place, (x, torch.arange(16, device=device), out))
    assert tw.check(out, x).doubts == ["unknown stores"]


def test_a_cell_sees_sums_into_empty_memory_inside_a_function(kernels, randn):
    def new_empty(x):  # memory that happens to hold zeros
        return x.new_zeros(1)

    def by_luck(x):
        total = new_empty(x)
        ct.launch(None, (4,), kernels.atomic_total, (x, total, 16))
        return total

    def cleared(x):
        total = new_empty(x)
        total.zero_()
        ct.launch(None, (4,), kernels.atomic_total, (x, total, 16))
        return total

    def by_branch(x, split):
        if split:
            total = x.new_zeros(1)
        else:
            total = new_empty(x)
        ct.launch(None, (4,), kernels.atomic_total, (x, total, 16))
        return total

    x = randn(64)
    with cell():
        assert tw.check(by_branch(x, True), lambda: x.sum()).status == "passed"
        assert tw.check(by_luck(x), lambda: x.sum()).doubts == ["sums into memory that was not zeroed"]
        assert tw.check(cleared(x), lambda: x.sum()).status == "passed"
