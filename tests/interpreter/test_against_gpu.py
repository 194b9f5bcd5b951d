"""Where the language fixes every bit of a result, the interpreter and the GPU agree."""

import pytest
import torch

import tileworkbench.tile as ct

pytestmark = pytest.mark.gpu
Mode = ct.RoundingMode
N = 1024


def exactly(tensor):
    """Tells zeros apart by their signs, and takes all NaNs as one."""
    return [number.hex() for number in tensor.double().flatten().tolist()]


def assert_devices_agree(kernel, dtype, rows):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(3, N, generator=generator, dtype=torch.float64)
    x *= 2.0 ** torch.randint(-20, 20, (3, N), generator=generator)
    x[0, :8] = torch.tensor([0.0, -0.0, float("inf"), -float("inf"), float("nan"), 1e-40, 65520, 3.4e38])
    results = []
    for device in "cpu", "cuda":
        out = torch.zeros(rows, N, dtype=dtype, device=device)
        ct.launch(None, (1,), kernel, (x.to(dtype).to(device), out))
        results.append(out.cpu())
    for row, (ours, theirs) in enumerate(zip(*results)):
        assert exactly(ours) == exactly(theirs), f"row {row}"


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("mode", [Mode.RN, Mode.RZ, Mode.RM, Mode.RP], ids=str)
def test_arithmetic_in_each_rounding_mode(dtype, mode):
    @ct.kernel
    def arithmetic(x, out):
        a, b = ct.load(x, (0, 0), (1, N)), ct.load(x, (1, 0), (1, N))
        for row, function in ct.static_iter(enumerate((ct.add, ct.sub, ct.mul, ct.truediv))):
            ct.store(out, (row, 0), function(a, b, rounding_mode=mode))
        ct.store(out, (4, 0), ct.sqrt(b, rounding_mode=mode))
        ct.store(out, (5, 0), a * b + ct.load(x, (2, 0), (1, N)) if mode == Mode.RN else ct.maximum(a, b))

    assert_devices_agree(arithmetic, dtype, 6)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_conversions(dtype):
    narrow = ct.float32, ct.tfloat32, ct.float16, ct.bfloat16, ct.float8_e4m3fn, ct.float8_e5m2

    @ct.kernel
    def convert(x, out):
        for row, through in ct.static_iter(enumerate(narrow)):
            ct.store(out, (row, 0), ct.load(x, (0, 0), (1, N)).astype(through).astype(out.dtype))

    assert_devices_agree(convert, dtype, len(narrow))
