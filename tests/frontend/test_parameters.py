"""What a kernel sees of the numbers and constants that it is launched with."""

import enum

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [enum.IntEnum, enum.IntFlag, enum.Enum])
def test_an_enum_constant_keeps_its_identity(kind, device):
    Mode = kind("Mode", "RELU GELU")

    @ct.kernel
    def which(out, mode: ct.Constant):
        ct.scatter(out, 0, 10 if mode is Mode.RELU else 20 if mode is Mode.GELU else 30)

    out = torch.zeros(1, dtype=torch.int32, device=device)
    for mode, expected in (Mode.RELU, 10), (1, 30), (Mode.GELU, 20), (Mode.RELU, 10):
        ct.launch(None, (1,), which, (out, mode))
        assert out.item() == expected


def annotated(annotation, dtype):
    @ct.kernel
    def put(out, value: annotation):
        ct.static_assert(value.dtype == dtype)
        ct.scatter(out, 0, value.astype(ct.float64))

    return put


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("annotation", "dtype", "given", "expected"),
    [
        (ct.float64, ct.float64, [0.1, np.float64(0.3), 3], [0.1, 0.3, 3]),
        (torch.float64, ct.float64, [0.1, 1e300], [0.1, 1e300]),
        (ct.float32, ct.float32, [2, 3], [2, 3]),
        (ct.bfloat16, ct.bfloat16, [1.004, 257.0], [1.0078125, 256]),
        (ct.int64, ct.int64, [2**40, -3], [2**40, -3]),
        (np.uint8, ct.uint8, [255, 1], [255, 1]),
        (ct.int16, ct.int16, [-300, 300], [-300, 300]),
        (ct.uint64, ct.uint64, [2**63, 0], [2**63, 0]),
        (float, ct.float32, [0.1], [float(np.float32(0.1))]),
    ],
)
def test_a_dtype_annotation_gives_a_number_that_dtype(annotation, dtype, given, expected, device):
    kernel, out = annotated(annotation, dtype), torch.zeros(1, dtype=torch.float64, device=device)
    for value, wanted in zip(given, expected):
        ct.launch(None, (1,), kernel, (out, value))
        assert out.item() == wanted


@pytest.mark.parametrize(
    ("dtype", "value", "error", "message"),
    [
        (ct.int32, 1.5, TypeError, "'value' of put is annotated as int32, but is the float 1.5"),
        (ct.bool_, 2, TypeError, "annotated as bool_"),
        (ct.uint8, 256, OverflowError, r"does not fit uint8\."),
    ],
)
def test_a_number_that_its_annotation_cannot_hold_is_refused(dtype, value, error, message):
    with pytest.raises(error, match=message):
        tw.compile(annotated(dtype, dtype), (np.zeros(1), value))
