"""Timing a cell's launches, `tw.bench` and `tw.sweep`."""

import json
import weakref

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import checking, runtime
from tileworkbench.checking import evidence
from tileworkbench.speed.timings import time_launches

QUICK = {"seconds": 0.005}


def checked(launch, actual, reference):
    with checking.observe_checks(lambda check: None):
        launch()
        return tw.check(actual, reference)


def test_timing_leaves_in_place_kernels_and_references_alone(kernels, randn, device):
    x = randn(256)
    y = x.clone()
    check = checked(lambda: ct.launch(None, (4,), kernels.increment, (x, 64)), x, lambda: y.add_(1))
    kept = x.clone()
    timing = time_launches(check.launches, check.reference, **QUICK)
    assert check.passed and torch.equal(x, kept) and torch.equal(y, kept)
    ours, theirs = timing.records()
    assert ours["low_us"] <= ours["median_us"] <= ours["high_us"] and theirs["name"] == "torch"
    if device == "cpu":
        assert ours["device"] == "interpreter" and ours["speedup"] is None and "×" not in timing.summary
    else:
        assert (
            ours["speedup"] == pytest.approx(theirs["median_us"] / ours["median_us"])
            and ours["launch_us"] > 0
        )


def test_each_timed_run_of_an_atomic_kernel_starts_from_the_users_state(kernels, randn, monkeypatch):
    x = randn(256)
    total = x.new_full((1,), 5.0)
    check = checked(lambda: ct.launch(None, (4,), kernels.atomic_total, (x, total, 64)), total, 5 + x.sum())
    starts, launch = [], runtime.launch
    monkeypatch.setattr(runtime, "launch", lambda *call: (starts.append(call[3][1].item()), launch(*call)))
    time_launches(check.launches, **QUICK)
    assert len(starts) > 1 and set(starts) == {5.0}
    assert tw.check(total, 5 + x.sum()).passed


def test_only_the_launches_behind_an_output_are_timed(kernels, randn):
    x, middle, out, other = (randn(64) for _ in range(4))

    def launch():
        ct.launch(None, (4,), kernels.add, (x, x, out, 16))  # an earlier attempt
        for _ in range(50):
            ct.launch(None, (1,), kernels.scatter_double, (x, middle, 64))
        ct.launch(None, (1,), kernels.increment, (other, 64))
        ct.launch(None, (1,), kernels.add, (middle, x, out, 64))

    assert [run.name for run in checked(launch, out, 3 * x).launches] == ["scatter_double", "add"]


def test_a_launch_that_made_the_references_input_is_not_timed(kernels, randn):
    x, middle, out = (randn(64) for _ in range(3))

    def launch():
        ct.launch(None, (1,), kernels.scatter_double, (x, middle, 64))
        ct.launch(None, (1,), kernels.add, (middle, x, out, 64))

    assert [run.name for run in checked(launch, out, lambda: middle + x).launches] == ["add"]
    assert len(checked(launch, out, lambda: 3 * x).launches) == 2


