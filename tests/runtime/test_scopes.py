"""Observers are told before and after a launch, also from autograd's threads."""

import contextvars

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime


@ct.kernel
def double(x, out):
    ct.store(out, (0,), 2 * ct.load(x, (0,), (4,)))


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ct.launch(None, (1,), double, (x, out := torch.empty_like(x)))
        return out

    @staticmethod
    def backward(ctx, gradient):
        return Double.forward(ctx, gradient.contiguous())


class Log(runtime.Observer):
    def __init__(self):
        self.lines = []

    def before(self, launch):
        self.lines.append(("before", launch.tensors["out"][0].item()))

    def after(self, launch):
        self.lines.append(("after", launch.tensors["out"][0].item()))

    def failed(self, launch, error):
        self.lines.append(("failed", type(error)))


def test_before_after_and_failed():
    x, out, log = torch.ones(4, device=tw.device()), torch.zeros(4, device=tw.device()), Log()
    with runtime.observe(log):
        assert runtime.observers(Log) == [log]
        ct.launch(None, (1,), double, (x, out))
        with runtime.observe(lambda launch: 1 / 0), pytest.raises(ZeroDivisionError):
            ct.launch(None, (1,), double, (x, out))
    assert log.lines == [("before", 0), ("after", 2), ("before", 2), ("failed", ZeroDivisionError)]
    assert not runtime.observers(Log)


def test_a_scope_reaches_the_backward_pass():
    x, seen = torch.ones(4, device=tw.device(), requires_grad=True), []
    with runtime.observe(seen.append), runtime.compile_options(disabled_passes=["fold"]):
        # On the CPU autograd uses no other thread, so this takes away what such a thread would lack.
        contextvars.Context().run(Double.apply(x).sum().backward)
    Double.apply(x).sum().backward()
    assert [launch.compilation.disabled_passes for launch in seen] == [("fold",)] * 2
    assert x.grad.tolist() == [4] * 4


def test_autograd_notices_that_a_kernel_overwrote_a_saved_tensor():
    x = torch.ones(4, device=tw.device(), requires_grad=True)
    for _ in range(2):  # the second time, the launches are repeats
        y = x.exp()
        ct.launch(None, (1,), double, (y, torch.empty_like(y)))
        y.sum().backward(retain_graph=True)
        ct.launch(None, (1,), double, (x, y))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


@pytest.mark.gpu
def test_observers_work_in_the_stream_of_the_launch():
    x, out, log, side = (
        torch.ones(4, device="cuda"),
        torch.zeros(4, device="cuda"),
        Log(),
        torch.cuda.Stream(),
    )
    ct.launch(None, (1,), double, (x, x.clone()))
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        out.fill_(5)
    with runtime.observe(log):
        ct.launch(side, (1,), double, (x, out))
    assert log.lines == [("before", 5), ("after", 2)]
