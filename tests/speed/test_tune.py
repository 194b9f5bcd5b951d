"""`tw.tune` and `ct.tune.exhaustive_search`."""

import functools
import inspect
import io
import sys

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.speed import search, timer


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(search, "time_calls", functools.partial(timer.time_calls, seconds=0.005, warmup=0))


def test_only_right_candidates_can_win(kernels, randn, device):
    x = randn(96)
    out = 2 * x  # right values, which a candidate must not inherit
    space = {"TILE": [16, 24, 32, 64], "occupancy": [1, 2]}
    result = tw.tune(kernels.add, lambda TILE: (96 // TILE,), (x, x, out), space, lambda: 2 * x)
    status = {record["TILE"]: record["status"] for record in result.records()}
    assert status == {16: "ok", 24: "failed", 32: "ok", 64: "wrong"}
    assert result.best.TILE in (16, 32) and len(result.failures) == 4
    assert "Skipped TILE=24, occupancy=1: TileTypeError" in result.summary
    assert ("Interpreter time" in result.summary) == (device == "cpu")
    assert {"failed", "wrong"} <= {text.get_text() for text in result.figure().axes[0].texts}

    out.zero_()
    exec(result.code, {"ct": ct, "kernels": kernels, "x": x, "out": out})
    assert torch.equal(out, 2 * x)


def test_in_place_kernels_are_tuned_on_copies(kernels, randn):
    x = randn(128)
    kept = x.clone()
    space = [{"TILE": 32}, {"TILE": 64}]
    result = tw.tune(kernels.increment, lambda c: (128 // c.TILE,), (x, 0), space, lambda: x.add_(1))
    assert len(result.ranked) == 2 and torch.equal(x, kept)


def test_an_interrupt_keeps_what_was_measured(kernels, randn, monkeypatch):
    def interrupt_the_third(*args, calls=[], **options):  # noqa: B006
        calls.append(args)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return timer.time_calls(*args, **options)

    monkeypatch.setattr(search, "time_calls", interrupt_the_third)
    x = randn(256)
    result = tw.tune(
        kernels.add, lambda TILE: (256 // TILE,), (x, x, randn(256)), {"TILE": [16, 32, 64, 128]}, 2 * x
    )
    assert result.interrupted and len(result.ranked) == 2 and result.code
    assert "2 not tried" in result.summary


def test_no_right_candidate_is_said_plainly(kernels, randn):
    x = randn(16)
    result = tw.tune(kernels.add, (1,), (x, x, randn(16)), {"TILE": [16]}, 3 * x)
    assert (
        result.best is None and result.headline.endswith("no candidate is right") and "wrong" in result.html()
    )


def test_mistaken_spaces_are_refused(kernels):
    x = torch.ones(16)
    with pytest.raises(ValueError, match="'ocupancy' is neither"):
        tw.tune(kernels.add, lambda TILE: (1,), (x, x, x), {"TILE": [16], "ocupancy": [1]}, x)
    with pytest.raises(ValueError, match="needs a candidate"):
        tw.tune(kernels.add, (1,), (x, x, x), {"TILE": []}, x)
    with pytest.raises(TypeError, match="needs 3 arguments"):
        tw.tune(kernels.add, (1,), (x, x), {"TILE": [16]}, x)


def test_a_terminal_gets_a_progress_bar(kernels, monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    x = torch.ones(32)
    tw.tune(kernels.add, (1,), (x, x, x.clone()), {"TILE": [32, 64]}, 2 * x)
    assert "1/2" in terminal.getvalue() and "2/2" in terminal.getvalue()


def test_exhaustive_search_ranks_and_lists_failures(kernels, randn, device, capsys):
    x = randn(128)
    stream = torch.cuda.Stream() if device == "cuda" else None
    result = ct.tune.exhaustive_search(
        [16, 24, 64],
        stream,
        lambda tile: (128 // tile,),
        lambda tile: kernels.increment,
        lambda tile: (x.clone(), tile),
        lambda tile: {"occupancy": ct.ByTarget(sm_90=2)},
    )
    assert [each.config for each in result.successes] == [16, 64]
    assert result.best == min(result.successes, key=lambda each: each.mean_us) and result.best.num_samples > 0
    assert [failure[:2] for failure in result.failures] == [(24, ct.TileTypeError)]
    assert capsys.readouterr().out.startswith("2 succeeded, 1 failed")
    assert ("Interpreter" in str(result)) == (device == "cpu")


def test_exhaustive_search_needs_a_config_that_works(kernels):
    rest = None, lambda tile: (1,), kernels.increment, lambda tile: (torch.ones(8), tile)
    with pytest.raises(ValueError, match="empty"):
        ct.tune.exhaustive_search([], *rest)
    with pytest.raises(ValueError, match="No valid config"):
        ct.tune.exhaustive_search([3, 5], *rest)


def test_exhaustive_search_has_cutiles_signature():
    peer = pytest.importorskip("cuda.tile.tune")

    def shape(function):
        return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]

    assert shape(ct.tune.exhaustive_search) == shape(peer.exhaustive_search)
    assert shape(ct.tune.Measurement) == shape(peer.Measurement)
    assert shape(ct.tune.TuningResult)[:3] == shape(peer.TuningResult)


def test_a_faulting_candidate_is_skipped(randn):
    @ct.kernel
    def copy(x, out, LIMIT: ct.Constant[int]):
        ct.assert_(ct.bid(0) < LIMIT)
        ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (16,)))

    x = randn(32)
    result = tw.tune(copy, (2,), (x, randn(32)), {"LIMIT": [1, 2]}, x)
    assert result.best == {"LIMIT": 2} and [failure.config for failure in result.failures] == [{"LIMIT": 1}]


def test_a_scatter_that_leaves_stale_values_cannot_win(kernels, randn):
    x = randn(256)
    result = tw.tune(kernels.scatter_double, (4,), (x, 2 * x), {"TILE": [16, 64]}, lambda: 2 * x)
    assert [record["status"] for record in result.records()] == ["wrong", "ok"]


def test_an_accumulator_can_be_zeroed_and_a_setting_may_serve_only_the_grid(kernels, randn):
    x, total = randn(256).abs(), randn(1)
    kept, space = total.clone(), {"BLOCKS": [2, 4]}
    rest = kernels.atomic_total, lambda BLOCKS: (BLOCKS,), (x, total, 64), space, lambda: x.sum()
    unzeroed = tw.tune(*rest)
    assert not unzeroed and unzeroed.status == "failed" and "pass zero='out'" in unzeroed.summary
    for zero in ("out", total):
        result = tw.tune(kernels.atomic_total, rest[1], (x, total, 64), space, rest[-1], zero=zero)
        assert result and result.best == {"BLOCKS": 4} and torch.equal(total, kept)
    exec(result.code, {"ct": ct, **locals()})
    torch.testing.assert_close(total[0], x.sum())


def launched(code, variables):
    seen = []
    with tw.runtime.observe(seen.append):
        exec(code, {"ct": ct, "tw": tw, "torch": torch, **variables})
    return seen[-1]


def test_the_printed_launch_is_the_one_that_ran(kernels, randn):
    a, b, out, matmul = randn(16, 16), randn(16, 16), randn(32, 16), kernels.matmul
    args, rest = (a, b.T, out[16:], False), ({"TILE": [16]}, lambda: a @ b.T)
    results = {
        "(a, b.T, out[16:], 16, False)": tw.tune(
            matmul, (1, 1), (a, b.T, out[16:], False), {"TILE": [16]}, rest[1]
        ),
        "(a, b.T, out.as_strided(": tw.tune(matmul, (1, 1), args, *rest),
        "(TILE=16)": tw.tune(
            matmul, (1, 1), lambda TILE: (a, b.T.clone(), out[16:], TILE, False), rest[0], rest[1]
        ),
    }
    for text, result in results.items():
        out.zero_()
        launched(result.code, locals())
        assert text in result.code and not out[:16].any()
        torch.testing.assert_close(out[16:], a @ b.T)


def test_the_back_end_can_be_searched(kernels, randn):
    x, out = randn(64), randn(64)
    space = {"backend": ["tileiras", "another"]}
    result = tw.tune(kernels.add, (1,), (x, x, out, 64), space, lambda: 2 * x)
    assert [record["status"] for record in result.records()] == ["ok", "failed"]
    assert launched(result.code, locals()).compilation.options.backend == "tileiras"


def test_a_large_space_is_sampled(kernels, randn):
    x = randn(64)
    space = {"TILE": [16, 32, 64], **{f"unused{i}": range(10) for i in range(9)}}
    args, where = lambda TILE: (x, x, x.clone(), TILE), lambda TILE: TILE > 16
    result = tw.tune(kernels.add, (1,), args, space, 2 * x, where=where, trials=10, guard=False)
    assert result.best.TILE == 64 and "10 candidates of 3,000,000,000" in result.summary
    assert {record["TILE"] for record in result.records()} == {32, 64}