def test_a_cells_loop_does_not_keep_every_output_alive(kernels, randn, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_BYTES", 4096)
    x, outputs = randn(256), weakref.WeakValueDictionary()
    with checking.observe_checks(lambda check: None):
        for i in range(20):
            outputs[i] = out = randn(256)
            ct.launch(None, (1,), kernels.add, (x, x, out, 256))
        assert len(outputs) == evidence.FEWEST_HELD


def test_what_is_timed_is_what_was_checked():
    step = 1.0

    @ct.kernel
    def fill(out):
        ct.store(out, (0,), ct.full((4,), step, ct.float32))

    out = torch.empty(4)
    with runtime.compile_options(disabled_passes=["fold"]):
        check = checked(lambda: ct.launch(None, (1,), fill, (out,)), out, torch.ones(4))
    assert time_launches(check.launches, **QUICK).seconds
    assert {compilation.disabled_passes for compilation in fill._compilations.values()} == {("fold",)}
    step = 2.0
    assert "Not timed" in time_launches(check.launches).summary


def test_what_callables_change_is_put_back(randn):
    box = {"tensor": randn(8)}
    weight, array = randn(8).requires_grad_(), np.zeros(8)
    kept, state = box["tensor"].clone(), torch.get_rng_state()
    candidates = {
        "view": lambda: box["tensor"][2:].mul_(2),
        "out": lambda: torch.add(kept, 1, out=box["tensor"]),
        "numpy": lambda: np.add(array, 1, out=array),
        "backward": lambda: weight.sum().backward(),
        "random": lambda: torch.rand(4),
    }
    assert tw.bench(candidates, **QUICK).passed
    assert torch.equal(box["tensor"], kept) and not array.any() and weight.grad is None
    assert torch.equal(torch.get_rng_state(), state)


def test_a_wrong_result_gets_no_speed_up(randn):
    x = randn(1000)
    candidates = {
        "right": lambda: x + x,
        "wrong": lambda: x + 1,
        "broken": lambda: 1 / 0,
        "silent": lambda: None,
    }
    result = tw.bench(candidates, reference=lambda: 2 * x, bytes=8000, **QUICK)
    records = {record["name"]: record for record in json.loads(json.dumps(result.records()))}
    assert [name for name, record in records.items() if record["speedup"]] == ["right"]
    assert [record["passed"] for record in records.values()] == [True, False, False, None, None]
    assert (
        records["wrong"]["bytes_per_second"] is None and "ZeroDivisionError" in records["broken"]["problem"]
    )
    assert result.headline.endswith("wrong, broken failed")
    assert "interleaved" in result.figure().get_supxlabel()


def test_stale_output_does_not_pass_for_a_right_result(kernels, randn):
    x = randn(100)
    result = tw.bench(kernels.add, (6,), (x, x, 2 * x, 16), reference=lambda: 2 * x, **QUICK)
    assert result["add"].passed is False and result["add"].speedup is None


def test_bytes_and_flops_come_from_the_ir(kernels, randn):
    a, b, out = (randn(*shape, dtype=torch.float16) for shape in ((128, 256), (256, 64), (128, 64)))
    kept = out.clone()
    result = tw.bench(kernels.matmul, (2, 1), (a, b, out, 64, False), reference=lambda a, b: a @ b, **QUICK)
    assert result.passed and torch.equal(out, kept)
    assert (result.work.bytes, result.work.flops) == (a.nbytes + b.nbytes + out.nbytes, 2 * 128 * 256 * 64)
    assert result.work.unit == "float16" and result.work.exact


def test_flops_follow_trip_counts_that_differ_between_blocks(randn):
    @ct.kernel
    def triangle(x, out):
        total = ct.zeros((16,), ct.float32)
        for i in range(ct.bid(0) + 1):
            total += ct.load(x, (i,), (16,))
        ct.store(out, (ct.bid(0),), total)

    assert tw.bench(triangle, (4,), (randn(64), randn(64)), **QUICK).work.flops == 16 * (1 + 2 + 3 + 4)


def test_a_sweep_plots_sizes_and_a_roofline_and_survives_a_bad_size(kernels, randn, device):
    def make(n):
        x = randn(n)
        return {"ours": (kernels.add, (n // 64,), (x, x.clone(), randn(n), 64)), "torch": lambda: 2 * x}

    seen = []
    with runtime.observe(seen.append):
        result = tw.sweep(make, [256, -1, 1024], **QUICK)
    assert not seen and not result.passed and "Skipped size -1" in result.summary
    ours = [record for record in result.records() if record["name"] == "ours"]
    assert [(r["size"], r["bytes"], r["flops"], r["passed"]) for r in ours] == [
        (n, 12 * n, n, True) for n in (256, 1024)
    ]
    assert ("(interpreter)" in result.summary) == (device == "cpu")
    assert len(result.html()) < 40_000
    assert "of the copy ceiling" in result.roofline().summary


def test_an_interrupted_sweep_keeps_its_sizes():
    def make(n):
        if n == 3:
            raise KeyboardInterrupt
        return {"ones": lambda: torch.ones(n)}

    assert [record["size"] for record in tw.sweep(make, [1, 2, 3, 4], **QUICK).records()] == [1, 2]


def test_mistaken_calls_say_what_to_do(kernels):
    with pytest.raises(TypeError, match="needs the grid"):
        tw.bench(kernels.add)
    with pytest.raises(TypeError, match="function of no arguments"):
        tw.bench({"result": torch.ones(2)})
    with pytest.raises(ValueError, match="none of the candidates"):
        tw.bench({"a": int}, reference="b")
    with pytest.raises(ValueError, match="bytes="):
        tw.bench(lambda: torch.ones(2), **QUICK).roofline()


def test_every_timed_run_is_checked(randn):
    x, calls = randn(64), []

    def slips_once():
        calls.append(None)
        return x + x + (len(calls) == 6)

    result = tw.bench({"slips": slips_once, "torch": lambda: 2 * x}, **QUICK)
    assert not result and "1 of" in result["slips"].problem and result["slips"].speedup is None


def test_a_kept_result_is_suspect_but_a_reused_buffer_is_not(randn):
    x = randn(64)
    kept, buffer, own = 2 * x, 2 * x, x.clone()
    candidates = {
        "kept": lambda: kept,
        "buffer": lambda: torch.add(x, x, out=buffer),
        "unseen": lambda: (buffer.data.copy_(x + x), buffer)[1],
        "in place": lambda: own.mul_(2),
    }
    result = tw.bench(candidates, reference=lambda: 2 * x, **QUICK)
    assert result.status == "suspect" and result.headline.endswith(": kept suspect")
    assert [row.name for row in result.rows if row.speedup] == ["buffer", "unseen", "in place"]
    assert torch.equal(kept, 2 * x) and torch.equal(own, x)


def test_random_candidates_repeat_their_numbers(randn):
    x = randn(64)
    assert tw.bench(
        {"ours": lambda: x + torch.rand_like(x), "torch": lambda: torch.rand_like(x) + x}, **QUICK
    )


def test_checking_nothing_is_said():
    def make(n):
        return {"ones": lambda: torch.ones(n)}

    for result in (tw.bench(make(4), **QUICK), tw.sweep(make, [4], **QUICK)):
        assert not result.judged and result.headline.endswith("nothing was checked")
        assert "give reference=" in result.summary


def test_an_accumulator_can_be_zeroed(kernels, randn):
    x, total = randn(256).abs(), randn(1)
    kept, launch = total.clone(), (kernels.atomic_total, (4,), (x, total, 64))
    both = {"kernel": launch, "function": lambda: ct.launch(None, launch[1], launch[0], launch[2])}
    assert "pass zero='out'" in tw.bench(both, reference=lambda: x.sum(), **QUICK).summary
    assert tw.bench(*launch, reference=lambda: x.sum(), zero="out", **QUICK).status == "passed"
    assert tw.bench(both, reference=lambda: x.sum(), zero=total, **QUICK).status == "passed"
    assert torch.equal(total, kept)


def test_a_function_that_adds_into_empty_memory_fails(kernels, randn):
    x = randn(256)

    def total():
        out = x.new_empty(1)
        ct.launch(None, (4,), kernels.atomic_total, (x, out, 64))
        return out

    assert not tw.bench(total, reference=lambda: x.sum(), **QUICK)


def test_a_failed_bench_fails_its_cell():
    cell = "import torch; x = torch.ones(4); _ = tw.bench(lambda: x + 2, reference=2 * x, seconds=0.001)"
    assert tw.run_cell(cell).failed


def test_an_old_buffer_and_a_circular_reference_do_not_pass(kernels, randn):
    x = randn(64)
    out = 2 * x

    def returns_the_wrong_buffer():
        ct.launch(None, (1,), kernels.add, (x, x, torch.empty_like(x), 64))
        return out

    assert not tw.bench(returns_the_wrong_buffer, reference=lambda: 2 * x, **QUICK)
    launch = kernels.add, (1,), (x, x, out, 64)
    for reference in (out, lambda: out + 0):
        with pytest.raises(ValueError, match="proves nothing"):
            tw.bench(*launch, reference=reference, **QUICK)
        assert not tw.tune(*launch, {"occupancy": [1]}, reference, guard=False)
    assert tw.bench(*launch, reference=lambda: torch.add(x, x, out=out), **QUICK)
