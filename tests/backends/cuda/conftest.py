import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import interpreter, runtime
from tileworkbench.runtime import sandbox


def interpreted(function, kernel, grid, args, output=None):
    args = sandbox.copy(args)
    interpreter.run(function, grid, *runtime.host_arguments(kernel, args), output=output)
    return args


def on_gpu(x):
    """With the same strides, and the same offset from an aligned address."""
    if not torch.is_tensor(x):
        return x
    return torch.empty(0, dtype=x.dtype, device="cuda").set_(
        x.untyped_storage().cuda(), x.storage_offset(), x.shape, x.stride()
    )


def assert_close(actual, expected, tolerance):
    for x, y in zip(actual, expected):
        if torch.is_tensor(x):
            x, y = (each.cpu().double() if each.is_floating_point() else each.cpu() for each in (x, y))
            torch.testing.assert_close(x, y, rtol=tolerance, atol=tolerance, equal_nan=True)


@pytest.fixture(params=["threads", pytest.param("gpu", marks=pytest.mark.gpu)])
def agrees(request):
    """Checks that our back end computes what the kernel's Tile IR does, and gives the compilation.

    "threads" interprets the thread IR, and "gpu" launches its machine code.
    """

    def check(kernel, grid, *args, tolerance=0.0, arch="sm_90"):
        compilation = tw.compile(kernel, args, arch=arch, backend="cuda", fallback=False)
        expected = interpreted(compilation.interpreted, kernel, grid, args)
        if request.param == "threads":
            assert compilation.cuda
            actual = interpreted(compilation.stages[-1].function, kernel, grid, args)
        else:
            actual = [on_gpu(x) for x in args]
            ptx_for = arch.replace("sm_", "compute_") if arch < "sm_90" else None
            with runtime.compile_options(arch=ptx_for, backend="cuda", fallback=False):
                ct.launch(None, grid, kernel, actual)
        assert_close(actual, expected, tolerance)
        return compilation

    torch.manual_seed(0)
    return check


@pytest.fixture
def count():
    """How many ops of a kind the thread IR has."""
    return lambda compilation, spec: sum(op.spec is spec for op in compilation.stages[-1].function.ops)
