"""`tw.torch_op`."""

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct

ZERO = ct.PaddingMode.ZERO


@ct.kernel
def scaled_product(x, y, out, scale, TILE: ct.Constant[int]):
    at = (ct.bid(0),)
    ct.store(
        out,
        at,
        scale * ct.load(x, at, (TILE,), padding_mode=ZERO) * ct.load(y, at, (TILE,), padding_mode=ZERO),
    )


def product(x, y, scale=1.0):
    out = torch.empty_like(x)
    ct.launch(None, (ct.cdiv(x.shape[0], 16),), scaled_product, (x, y, out, scale, 16))
    return out


def product_backward(grad, y, x, scale):
    return product(grad, y, scale), product(grad, x, scale)


@pytest.fixture(scope="module")
def op():
    return tw.torch_op("tests::product", product, product_backward)


def test_gradients_reach_each_input(op, randn):
    x, y = randn(40).requires_grad_(), randn(40).requires_grad_()
    for scale, call in ((1, lambda: op(x, y)), (3, lambda: op(y=y, x=x, scale=3.0))):
        x.grad = y.grad = None
        call().sum().backward()
        torch.testing.assert_close((x.grad, y.grad), (scale * y, scale * x))


def test_it_passes_opcheck(op, randn):
    results = torch.library.opcheck(op, (randn(40).requires_grad_(), randn(40).requires_grad_(), 2.0))
    assert set(results.values()) == {"SUCCESS"}


def test_it_compiles_as_one_graph_for_any_size(op, randn, device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(lambda x: op(x, x + 1).sum(), fullgraph=True, dynamic=True, backend=backend)
    for size, stance in ((40, "default"), (70, "fail_on_recompile")):
        x = randn(size).requires_grad_()
        with torch.compiler.set_stance(stance):
            compiled(x).backward()
        torch.testing.assert_close(x.grad, 2 * x + 1)


@pytest.mark.gpu
def test_a_cuda_graph_replays_both_directions(op):
    x = torch.randn(40, device="cuda", requires_grad=True)
    graphed = torch.cuda.make_graphed_callables(
        lambda x: op(x, x, 2.0), (x.detach().clone().requires_grad_(),)
    )
    graphed(x).sum().backward()
    torch.testing.assert_close(x.grad, 4 * x)


def test_backward_takes_outputs_and_may_skip_or_pass_on_gradients(randn):
    def forward(x, index, bias, weight=None):
        return product(x, x) + bias, 2 * x

    def backward(grad, doubled):
        return product(grad, doubled), None, grad

    op = tw.torch_op("tests::two", forward, backward, outputs=("out", "doubled"))
    x, bias = randn(8).requires_grad_(), randn(8).requires_grad_()
    out, doubled = op(x, x.long(), bias)
    out.sum().backward()
    torch.testing.assert_close((x.grad, bias.grad), (2 * x, torch.ones_like(x)))
    assert not doubled.requires_grad  # backward takes no gradient for it, so using one must not give zeros


def test_an_op_may_write_its_inputs(randn):
    def square_into(x, out):
        ct.launch(None, (1,), scaled_product, (x, x, out, 1.0, 16))

    op, x, out = tw.torch_op("tests::into", square_into, outputs=(), mutates="out"), randn(8), randn(8)
    torch.library.opcheck(op, (x, out), test_utils=("test_schema", "test_faketensor"))
    assert op(x, out) is None and torch.equal(out, x * x)


@pytest.mark.parametrize(
    "message, name, forward, options",
    [
        ("named like", "product", product, {}),
        ("cannot take the parameter '\\*xs'", "tests::bad", lambda *xs: None, {}),
        ("'scale', which is not a tensor", "tests::bad", product, {"mutates": ["scale"]}),
        ("it takes grad, z", "tests::bad", product, {"backward": lambda grad, z: None}),
        ("returned 2 results", "tests::bad", lambda x, y: (x + y, x - y), {}),
    ],
)
def test_mistakes_are_named(message, name, forward, options):
    with pytest.raises((TypeError, ValueError), match=message):
        tw.torch_op(name, forward, **options)(torch.ones(2), torch.ones(2))
