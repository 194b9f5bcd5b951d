"""`tw.verify`: each kind of case catches a fault that the inputs as given hide, and right ops pass."""

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import kernels

ZERO, NEG_INF = ct.PaddingMode.ZERO, ct.PaddingMode.NEG_INF
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@ct.kernel
def softmax_kernel(x, out, WIDTH: ct.Constant[int], FAULT: ct.Constant):
    at = (ct.bid(0), 0)
    row = ct.load(x, at, (1, WIDTH), padding_mode=ZERO if FAULT == "zero padding" else NEG_INF)
    if FAULT == "strides":
        columns = ct.arange(WIDTH, dtype=ct.int32)[None, :]
        offsets = ct.bid(0) * x.shape[1] + columns
        row = x.get_raw_memory().load_offset(offsets, mask=columns < x.shape[1], padding_value=-np.inf)
    weights = ct.exp(row if FAULT == "no maximum" else row - ct.max(row))
    ct.store(out, at, weights / ct.sum(weights))


def softmax_with(fault=None):
    def softmax(x):
        out = x.new_empty(x.shape)
        rows = x.shape[1 if fault == "columns for rows" else 0]
        ct.launch(None, (rows,), softmax_kernel, (x, out, 16 if fault == "one tile" else 32, fault))
        return out

    return softmax


def reference(x):
    return x.softmax(1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_right_op_passes_every_kind_and_leaves_no_trace(device, capsys):
    x = torch.randn(6, 16, device=device)
    kept, state = x.clone(), torch.get_rng_state()
    result = tw.verify(softmax_with(), reference, (x,))
    assert result.status == "passed" and result, result
    kinds = "as given, seed, ragged, size one, larger, whole tiles, magnitude, strided, misaligned, "
    assert f"{kinds}block order" in result.summary and not any(case.skipped for case in result.cases)
    assert torch.equal(x, kept) and torch.equal(state, torch.get_rng_state()) and not capsys.readouterr().out


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("fault", "shape", "kind", "smallest"),
    [
        ("zero padding", (6, 32), "ragged", (1, 1)),
        ("one tile", (6, 16), "larger", (1, 17)),
        ("no maximum", (6, 16), "magnitude", None),
        ("strides", (6, 16), "strided", (2, 1)),
        ("columns for rows", (8, 8), "ragged", (2, 1)),
    ],
)
def test_a_hidden_fault_is_found_shrunk_and_printed(
    device, fault, shape, kind, smallest, capsys, monkeypatch
):
    monkeypatch.setattr("tileworkbench.checking.verifying._in_notebook", lambda: False)
    x, function = torch.randn(shape, device=device), softmax_with(fault)
    assert torch.allclose(function(x), reference(x))
    result = tw.verify(function, reference, (x,))
    (small,) = result.smallest.args
    assert not result and result.smallest.kind == kind, result
    assert small.shape == smallest if smallest else small.numel() <= 16
    printed = capsys.readouterr().out
    assert f"x: float32 {tuple(small.shape)}" in printed and ("Worst: " in printed or "Fix: " in printed)


def test_sizes_and_values_can_be_held():
    x = torch.randn(2, 32)
    assert tw.verify(softmax_with("zero padding"), reference, (x,), keep=[32])
    held = tw.verify(softmax_with("no maximum"), reference, (x,), fixed=["x"], keep=[32])
    assert held and held.options == {"fixed": ["x"], "keep": [32]}
    with pytest.raises(ValueError, match="the inputs are x"):
        tw.verify(softmax_with(), reference, (x,), fixed=["y"])


@ct.kernel
def scale_kernel(x, weight, out, FAULT: ct.Constant):
    at = (ct.bid(0),)
    tile, factor = ct.load(x, at, (8,)), ct.load(weight, at, (8,))
    ct.store(out, at, tile * factor * (factor if FAULT == "weight twice" else 1))
    if FAULT == "spoils":
        ct.store(x, at, tile * 0)


def scale(x, weight, out=None, fault=None):
    out = torch.empty_like(x) if out is None else out
    ct.launch(None, (ct.cdiv(len(x), 8),), scale_kernel, (x, weight, out, fault))
    return out


def test_weights_of_one_hide_nothing():
    result = tw.verify(
        lambda x, w: scale(x, w, fault="weight twice"), torch.mul, (torch.randn(3), torch.ones(3))
    )
    assert result.smallest.kind == "seed"


def test_inputs_are_snapshots():
    inputs = torch.randn(3), torch.randn(3)
    assert tw.verify(lambda x, w: scale(x, w, x), torch.mul, inputs)
    assert tw.verify(lambda x, w: scale(x, w, x) is None or None, torch.Tensor.mul_, inputs)
    assert not tw.verify(lambda x, w: scale(x, w, x), lambda x, w: x, inputs)

    def spoiling(x, weight):
        return scale(x, weight, fault="spoils")

    assert "overwrites its input x" in tw.verify(spoiling, torch.mul, inputs).headline
    assert tw.verify(spoiling, torch.mul, inputs, overwrites=[0])


def test_numpy_arrays_stay_numpys():
    def numpy_scale(x, weight):
        return scale(x, weight, np.empty_like(x))

    assert tw.verify(numpy_scale, np.multiply, (np.array([1.5, -2.0]), np.array([0.5, 3.25])))


def test_a_refusal_is_listed_and_a_crash_fails():
    def picky(x, weight):
        assert x.is_contiguous(), "contiguous only"
        return scale(x, weight)

    inputs = torch.randn(3), torch.randn(3)
    result = tw.verify(picky, torch.mul, inputs)
    assert result and "refuses it with AssertionError: contiguous only" in result.summary
    assert "IndexError" in tw.verify(lambda x, w: scale(x, w) + 0 * x[1], torch.mul, inputs).headline


