"""A script written for a GPU behaves on the pretend one as it would there."""

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import cli
from tileworkbench.runtime import sandbox
from tileworkbench.runtime.emulation import emulated_cuda


@pytest.fixture
def emulated():
    with emulated_cuda():
        yield


@ct.kernel
def double(x, out):
    ct.store(out, (0,), 2 * ct.load(x, (0,), (4,)))


def doubled(x):
    assert x.is_cuda and x.device.type == "cuda"
    ct.launch(torch.cuda.current_stream(), (1,), double, (x, out := torch.empty(4, device=x.device)))
    return out


@pytest.mark.parametrize(
    "move",
    [
        lambda x: x.cuda(),
        lambda x: x.to(0),
        lambda x: x.pin_memory().to(torch.device("cuda:0"), non_blocking=True),
        lambda x: x.to(torch.zeros(1, device="cuda")),
        lambda x: torch.as_tensor(x.numpy(), device="cuda"),
        lambda x: x.type(torch.cuda.FloatTensor),
        lambda x: x.double().type("torch.cuda.FloatTensor"),
        lambda x: x.type_as(torch.cuda.FloatTensor(1)),
        lambda x: torch.cuda.FloatTensor(x.tolist()),
        lambda x: torch.empty_like(x, device="cuda").copy_(x),
    ],
)
def test_a_move_copies_and_staying_does_not(emulated, move):
    host = torch.from_numpy(np.ones(4, "f4"))
    x = move(host)
    back = x.cpu()
    ct.launch(None, (1,), double, (x.cuda(), x.to("cuda")))
    assert (host.tolist(), back.tolist(), x.tolist()) == ([1] * 4, [1] * 4, [2] * 4)
    assert (x + 1).half()[1:].is_cuda and not (host.copy_(x).is_cuda or back.is_cuda)


def test_the_older_tensor_types(emulated):
    x = torch.cuda.LongTensor(2, 3)
    assert (x.shape, x.dtype, x.type()) == ((2, 3), torch.int64, "torch.cuda.LongTensor")
    assert [isinstance(each, torch.cuda.LongTensor) for each in (x, x.cpu(), x.int())] == [True, False, False]
    assert x.type(torch.half).is_cuda and not x.type(torch.FloatTensor).is_cuda
    torch.set_default_tensor_type(torch.cuda.DoubleTensor)
    try:
        assert torch.ones(1).type() == "torch.cuda.DoubleTensor"
    finally:
        torch.set_default_tensor_type(torch.FloatTensor)
    assert torch.ones(1).type() == "torch.FloatTensor"


def test_streams_events_generators_and_properties(emulated):
    start, end, side = torch.cuda.Event(enable_timing=True), torch.cuda.Event(), torch.cuda.Stream()
    x = torch.rand(4, device="cuda", generator=torch.Generator(device="cuda").manual_seed(1))
    start.record()
    with torch.cuda.stream(side), torch.cuda.nvtx.range("launch"):
        out = doubled(x)
    side.record_event(end).synchronize()
    torch.cuda.synchronize()
    assert torch.equal(out, 2 * x) and start.elapsed_time(end) > 0 and torch.cuda.is_available()
    assert "Emulated" in torch.cuda.get_device_properties(x.device).name
    with pytest.raises(RuntimeError, match="graphs cannot be emulated"):
        torch.cuda.CUDAGraph()
    with pytest.raises(RuntimeError, match="no cuda:1"):
        x.cuda(1)


def test_modules_backward_passes_autocast_and_the_default_device(emulated):
    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda ctx, x: doubled(x.contiguous()))

    layer = torch.nn.Linear(4, 4).to("cuda")
    with torch.device("cuda"):
        x = torch.ones(4)
    Double.apply(layer(x)).sum().backward()
    assert x.is_cuda and layer.bias.grad.is_cuda and layer.bias.grad.tolist() == [2] * 4
    with torch.autocast("cuda"):
        assert layer(x).dtype == torch.float16


def test_checkpoints_and_the_workbenchs_own_runs(emulated, tmp_path):
    torch.save({"x": torch.ones(4)}, tmp_path / "x.pt")
    x = torch.load(tmp_path / "x.pt", map_location="cuda")["x"]
    results = []
    sandbox.changes_of(lambda: results.append(doubled(x).tolist()))
    with sandbox.isolated():
        results.append(doubled(*sandbox.copy((x,))).tolist())
    assert results == [[2] * 4] * 2


def test_the_cell_says_so_and_leaves_torch_as_it_was():
    before = torch.cuda.is_available, torch.Generator
    cell = "x = torch.ones(4).cuda()\ntw.check(doubled(x), lambda: 2 * x)"
    report = tw.run_cell(cell, "--emulate-cuda --no-timing", {"torch": torch, "doubled": doubled})
    assert report.error is None and "PASSED" in repr(report) and "CUDA is emulated" in repr(report)
    assert (torch.cuda.is_available, torch.Generator) == before


def test_the_command_says_so(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.path", [*cli.run.sys.path])
    monkeypatch.setattr("sys.argv", [])
    script = tmp_path / "on gpu.py"
    script.write_text("import torch; print(torch.ones(1).cuda().device)")
    assert cli.main(["run", "--emulate-cuda", str(script)]) == 0
    output = capsys.readouterr()
    assert output.out == "cuda:0\n" and "CUDA is emulated" in output.err
    if not torch.cuda.is_available():
        assert (
            cli.main(["run", str(script)]) == 1 and "try: tileworkbench run --emu" in capsys.readouterr().err
        )
