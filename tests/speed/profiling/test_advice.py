"""Suggestions are tried before they are shown. The interpreter runs them here, so times mean nothing."""

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.speed import timer
from tileworkbench.speed.profiling import advice, gathering, suggestions
from tileworkbench.speed.profiling.advice_code import Caller
from tileworkbench.speed.profiling.profiles import Profiler


@pytest.fixture
def trials_of(monkeypatch):
    monkeypatch.setattr(gathering, "assembled", lambda launch: None)
    monkeypatch.setattr(suggestions, "HINTS", ({"occupancy": 2},))
    quick = timer._time_on_cpu
    monkeypatch.setattr(timer, "_time_on_cpu", lambda calls, seconds, warmup: quick(calls, 1e-4, 0))

    def try_all(kernel, grid, args):
        with tw.compile_options(backend="tileiras"):
            launch = runtime.prepare(kernel, grid, runtime.sandbox.copy(args))
        x, out = launch.args[:2]  # the code is written in these names
        evidence = gathering.gather(launch, count=False)[0]
        tried = advice.try_suggestions(launch, evidence, Caller(launch))
        return {trial.change.split(",")[0]: trial for trial in tried.trials}

    return try_all


@ct.kernel
def row_sums(x, out, M: ct.Constant[int], N: ct.Constant[int]):
    total = ct.zeros((M, N), ct.float32)
    for j in range(ct.cdiv(x.shape[1], N)):
        total += ct.exp(ct.load(x, (ct.bid(0), j), (M, N)))
    ct.atomic_add(out, ct.bid(0) * M + ct.arange(M, dtype=ct.int32), ct.sum(total, axis=1))


def test_the_code_of_each_trial_gives_the_right_result(trials_of):
    x = torch.rand(32, 65)[:, 1:]
    trials = trials_of(row_sums, (4,), (x, torch.zeros(32), 8, 32))
    assert {"M=4", "M=16", "N=16", "N=64", "occupancy=2", "fast_math=True"} <= trials.keys()
    assert "x aligned to 16 bytes beforehand" in trials
    assert trials["M=4"].code.endswith("\nct.launch(None, (8,), row_sums, (x, out, 4, 32))")
    assert "N=256" not in trials, "it would sum undefined padding"
    for trial in trials.values():
        names = {"ct": ct, "tw": tw, "torch": torch, "row_sums": row_sums, "x": x, "out": torch.zeros(32)}
        exec(trial.code, names)
        torch.testing.assert_close(names["out"], x.exp().sum(1), msg=trial.change)


@ct.kernel
def spread(x, out, N: ct.Constant[int]):
    i = ct.bid(0) * N + ct.arange(N, dtype=ct.int32)
    ct.scatter(out, 2 * i, ct.gather(x, i) + N)


def test_a_change_of_the_result_is_no_advice(trials_of):
    trials = trials_of(spread, (2,), (torch.rand(64), torch.rand(128), 32))
    assert [(trials[n].problem, trials[n].gain) for n in ("N=16", "N=64")] == [("another result", None)] * 2
    assert trials["occupancy=2"].gain > 0


def test_code_uses_the_names_of_the_function_that_launches():
    data = torch.rand(64)
    with runtime.observe(profiler := Profiler()):
        ct.launch(None, (2,), spread.replace_hints(occupancy=2), (data, torch.rand(128), 32))
    [taken] = profiler.taken.values()
    idea = suggestions.Suggestion("", constants={"N": 16}, layouts={"out": (None, "{}.clone()")})
    heading, *lines = taken.caller.code(idea, (4,)).splitlines()
    assert heading.startswith("# In test_code_uses_the_names_of_the_function_that_launches, at line")
    assert lines == [
        "# No variable holds out: put it in place of its dots.",
        "new_out = (...).clone()  # the result goes to this new array",
        "ct.launch(None, (4,), spread.replace_hints(occupancy=2), (data, new_out, 16))",
    ]


@ct.kernel
def peaks(x, out, N: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.max(ct.load(x, (ct.bid(0), 0), (1, N)), axis=1))


def test_a_tile_that_skips_input_is_no_advice_even_if_it_is_right(trials_of):
    falling = -torch.arange(256.0).reshape(4, 64)
    assert trials_of(peaks, (4,), (falling, torch.empty(4), 64))["N=32"].gain is None


@pytest.mark.parametrize("value", [0.0, 1.0, float("nan")])
def test_tile_sizes_are_not_tried_on_values_that_cannot_check_them(trials_of, value):
    trials = trials_of(peaks, (4,), (torch.full((4, 64), value), torch.empty(4), 64))
    assert trials["other tile sizes"].problem == advice.TOO_PLAIN and "N=128" not in trials
