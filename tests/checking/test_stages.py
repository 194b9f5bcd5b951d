"""`tw.check_stages`."""

from unittest import mock

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import passes
from tileworkbench.checking import stages
from tileworkbench.ir import ops


def test_every_stage_of_a_right_kernel_agrees(kernels, randn, device):
    a, out = randn(70, 70), randn(70, 70)
    kept = out.clone()
    result = tw.check_stages(kernels.matmul, (3, 3), (a, a, out, 32, True), lambda: a @ a)
    assert result.passed and result.culprit is None and torch.equal(out, kept)
    names = [stage.name for stage in tw.compile(kernels.matmul, (a, a, out, 32, True)).stages]
    assert [step.name for step in result.steps] == [*names, "bytecode", *["GPU"] * (device == "cuda")]


def test_a_wrong_kernel_is_blamed(kernels, randn):
    x = randn(4, 20)
    args = x, torch.empty_like(x), 32, ct.PaddingMode.UNDETERMINED
    result = tw.check_stages(kernels.softmax, (4,), args, lambda x: x.softmax(1))
    assert (result.culprit, result.stage) == ("kernel", "front end")
    assert "undefined-padding" in result.summary and result.figure()


def test_a_wrong_pass_is_named(kernels, randn):
    @passes.rule(ops.addf)
    def subtract(op, rewriter):
        return rewriter.emit(ops.subf, *op.operands)

    args = randn(64), randn(64), randn(64), 16
    result = tw.check_stages(kernels.add, (4,), args, extra_passes=[subtract])
    assert (result.culprit, result.stage) == ("pass", "subtract")
    assert result.headline == "Results first diverge in the pass 'subtract'"
    assert result.other_steps and not any(step.passed for step in result.other_steps)


def test_a_failing_kernel_is_reported_not_raised(randn):
    @ct.kernel
    def fails(x):
        ct.assert_(ct.bid(0) > 0)

    assert tw.check_stages(fails, (1,), (randn(4),)).culprit == "kernel"


@pytest.mark.gpu
@pytest.mark.parametrize(("faulty", "sound"), [("cuda", "tileiras"), ("tileiras", "cuda")])
def test_a_wrong_result_on_the_gpu_alone_is_that_back_ends(kernels, faulty, sound):
    def on_gpu(runner, launch=stages._Runner.on_gpu):
        evidence = launch(runner)
        evidence.launches[0].tensors["out"][5] += runner.launch.compilation.backend == faulty
        return evidence

    x = torch.ones(64, device="cuda")
    with mock.patch.object(stages._Runner, "on_gpu", on_gpu):
        result = tw.check_stages(kernels.add, (4,), (x, x, x.clone(), 16), 2 * x)
    assert (result.culprit, result.backend) == ("back end", faulty) and f"backend='{sound}'" in result.summary


@pytest.mark.parametrize("backend", [None, "cuda", "tileiras"])
def test_both_back_ends_are_tried_unless_one_is_named(kernels, randn, backend):
    x = randn(4, 20)
    args = x, torch.empty_like(x), 32, ct.PaddingMode.NEG_INF
    result = tw.check_stages(kernels.softmax, (4,), args, lambda: x.softmax(1), backend=backend)
    tried = {(record["backend"], record["stage"]) for record in result.records()}
    assert result.status == "passed"
    assert (("cuda", "threads") in tried, ("tileiras", "planning") in tried) == (
        backend != "tileiras",
        backend != "cuda",
    )


def test_a_wrong_stage_of_a_back_end_is_named_with_it(kernels):
    def interpret(runner, function, has_tokens=True, run=stages._Runner.interpret):
        evidence = run(runner, function, has_tokens=has_tokens)
        evidence.launches[0].tensors["out"][5] += not has_tokens
        return evidence

    x = torch.ones(64)
    with mock.patch.object(stages._Runner, "interpret", interpret):
        result = tw.check_stages(kernels.add, (4,), (x, x, x.clone(), 16))
    assert (result.culprit, result.backend) == ("pass", "cuda") and result.headline.endswith(
        "of the back end cuda"
    )


def test_a_pass_that_cuts_a_token_is_named():
    @ct.kernel
    def relay(x, out):
        ct.store(x, 0, ct.ones((4,), x.dtype))
        ct.store(out, 0, ct.load(x, 0, 4))

    @passes.rule(ops.load_view_tko)
    def impatient(op, rewriter):
        return op.replace(token=None)

    own = passes.Pass.from_rules("impatient", "Loads wait for nothing.", impatient, after="tokens")
    result = tw.check_stages(relay, (1,), (torch.zeros(4), torch.zeros(4)), extra_passes=[own])
    assert (result.culprit, result.stage) == ("pass", "impatient")
    assert "does not wait for the store" in result.first.note
