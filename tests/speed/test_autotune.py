"""`tw.autotune`."""

import functools
import inspect
import json
import math

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.speed import search, timer
from tileworkbench.speed.foresight import compilations_of
from tileworkbench.standalone import tunings
from tileworkbench.standalone.dry_run import dry_run

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def partial_sums(x, parts, TILE: ct.Constant[int]):
    total = ct.zeros((TILE,), ct.float32)
    for i in range(ct.bid(0), ct.cdiv(x.shape[0], TILE), ct.num_blocks(0)):
        total += ct.load(x, (i,), (TILE,), padding_mode=ZERO)
    ct.store(parts, (ct.bid(0),), ct.sum(total, keepdims=True))


@ct.kernel
def finish(parts, out, scale):
    ct.store(out, (0,), scale * ct.sum(ct.load(parts, (0,), (4,), padding_mode=ZERO), keepdims=True))


def total(x, scale=1.0, *, TILE, SPLIT):
    """Right only up to a SPLIT of 4."""
    parts, out = x.new_empty(SPLIT), x.new_empty(1)
    ct.launch(None, (SPLIT,), partial_sums, (x, parts, TILE))
    ct.launch(None, (1,), finish, (parts, out, scale))
    return out


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(search, "time_calls", functools.partial(timer.time_calls, seconds=0.001, warmup=0))
    monkeypatch.setattr(search, "FIRST_LOOK", {})


@pytest.fixture
def store(tmp_path):
    return tmp_path / "my tunings.json"


@pytest.fixture
def tuned(store):
    def decorate(function=total, space=None, **options):
        defaults = {"key": lambda x: tw.bucket(len(x)), "reference": lambda x, scale: scale * x.sum()}
        return tw.autotune(space or {"TILE": [16], "SPLIT": [2]}, store=store, **defaults | options)(function)

    return decorate


def test_settings_span_kernels_a_grid_and_a_workspace_and_wrong_ones_lose(tuned, store, randn):
    function, x = tuned(space={"TILE": [16, 24], "SPLIT": [2, 8]}), randn(200).abs()
    torch.testing.assert_close(function(x, scale=2.0)[0], 2 * x.sum())
    [tuning], [entry] = function.tunings, tunings.read(store)
    assert [record["status"] for record in tuning.records()] == ["ok", "wrong", "failed", "failed"]
    assert (entry["key"], entry["dtypes"], entry["settings"]) == (
        [256],
        ["float32"],
        {"TILE": 16, "SPLIT": 2},
    )
    assert entry["device"] == (torch.cuda.get_device_name() if x.is_cuda else "interpreter")


def test_a_key_is_searched_once_and_then_found_in_the_file(tuned):
    first = tuned()
    for size in (100, 128, 129):
        first(torch.rand(size))
    second = tuned()
    second(torch.rand(70))
    assert (len(first.tunings), len(second.tunings)) == (2, 0)


def test_the_default_key_is_the_shapes_and_all_but_floats(tuned):
    def flagged(x, scale, flag, TILE):
        return total(x, scale, TILE=TILE, SPLIT=1)

    function = tuned(flagged, {"TILE": [16]}, key=None)
    assert function.case((torch.ones(5), 2.0, True))["key"] == [[5], True]


def test_editing_a_kernel_tunes_again_but_a_comment_does_not(store):
    cell = """
import torch
STEP = {step}
@ct.kernel
def shift(x, out, TILE: ct.Constant[int]):
    {comment}
    ct.store(out, (0,), ct.load(x, (0,), (TILE,)) + STEP - {step})
"""
    host = f"""
@tw.autotune({{"TILE": [8]}}, reference=lambda x: x.clone(), store={str(store)!r})
def copy(x, TILE):
    out = torch.empty_like(x)
    ct.launch(None, (1,), shift, (x, out, TILE))
    return out
"""
    names, searches = {"__name__": "__main__"}, []
    for step, comment, rest in ((1, "", host), (1, '"""Copies."""  # exactly', ""), (2, "", "")):
        code = cell.format(step=step, comment=comment) + rest + "copy(torch.arange(8.0))"
        assert not tw.run_cell(code, "--no-timing", names).failed
        searches.append(len(names["copy"].tunings))
    assert searches == [1, 1, 2] and len(tunings.read(store)) == 1


