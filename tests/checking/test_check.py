"""Verdicts and tolerances."""

import math

import ml_dtypes
import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import checking

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def multiply(kernels, a, b, tf32=False, dtype=None):
    out = a.new_empty((len(a), b.shape[1]), dtype=dtype)
    ct.launch(None, (ct.cdiv(len(a), 64), ct.cdiv(b.shape[1], 64)), kernels.matmul, (a, b, out, 64, tf32))
    return out


@pytest.mark.parametrize("dtype", FLOATS)
def test_one_wrong_element_in_a_million_fails(kernels, randn, dtype):
    x, y = randn(1 << 20, dtype=dtype), randn(1 << 20, dtype=dtype)
    out = torch.empty_like(x)
    ct.launch(None, (1024,), kernels.add, (x, y, out, 1024))
    assert tw.check(out, lambda: x + y).passed
    out[777_777] += 64 * torch.finfo(dtype).eps * (1 if dtype.itemsize == 2 else 8)
    check = tw.check(out, lambda: x + y)
    assert not check and check.outputs[0].wrong == 1
    assert check.outputs[0].elements[0].index == (777_777,)


@pytest.mark.parametrize("dtype", FLOATS[:3])
def test_a_long_product_passes_and_one_dropped_term_does_not(kernels, randn, dtype):
    a, b = randn(70, 1000, dtype=dtype), randn(1000, 90, dtype=dtype)
    out = multiply(kernels, a, b)
    check = tw.check(out, lambda: a @ b)
    assert check.passed and "1,024 terms in float32" in check.summary
    assert tw.check(out, a @ b).passed
    assert not tw.check(out, a[:, 1:] @ b[1:]).passed


def test_tf32_widens_the_tolerance_and_says_so(kernels, randn):
    a, b = randn(128, 256), randn(256, 128)
    out = multiply(kernels, a, b, tf32=True)
    check = tw.check(out, lambda: a @ b)
    assert check.passed and "TF32" in check.summary
    assert check.outputs[0].float64_error > 100 * check.outputs[0].torch_float64_error > 0
    assert tw.check(out.cpu().double(), a @ b).passed  # a copy is traced to the launch too
    assert not tw.check(multiply(kernels, a, b), out).passed


def test_rounding_in_an_earlier_kernel_counts_after_its_output_is_freed(kernels, randn):
    def doubled_product(a):
        product, out = multiply(kernels, a, a, tf32=True).view(-1), torch.empty_like(a)
        ct.launch(None, (4,), kernels.add, (product, product, out.view(-1), 1024))
        return out

    a = randn(64, 64)
    check = tw.check(doubled_product(a), 2 * a @ a)
    assert (
        check.passed
        and "TF32" in check.summary
        and [each.name for each in check.launches] == ["matmul", "add"]
    )


def test_a_reference_rounded_to_the_inputs_dtype_is_allowed_for(kernels, randn):
    a, b = randn(64, 128, dtype=torch.float16), randn(128, 64, dtype=torch.float16)
    check = tw.check(multiply(kernels, a, b, dtype=torch.float32), (a @ b).float())
    assert check.passed and "float16 reference" in check.summary


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_the_tolerance_scales_with_small_outputs(kernels, randn, dtype):
    x = randn(32, 1000, dtype=dtype)
    for padding, right in ((ct.PaddingMode.NEG_INF, True), (ct.PaddingMode.ZERO, False)):
        out = torch.empty_like(x)
        ct.launch(None, (32,), kernels.softmax, (x, out, 1024, padding))
        assert tw.check(out, lambda: x.softmax(1)).passed is right


def test_a_steady_bias_is_pointed_out(randn):
    x = randn(1000)
    assert "consistently 0.5 times" in tw.check(x / 2, x).summary
    assert "consistently" not in tw.check(x + randn(1000), x).summary


def test_a_huge_mask_does_not_hide_errors_beside_it():
    reference = torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
    reference = reference.masked_fill(torch.ones(64, 64).triu(1).bool(), -1e9)
    actual = reference.clone()
    actual[20, 3] += 0.01
    assert tw.check(actual, reference).outputs[0].wrong == 1


def test_being_nearer_the_truth_than_torch_passes(randn):
    x = randn(64, 256) + 1000

    def variance(x):
        return (x * x).mean(1) / 1e3 - x.mean(1) ** 2 / 1e3 + 1

    precise = variance(x.double()).float()
    assert not tw.check(precise, variance(x)).passed
    assert tw.check(precise, lambda: variance(x)).passed


