"""What a launch specialises on, and what it says about arguments that it cannot take."""

import collections
import dataclasses
from typing import Annotated

import numpy as np
import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.tile.compilation import CallingConvention, KernelSignature

BASE = torch.zeros(4096)


@ct.kernel
def one(x):
    pass


def spelled(kernel, *args):
    symbol = KernelSignature.from_kernel_args(kernel, args, CallingConvention.cutile_python_v3()).symbol
    return symbol.partition("_Kt3_")[2]


@pytest.mark.parametrize(
    ("arg", "expected"),
    [
        (BASE.view(64, 64), "A2f32_1v4l0_2t1_3i16_p16"),
        (BASE[1:21], "A1f32_1t1"),
        (BASE[:30].view(5, 6), "A2f32_1l0_2t1_p16"),
        (BASE.view(64, 64).T[:, :1], "A2f32_1i16t1_2s1v4l0_p16"),
        (BASE[:3].expand(5, 3), "A2f32_1v4l0_2t1_p16i"),
        (BASE.view(4, 4, 4, 4, 4, 4), "A6f32_3fl0_p16"),
        (BASE[0], "A0f32_p16"),
        ([BASE[:32], BASE[1:17]], "LiA1f32_1i16t1"),
        ((1, 2.0, True, np.int64(3)), "T4Si32Sf32Sb8Si32"),
    ],
)
def test_specialisation(arg, expected):
    assert spelled(one, arg) == expected


@pytest.mark.parametrize(
    ("arg", "strides", "sizes"),
    [
        (BASE[:30].view(5, 6), (2, 1), (1, 2)),
        (BASE[:30].view(5, 6).T, (1, 2), (2, 1)),
        (BASE[:30].view(5, 6)[:, :3], (2, 1), (1, 1)),
        (BASE[:35].view(5, 7), (1, 1), (1, 1)),
        (BASE[1:31].view(5, 6), (1, 1), (1, 1)),
        (BASE[:60].half().view(3, 5, 4), (4, 4, 1), (1, 1, 4)),
        (BASE[:192].view(2, 2, 2, 2, 2, 6), (4, 4, 4, 4, 2, 1), (1, 1, 1, 1, 1, 2)),
    ],
)
def test_a_launch_knows_of_rows_that_are_aligned_to_less_than_16_bytes(arg, strides, sizes):
    (known,) = runtime.bind(one, (arg,)).parameters
    assert (tuple(known.stride_divisible_by), tuple(known.shape_divisible_by)) == (strides, sizes)


def test_annotations_choose_what_is_static():
    @ct.kernel
    def kernel(
        x: Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(-1,), static_stride_dims=(0,))],
        y: ct.IndexedWithInt64,
        n: ct.ScalarInt64,
        constants: ct.Constant,
    ):
        pass

    args = BASE[:10].view(1, 10), BASE[:3], 2**40, (-1, None, torch.float16)
    assert spelled(kernel, *args) == "A2f32_1t10_2s10l0_p16_A1f32_1t1_p16w_Si64_T3I_1Cn_Cd_f16"


@pytest.mark.parametrize(
    ("arg", "error", "advice"),
    [
        (2**31, OverflowError, "ct.ScalarInt64"),
        (torch.empty(2**31, device="meta"), OverflowError, "ct.IndexedWithInt64"),
        ("relu", TypeError, "annotate it ct.Constant"),
        ({}, TypeError, "pass an array"),
        ([], TypeError, "at least one array"),
        ([1, 2], TypeError, "pass a tuple"),
        ([BASE, BASE.half()], TypeError, "differ in dtype"),
        (collections.namedtuple("Point", "x")(1), TypeError, r"pass tuple\(x\)"),
        (dataclasses.make_dataclass("Loose", ["n"])(1), TypeError, "frozen=True"),
        (np.zeros(4)[::-1], ValueError, "contiguous copy"),
        (np.zeros(4, ">f4"), TypeError, "convert it"),
        (np.zeros(4, "u1, f4")["f1"], ValueError, "not aligned"),
        (BASE.cfloat(), TypeError, "complex64"),
        (BASE.to_sparse(), TypeError, "dense"),
    ],
)
def test_bad_arguments_are_named_with_advice(arg, error, advice):
    with pytest.raises(error, match=f"^The argument 'x' of one .*{advice}"):
        ct.launch(None, (1,), one, (arg,))


@pytest.mark.parametrize("wrap", [lambda t: t, torch.Tensor.numpy], ids=["torch", "numpy"])
def test_copies_keep_strides_alignment_and_overlap(wrap):
    base = torch.arange(64.0)
    originals = (wrap(base[1:33:2]), [wrap(base[3:]), wrap(base[:0])], (wrap(base[:2].expand(3, 2)), 7))
    a, (b, empty), (repeated, seven) = copies = runtime.sandbox.copy(originals)
    b[0] = -1
    assert type(a) is type(originals[0]) and a[:3].tolist() == [1, -1, 5] and base[3] == 3
    assert repeated.tolist() == [[0, 1]] * 3 and len(empty) == 0 and seven == 7
    assert spelled(one, copies) == spelled(one, originals)


def test_host_arguments_name_the_users_own_memory():
    x = torch.ones(4, 6, dtype=torch.bfloat16)[:, ::2]
    values, memory = runtime.host_arguments(one, (([x], 0.1),))
    memory["x[0][0]"][1, 1] = 3
    assert x[1, 1] == 3 and memory["x[0]"].tolist() == [x.data_ptr(), 4, 3, 6, 2]
    assert values == [memory["x[0]"].ctypes.data, 1, float(np.float32(0.1))]
