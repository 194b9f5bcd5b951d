"""`tw.torch_op`."""

import pytest
import torch
from torch.autograd import forward_ad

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
    with pytest.raises(NotImplementedError, match="writes out, so it has no gradient"):
        op(x, 2 * out.requires_grad_())
    with torch.no_grad():
        op(x, out)


def dual(function, x):
    with forward_ad.dual_level():
        return function(forward_ad.make_dual(x, x))


@pytest.mark.parametrize(
    "message, derive",
    [
        ("no forward-mode", lambda f, x: torch.func.jvp(f, (x,), (x,))),
        ("no forward-mode", lambda f, x: torch.func.jvp(torch.vmap(f), (x[None],), (x[None],))),
        ("no forward-mode", lambda f, x: torch.func.jacfwd(f)(x)),
        ("no forward-mode", dual),
        ("torch.func cannot", lambda f, x: torch.func.jacrev(f)(x)),
        ("no second", lambda f, x: torch.autograd.functional.hessian(lambda x: f(x).sum(), x)),
    ],
)
def test_other_derivatives_are_refused_and_never_zeros(op, randn, message, derive):
    with pytest.raises(NotImplementedError, match=message):
        derive(lambda x: op(x, x), randn(4))


def test_it_may_be_a_constant_of_a_jvp_and_be_mapped(op, randn):
    x, rows = randn(4), randn(3, 4).requires_grad_()
    torch.testing.assert_close(torch.func.jvp(lambda y: y * op(x, x), (x,), (x,))[1], x**3)
    torch.vmap(op, (0, None))(rows, x).sum().backward()
    torch.testing.assert_close(rows.grad, x.expand(3, 4))


def test_autocast_stays_outside_unless_it_is_registered(randn, device):
    op = tw.torch_op("tests::linear", lambda x, w: x @ w, lambda grad, w: grad @ w.T)
    x, w = randn(2, 4).requires_grad_(), randn(4, 4)
    with torch.autocast(device, torch.bfloat16):
        plain = op(x, w)
        op.register_autocast(device, torch.bfloat16)
        cast = op(x, w)
    (plain + cast).sum().backward()
    assert (plain.dtype, cast.dtype) == (torch.float32, torch.bfloat16)
    torch.testing.assert_close(x.grad[0], 2 * w.sum(1), rtol=0.05, atol=0.05)


def test_a_gradient_comes_dense_and_aligned_and_a_needed_one_is_not_left_out(randn):
    def backward(grad):
        assert grad.is_contiguous() and grad.data_ptr() % 16 == 0
        return grad

    op, x, y = tw.torch_op("tests::add", lambda x, y: x + y, backward), randn(8).requires_grad_(), randn(8)
    weights = randn(9)
    (torch.cat([y[:1], op(x, y)]) @ weights + op(x, y).sum()).backward()
    torch.testing.assert_close(x.grad, weights[1:] + 1)
    with pytest.raises(TypeError, match="y requires a gradient, but .* returned only 1"):
        op(y, x).sum().backward()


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
