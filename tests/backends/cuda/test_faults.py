"""Kernels for which NVRTC 13.0 makes wrong machine code unless it is steered."""

import re

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.backends.cuda.faults import is_at_risk

NEGATIONS = {
    "minus": lambda x: -x,
    "from zero": lambda x: 0 - x,
    "times": lambda x: x * -1,
    "complement": lambda x: ~x + 1,
    "abs": lambda x: abs(x),
    "by hand": lambda x: ct.where(x < 0, -x, x),
}
WIDTHS = [torch.int8, torch.int16, torch.int32, torch.int64]


def signed_uses(negation):
    @ct.kernel
    def kernel(x, out):
        y = negation(ct.load(x, (0, 0), (32, 32)))
        other = ct.load(x, (1, 0), (32, 32))
        uses = (
            ct.broadcast_to(ct.min(y, axis=1, keepdims=True), y.shape),
            ct.broadcast_to(ct.max(y, axis=0, keepdims=True), y.shape),
            ct.maximum(ct.maximum(y, negation(other)), other),
            ct.where(y < 0, y, other),
            ct.where(y < other, y, other + 1),
            y % ((other & 7) + 3),
            y // ((other & 7) + 3),
            y >> 3,
            (y.astype(ct.float32) < 0).astype(y.dtype),
        )
        for i, use in ct.static_iter(enumerate(uses)):
            ct.store(out, (i, 0), use)

    return kernel


def arrays(dtype):
    limits = torch.iinfo(dtype)
    x = torch.randint(limits.min, limits.max, (64, 32), dtype=dtype)
    x[::4, ::3], x[::4, 1::3] = limits.min, limits.max
    return x, torch.zeros(9 * 32, 32, dtype=dtype)


@pytest.mark.parametrize("dtype", WIDTHS, ids=str)
@pytest.mark.parametrize("negation", NEGATIONS)
def test_a_negated_integer_keeps_its_sign_and_wraps_round(agrees, negation, dtype):
    agrees(signed_uses(NEGATIONS[negation]), (1,), *arrays(dtype))


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("negation", "dtype"), [*((each, torch.int32) for each in NEGATIONS), ("minus", torch.int16)], ids=str
)
def test_no_instruction_reads_a_negation_with_its_sign(negation, dtype):
    ptx = tw.compile(signed_uses(NEGATIONS[negation]), arrays(dtype), backend="cuda").ptx
    negated = set(re.findall(r"(?:neg|abs)\.s\d+\s+(%\w+)", ptx))
    readers = re.findall(r"(?:min|max|div|rem|shr|cvt|setp\.[lg])\S*\.s\d+\s+%\w+, (.*);", ptx)
    assert readers and "unknown_zero" in ptx
    assert not negated.intersection(", ".join(readers).split(", "))


@pytest.mark.toolchain
def test_other_kernels_pay_nothing():
    compilation = tw.compile(signed_uses(lambda x: x + 1), arrays(torch.int32), backend="cuda")
    assert "min.s32" in compilation.ptx and "unknown_zero" not in compilation.ptx


def test_a_negation_is_followed_through_copies():
    negation = "neg.s32 %r2, %r1;\nmov.u32 %r3, %r2;\nmov.b32 %r4, %r3;\n"
    assert is_at_risk(negation + "max.s32 %r6, %r5, %r4;")
    assert not is_at_risk(negation + "max.s32 %r6, %r5, %r1;")