def test_float64_keeps_the_references_own_rounding_except_the_last(randn):
    x = randn(1000)
    assert not tw.check(3 * x, lambda: x.half().float() * 3).passed
    verdict = tw.check((3 * x).half(), lambda: (3 * x).half()).outputs[0]
    assert verdict.float64_error == verdict.torch_float64_error > 1e-4


def test_a_reference_that_launches_kernels_is_not_widened(kernels, randn):
    a = randn(64, 64)
    check = tw.check(a @ a, lambda: multiply(kernels, a, a))
    assert check.passed and check.outputs[0].float64_error is None


@pytest.mark.parametrize("special", [math.nan, math.inf, -math.inf])
def test_non_finite_values_must_match(special):
    finite, odd = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1.0, special, 3.0])
    assert tw.check(odd, odd.clone()).passed
    assert tw.check(odd, finite).headline == "Check failed: NaN or infinity"
    assert "Largest finite error" in tw.check(odd, lambda: finite + 0).summary
    assert "reference is NaN or infinite" in tw.check(finite, odd).summary
    assert not tw.check(odd, torch.tensor([1.0, special, 4.0])).passed
    assert tw.check(odd, -odd * torch.tensor([-1, 1, -1])).passed is math.isnan(special)


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint32, torch.int64, torch.bool])
def test_integers_are_compared_exactly(dtype):
    big = 2**60 if dtype is torch.int64 else 0
    assert tw.check(torch.tensor([big, 1], dtype=dtype), torch.tensor([big, 1])).passed
    assert not tw.check(torch.tensor([big + 1, 1], dtype=dtype), torch.tensor([big, 1])).passed


def test_several_outputs_are_judged_one_by_one():
    x = torch.arange(4.0)
    check = tw.check({"mean": x, "count": x.int()}, {"count": x.int() + 1, "mean": x})
    assert [(r["name"], r["passed"]) for r in check.records()] == [("mean", True), ("count", False)]
    assert tw.check((x, x + 1), lambda: [x, x + 1]).passed
    assert tw.check((x, x), x).headline == "Check failed: the outputs differ in number"


def test_shapes_are_never_broadcast():
    check = tw.check(torch.ones(3, 4), torch.ones(4, 3))
    assert not check and "(3, 4)" in check.summary and "transposed" in check.summary
    assert check.figure() is None
    assert not tw.check(torch.ones(4), 1.0).passed
    assert tw.check(torch.ones(1), 1.0).passed


def test_other_kinds_of_array():
    x = np.linspace(-1, 1, 32, dtype=np.float32)
    assert tw.check(x[::-1], lambda: -x).passed
    assert tw.check(x.astype(ml_dtypes.bfloat16), torch.from_numpy(x)).passed
    assert tw.check(torch.from_numpy(x).to(torch.float8_e4m3fn), x).passed
    assert tw.check(torch.empty(0, 3), torch.empty(0, 3)).passed
    assert tw.check(torch.tensor([1, 2]), [1, 2]).passed


def test_a_given_tolerance_replaces_the_default():
    x = torch.ones(8)
    assert tw.check(x + 0.01, x, atol=0.02).passed
    assert not tw.check(x + 2e-7, lambda: x, rtol=0).passed
    with pytest.raises(ValueError, match="negative"):
        tw.check(x, x, rtol=-1)


def test_bad_arguments_say_what_is_needed():
    with pytest.raises(TypeError, match="reference returns must be an array.*None"):
        tw.check(torch.ones(2), lambda: None)
    with pytest.raises(TypeError, match="takes no arguments"):
        tw.check(torch.ones(2), lambda x: x)
    with pytest.raises(TypeError, match="first argument.*function"):
        tw.check(lambda: 1, torch.ones(2))


def test_a_reference_that_works_in_place_takes_effect_once():
    x, y = torch.ones(4), torch.zeros(4)
    assert tw.check(x, lambda: y.add_(1)).passed and y.tolist() == [1] * 4
    assert not tw.check(x, lambda: x.add_(1)).passed


def test_observers_get_each_check_and_text_stays_text():
    seen = []
    with checking.observe_checks(seen.append):
        check = tw.check({"<b>$x$": torch.ones(2)}, {"<b>$x$": torch.zeros(2)})
    tw.check(torch.ones(1), 1)
    assert seen == [check]
    assert "<b>$x$" not in check.html() and "&lt;b&gt;$x$" in check.html()
    first, *rest = repr(check).splitlines()
    assert first == "Check failed: wrong values" and all(line.startswith("| ") for line in rest)