def test_an_edit_tunes_again_even_if_a_dry_run_sees_it_first(tuned, monkeypatch):
    function, x = tuned(), torch.rand(8)
    function(x)
    monkeypatch.setitem(globals(), "finish", finish.replace_hints(occupancy=2))
    with dry_run():
        function(x)
    function(x)
    assert len(function.tunings) == 2


def test_production_takes_the_nearest_entry_or_refuses(tuned, store, monkeypatch):
    space = {"TILE": [16, 32], "SPLIT": [1]}
    tuned(space=space).tune([torch.rand(64), torch.rand(1024)])
    by_size = sorted(tunings.read(store), key=lambda entry: entry["key"])
    for entry, tile in zip(by_size, space["TILE"]):
        entry["settings"]["TILE"] = tile
    store.write_text(tunings.to_text(by_size))
    before, tiles = store.read_bytes(), []
    nearest = tuned(space=space, missing="nearest")
    with tw.runtime.observe(lambda launch: tiles.append(launch.args[2])):
        for size in (20, 128, 500):
            nearest(torch.rand(size))
    assert tiles[::2] == [16, 16, 32] and not nearest.tunings and store.read_bytes() == before
    with pytest.raises(tunings.NotTuned, match="float16"):
        nearest(torch.rand(64).half())
    with pytest.raises(tunings.NotTuned, match="older source"):
        tuned(missing="nearest")(torch.rand(64))
    monkeypatch.setenv("TILEWORKBENCH_AUTOTUNE", "error")
    with pytest.raises(tunings.NotTuned, match=r"key \[128\]"):
        tuned(space=space)(torch.rand(128))