@ct.kernel
def add_rows_kernel(x, index, out, FAULT: ct.Constant):
    row, columns = ct.gather(index, ct.bid(0)), ct.arange(8, dtype=ct.int32)
    values = ct.gather(x, (ct.bid(0), columns))
    if FAULT == "no atomic":
        ct.scatter(out, (row, columns), ct.gather(out, (row, columns)) + values)
    else:
        ct.atomic_add(out, (row, columns), values)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("fault", [None, "no atomic", "not zeroed"])
def test_indices_stay_valid(device, fault):
    def add_rows(x, index, count):
        out = (x.new_empty if fault == "not zeroed" else x.new_zeros)(count, x.shape[1])
        ct.launch(None, (len(x),), add_rows_kernel, (x, index, out, fault))
        return out

    def expected(x, index, count):
        return x.new_zeros(count, x.shape[1]).index_add(0, index, x)

    inputs = torch.randn(12, 3, device=device), torch.randint(12, (12,), device=device), 12
    result = tw.verify(add_rows, expected, inputs)
    assert result.passed == (fault is None) and not any(case.skipped for case in result.cases), result
    assert ("race" in result.headline) == (fault == "no atomic")


def test_labels_that_are_distinct_by_chance_do_not_stop_the_shrinking():
    def loss(logits, labels):
        return kernels.cross_entropy(logits, labels) * (labels > 0)

    inputs = torch.randn(3, 9), torch.tensor([7, 2, 5])
    result = tw.verify(loss, kernels.reference.cross_entropy, inputs)
    logits, labels = result.smallest.args
    assert logits.shape[1] == 2 and 0 in labels


def test_the_order_of_blocks_is_reversed():
    @ct.kernel
    def append(x, count, out):
        ct.scatter(out, ct.atomic_add(count, 0, 1), ct.gather(x, ct.bid(0)))

    def copy(x):
        out = torch.empty_like(x)
        ct.launch(None, (len(x),), append, (x, torch.zeros(1, dtype=torch.int32), out))
        return out

    result = tw.verify(copy, torch.clone, (torch.randn(3),))
    assert result.smallest.kind == "block order" and len(result.smallest.args[0]) == 2


def differentiable(fault):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(context, x, weight):
            context.save_for_backward(x, weight)
            return scale(x, weight)

        @staticmethod
        def backward(context, gradient):
            x, weight = context.saved_tensors
            return scale(gradient, weight), x.clone() if fault else scale(gradient, x)

    return Scale.apply


@pytest.mark.parametrize("device", DEVICES)
def test_gradients_are_checked_where_inputs_need_them(device):
    x, weight = torch.randn(2, 3, device=device)
    inputs = x.requires_grad_(), weight.requires_grad_()
    assert tw.verify(differentiable(False), torch.mul, inputs).status == "passed" and x.grad is None
    wrong = tw.verify(differentiable(True), torch.mul, inputs)
    assert "in a gradient" in wrong.headline and "inputs[1].grad" in wrong.summary
    assert "has no gradient" in tw.verify(scale, torch.mul, inputs).headline


def test_an_ill_conditioned_case_is_no_failure():
    @ct.kernel
    def centre_kernel(x, out):
        row = ct.load(x, (0,), (64,), padding_mode=ZERO)
        ct.store(out, (0,), row - ct.sum(row) / x.shape[0])

    def centre(x):
        out = torch.empty_like(x)
        ct.launch(None, (1,), centre_kernel, (x, out))
        return out

    result = tw.verify(centre, lambda x: x - x.mean(), (torch.randn(30),))
    assert result.status == "passed", result


def test_a_cell_shows_the_verdict():
    names = {"softmax": softmax_with("zero padding"), "reference": reference, "x": torch.randn(1, 32)}
    report = tw.run_cell("tw.verify(softmax, reference, (x,))", "--no-timing", names)
    assert report.failed and report.verdict.outcome == "FAILED"
    assert report.value.figure().get_suptitle() == "ragged 32 → 29"


def test_mistaken_calls():
    with pytest.raises(TypeError, match="allocates its output"):
        tw.verify(softmax_kernel, reference, (torch.ones(1),))
    with pytest.raises(TypeError, match="tuple"):
        tw.verify(softmax_with(), reference, torch.ones(1, 1))
    assert tw.verify(torch.neg, lambda x: -x, (torch.randn(1),)).doubts == ["it launched no kernel"]


def test_a_verification_that_shows_little_is_suspect():
    softmax, x = softmax_with(), torch.randn(5, 20)

    def only_as_given(given):
        if not torch.equal(given, x) or not given.is_contiguous():
            raise ValueError("not these")
        return softmax(given)

    assert "cases were skipped" in tw.verify(only_as_given, reference, (x,), debug=False).headline
    assert tw.verify(softmax, softmax, (x,), keep=[20], debug=False).status == "suspect"


def test_a_size_that_tiles_divide_is_tried():
    @ct.kernel
    def copy_kernel(x, out):
        ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (16,)))

    def copy(x):
        ct.launch(None, (len(x) // 16 + 1,), copy_kernel, (x, out := torch.empty_like(x)))
        return out

    result = tw.verify(copy, lambda x: x + 0, (torch.rand(40),), quiet=True)
    assert result.smallest.kind == "whole tiles" and "out-of-bounds" in result.headline