def test_a_function_that_adds_into_an_input_runs_once_on_it(tuned, kernels, randn):
    def add_to(x, out, TILE):
        ct.launch(None, (len(x) // TILE,), kernels.atomic_total, (x, out, TILE))

    x, out = randn(64).abs(), randn(1)
    expected = out + x.sum()
    tuned(add_to, {"TILE": [16, 32]}, reference=lambda x: x.sum(), zero="out")(x, out)
    torch.testing.assert_close(out, expected)


def test_settings_come_back_as_they_were_given(tuned):
    seen = []

    def typed(x, shape, dtype, scale=1.0):
        seen.append((shape, dtype))
        return total(x, TILE=shape[0], SPLIT=shape[1])

    for _ in range(2):
        tuned(typed, [{"shape": (16, 2), "dtype": torch.bfloat16}])(torch.rand(8))
    assert set(seen) == {((16, 2), torch.bfloat16)}


def test_nothing_is_stored_if_no_candidate_is_right_or_the_search_is_interrupted(tuned, store, monkeypatch):
    with pytest.raises(tunings.NotTuned, match="Skipped TILE=16, SPLIT=2: wrong result"):
        tuned(reference=lambda x: x.mean())(torch.rand(64))
    result = tuned().tune([lambda: 1 / 0])
    assert not result and "ZeroDivisionError" in result.summary

    def interrupt_the_second(*args, calls=[], **options):  # noqa: B006
        calls.append(args)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return timer.time_calls(*args, seconds=0.001)

    monkeypatch.setattr(search, "time_calls", interrupt_the_second)
    with pytest.raises(KeyboardInterrupt):
        tuned(space={"TILE": [16, 32], "SPLIT": [1]})(torch.rand(64))
    assert not store.exists()


@pytest.mark.parametrize(
    "x", [torch.zeros(200), torch.ones(200), torch.zeros(2, 200).T[:, :1].expand(200, 3)]
)
def test_a_warm_up_on_one_value_is_searched_on_random_ones(tuned, store, x, device):
    def mean(x, scale=1.0, *, SKIP):
        return total(x.reshape(-1)[SKIP:].clone(), scale / (x.numel() - SKIP), TILE=256, SPLIT=1)

    function, x = tuned(mean, {"SKIP": [190, 0]}, reference=lambda x: x.mean()), x.to(device)
    torch.testing.assert_close(function(x)[0], x.mean())
    assert [record["status"] for record in function.tunings[0].records()] == ["wrong", "ok"]
    assert tunings.read(store)[0]["settings"] == {"SKIP": 0} and x.min() == x.max()


@pytest.fixture
def hasty(tuned):
    """With a scale of 0, the candidate that is wrong and the faster looks right."""

    def timed_by_split(calls, *args, **options):
        return {each: timer.Samples((1 / each.config["SPLIT"],)) for each in calls}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "time_calls", timed_by_split)
        yield functools.partial(tuned, space={"TILE": [16], "SPLIT": [2, 8]})


def test_a_suspect_winner_is_checked_on_each_call_and_never_stored(hasty, store, randn):
    function, x = hasty(), randn(200).abs()
    with pytest.warns(UserWarning, match="suspect: all zeros. Nothing is stored"):
        assert function(x, 0.0).item() == 0
    assert function(x, 0.0).item() == 0 and function.tunings[-1].best.SPLIT == 8
    assert len(function.tunings) == 1 and not store.exists() and not function.current_uses()
    torch.testing.assert_close(function(x)[0], x.sum())
    assert tunings.read(store)[0]["settings"]["SPLIT"] == 2 and not function.unproven()


def test_a_suspect_example_fails_and_is_searched_again(hasty, store):
    function, x = hasty(), torch.rand(200)
    result = function.tune([(x, 0.0)])
    assert not result and "suspect: all zeros" in result.summary and not store.exists()
    assert function.tune([(x, 1.0)]).entries[0]["settings"]["SPLIT"] == 2


def test_inputs_that_must_stay_flat_prove_nothing(tuned, store):
    with pytest.warns(UserWarning, match="suspect: one value throughout x"):
        assert tuned(reference=lambda x: len(x) * x[0])(torch.ones(64)).item() == 64
    assert not store.exists()


def test_an_entry_with_doubts_is_not_used_from_a_file(hasty, store):
    [entry] = hasty().tune([x := torch.rand(200)]).entries
    store.write_text(tunings.to_text([entry | {"settings": {"TILE": 16, "SPLIT": 8}, "doubts": ["zeros"]}]))
    with pytest.raises(tunings.NotTuned):
        hasty(missing="nearest")(x)
    assert hasty().tune([x]).searched and tunings.read(store) == [entry]


def test_where_also_rules_the_nearest_entry_and_the_other_sizes_of_a_bucket(tuned):
    def whole(x, TILE):
        return total(x[: len(x) // TILE * TILE], TILE=TILE, SPLIT=1)

    options = {"where": lambda x, TILE: math.gcd(len(x), 32) == TILE, "reference": lambda x: x.sum()}
    function, x = tuned(whole, {"TILE": [16, 32]}, **options), torch.rand(64)
    function(x)
    with pytest.raises(tunings.NotTuned, match="none near it that `where` allows"):
        tuned(whole, {"TILE": [16, 32]}, missing="nearest", **options)(x[:16])
    torch.testing.assert_close(function(x[:48])[0], x[:48].sum())


@pytest.mark.parametrize(
    "settings", [{}, {"TILE": 16}, {"TILE": 16, "SPLIT": 3}, {"TILE": 16, "SPLIT": 2, "N": 1}]
)
def test_stored_settings_must_be_a_candidate(tuned, store, settings):
    function, x = tuned(), torch.rand(8)
    entry = function.case((x, 1.0)) | {"source": function._source(), "settings": settings, "microseconds": 1}
    store.write_text(tunings.to_text([entry]))
    with pytest.raises(tunings.DamagedTunings, match="my tunings.json gives total the settings .* lacks"):
        function(x)


def test_dropping_a_listed_combination_makes_its_entry_stale(tuned):
    pairs = [{"TILE": tile, "SPLIT": split} for tile in (16, 32) for split in (1, 2)]
    tuned(space=pairs, trials=1)(torch.rand(8))
    with pytest.raises(tunings.NotTuned, match="older source"):
        tuned(space=pairs[:3], missing="error")(torch.rand(8))


def test_shapes_are_found_in_spite_of_entries_for_another_space(tuned):
    tuned()(x := torch.rand(8))
    assert len(compilations_of(tuned(space={"TILE": [32], "SPLIT": [1]}), (x,), "cpu")) == 2


def test_tune_and_autotune_agree_on_the_options_that_they_share():
    ours, theirs = (inspect.signature(each).parameters for each in (tw.autotune, tw.tune))
    options = [name for name, parameter in theirs.items() if parameter.kind is parameter.KEYWORD_ONLY]
    assert [ours[name].default for name in options] == [theirs[name].default for name in options]


@pytest.mark.parametrize("wrap", [torch.vmap, torch.func.functionalize, lambda f: lambda x: f(x.to("meta"))])
def test_tensors_without_values_are_refused(tuned, wrap):
    with pytest.raises(ValueError, match="cannot be tuned on x.*tw.torch_op"):
        wrap(lambda x: tuned()(x[1:]))(torch.rand(4, 4))


def test_a_damaged_store_is_reported_before_any_search(tuned, store):
    store.write_text(json.dumps({"format": "other"}))
    function = tuned()
    with pytest.raises(tunings.DamagedTunings, match="my tunings.json"):
        function(torch.rand(64))
    assert not function.tunings


def test_bench_tunes_a_new_size_but_other_hidden_runs_take_the_nearest(tuned):
    function, x = tuned(), torch.rand(300)
    function(x[:20])
    with tw.runtime.hidden():
        function(x)
    assert len(function.tunings) == 1
    assert (
        tw.bench(lambda: function(x), reference=lambda: x.sum(), seconds=0.001) and len(function.tunings) == 2
    )


def test_both_directions_of_an_op_tune_inside_it(tuned, kernels, randn):
    def double(x, TILE):
        out = torch.empty_like(x)
        ct.launch(None, (ct.cdiv(len(x), TILE),), kernels.add, (x, x, out, TILE))
        return out

    def double_backward(grad, x, TILE):
        return double(grad, TILE)

    def by_autograd(grad, x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(2 * x, x, grad)[0]

    space = {"TILE": [16, 32]}
    forward, backward = (
        tuned(double, space, reference=lambda x: 2 * x),
        tuned(double_backward, space, reference=by_autograd),
    )
    op, x = tw.torch_op("tests::double", forward, backward), randn(40).requires_grad_()
    (op(x) * x.detach()).sum().backward()
    torch.testing.assert_close(x.grad, 2 * x)
    assert len(forward.tunings) == len(backward.tunings) == 1


@pytest.mark.gpu
def test_a_cuda_graph_never_tunes(tuned):
    function, x = tuned(), torch.rand(300, device="cuda")
    function(x[:32])
    function.function(x, TILE=16, SPLIT=2)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = function(x)
    graph.replay()
    torch.testing.assert_close(out[0], x.sum())
    assert len(function.tunings) == 1


@pytest.mark.gpu
def test_a_cuda_graph_takes_no_suspect_settings(hasty):
    function, x = hasty(), torch.rand(200, device="cuda")
    with pytest.warns(UserWarning, match="suspect"):
        function(x, 0.0)
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(tunings.NotTuned, match="graph.*all zeros"):
        function(x + 1)


def test_what_a_function_would_launch_is_found_without_running_it(randn):
    x, seen = randn(65)[1:], []
    call = functools.partial(total, TILE=16, SPLIT=2)
    with tw.runtime.observe(lambda launch: seen.append(launch.compilation)):
        foreseen = compilations_of(call, (x,), str(x.device))
        assert not seen
        call(x)
    assert [each.signature for each in foreseen] == [each.signature for each in seen]


@pytest.mark.parametrize(
    "message, options, call",
    [
        ("needs a parameter of that name", {"space": {"TILES": [1]}}, {}),
        ("cannot be stored", {"space": {"TILE": [object()], "SPLIT": [1]}}, {}),
        ("none of the inputs", {"zero": "out"}, {}),
        ("not 'never'", {"missing": "never"}, {}),
        ("allows none", {"where": lambda TILE: False}, {}),
        ("must be numbers or tuples", {"key": lambda x: [1]}, {}),
        ("TILE is tuned", {}, {"TILE": 16}),
        ("unexpected keyword argument 'size'", {}, {"size": 16}),
    ],
)
def test_mistakes_are_named(tuned, message, options, call):
    with pytest.raises((TypeError, ValueError), match=message):
        tuned(**options)(torch.rand(8), **call)
