"""Reductions, scans, products and sub-tiles on batches, and bytecode that cuTile wrote."""

import io

import numpy as np
import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench import bytecode, interpreter

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_keeps_the_order_of_its_operands(run, reverse):
    def then(a1, b1, a2, b2):
        return a1 * a2, b1 * a2 + b2

    @ct.kernel
    def recurrence(a, b, out):
        tiles = ct.load(a, (0, 0), (8, 2)), ct.load(b, (0, ct.bid(0)), (8, 2))
        ct.store(out, (0, ct.bid(0)), ct.scan(tiles, 0, then, (1, 0), reverse=reverse)[1])

    a, b = RANDOM.integers(-3, 4, (8, 2)), RANDOM.integers(-9, 9, (8, 10))
    run(recurrence, (5,), a, b, out := np.zeros_like(b))
    state = 0
    for i in reversed(range(8)) if reverse else range(8):
        state = state * np.tile(a[i], 5) + b[i]
        np.testing.assert_array_equal(out[i], state)


def test_a_reductions_body_reads_its_blocks_variables(run):
    @ct.kernel
    def modular(x, out):
        modulus = ct.bid(0) + 5
        product = ct.reduce(ct.load(x, (0, 0), (2, 8)), 1, lambda a, b: a * b % modulus, 1)
        ct.store(out, (ct.bid(0),), product)

    x = RANDOM.integers(1, 30, (2, 8), np.int32)
    run(modular, (4,), x, out := np.zeros(8, np.int32))
    np.testing.assert_array_equal(out, np.concatenate([x.prod(axis=1) % m for m in range(5, 9)]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float16])
def test_the_usual_reductions(run, dtype):
    @ct.kernel
    def summarise(x, out, places):
        row = ct.load(x, (ct.bid(0), 0), (1, 8))
        ends = ct.cat((ct.max(row, 1, keepdims=True), ct.min(row, 1, keepdims=True)), 1)
        ct.store(out, (ct.bid(0), 0), ct.cumsum(row, 1))
        ct.store(out, (ct.bid(0), 4), ends)
        ct.store(places, (ct.bid(0),), ct.argmax(row, 1))

    x = RANDOM.integers(0, 250, (5, 8)).astype(dtype)
    run(summarise, (5,), x, out := np.zeros((5, 10), dtype), places := np.zeros(5, np.int32))
    np.testing.assert_array_equal(out, np.column_stack([x.cumsum(1, dtype), x.max(1), x.min(1)]))
    np.testing.assert_array_equal(places, x.argmax(1))


@pytest.mark.parametrize(("left", "right"), [(np.int8, np.uint8), (np.float16, np.float16)])
def test_matrix_products(run, left, right):
    @ct.kernel
    def matmul(a, b, out):
        i, j = ct.bid(0), ct.bid(1)
        acc = ct.ones((4, 4), out.dtype)
        for k in range(ct.num_tiles(a, 1, (4, 8))):
            x = ct.load(a, (i, k), (4, 8), padding_mode=ct.PaddingMode.ZERO)
            acc = ct.mma(x, ct.load(b, (k, j), (8, 4), padding_mode=ct.PaddingMode.ZERO), acc)
        ct.store(out, (i, j), acc)

    a, b = RANDOM.integers(-99, 99, (7, 19)), RANDOM.integers(0, 250, (19, 9))
    out = np.zeros((7, 9), np.int32 if left is np.int8 else np.float32)
    run(matmul, (2, 3), a.astype(left), b.astype(right), out)
    np.testing.assert_array_equal(out, a @ b + 1)


def test_a_large_product_of_transposed_and_batched_tiles():
    @ct.kernel
    def product(a, b, out):
        x, y = ct.load(a, (ct.bid(0), 0, 0), (2, 128, 64)), ct.load(b, (0, 0, 0), (2, 256, 64))
        ct.store(out, (ct.bid(0), 0, 0), x @ ct.transpose(y, 1, 2))

    a, b = (RANDOM.integers(-9, 9, shape).astype(np.float32) for shape in [(4, 128, 64), (2, 256, 64)])
    ct.launch(None, (2,), product, (a, b, out := np.zeros((4, 128, 256), np.float32)))
    np.testing.assert_array_equal(out, np.einsum("bik,bjk->bij", a, np.tile(b, (2, 1, 1))))


def test_a_scaled_product_of_four_bit_floats():
    @ct.kernel
    def scaled(a, b, a_scale, b_scale, out):
        x = ct.load(a, (0, 0), (2, 64)).astype(ct.float4_e2m1fn)
        y = ct.load(b, (0, 0), (64, 2)).astype(ct.float4_e2m1fn)
        x_scale, y_scale = ct.load(a_scale, (0, 0), (2, 2)), ct.load(b_scale, (0, 0), (2, 2))
        ct.store(out, (0, 0), ct.mma_scaled(x, x_scale, y, y_scale, ct.zeros((2, 2), ct.float32)))

    a, b = (torch.tensor(RANDOM.choice([-6, -0.5, 1.5, 3], shape)).float() for shape in [(2, 64), (64, 2)])
    scale, out = torch.tensor([[1, 4], [0.5, 2]]), torch.zeros(2, 2)
    ct.launch(None, (1,), scaled, (a, b, *[scale.to(torch.float8_e8m0fnu)] * 2, out))
    assert torch.equal(out, (a * scale.repeat_interleave(32, 1)) @ (b * scale.repeat_interleave(32, 0)))


@ct.kernel
def rotate(x, out):
    tile = ct.load(x, (0,), (8,))
    part = ct.extract(tile, (ct.bid(0),), (2,))
    ct.store(out, (ct.bid(0),), ct.insert(tile * 0, (3 - ct.bid(0),), part))


def test_each_block_moves_its_own_sub_tile(run):
    run(rotate, (4,), np.arange(8), out := np.ones(32, int))
    assert out.reshape(4, 8).sum(axis=0).tolist() == [6, 7, 4, 5, 2, 3, 0, 1]


def test_a_sub_tile_that_does_not_exist_is_an_error(run):
    with pytest.raises(interpreter.Fault, match="index on axis 0 is 4"):
        run(rotate, (5,), np.arange(8), np.ones(40, int))


@pytest.mark.parametrize("version", ["13.1", "13.5"])
def test_bytecode_that_cutile_wrote(version):
    peer = pytest.importorskip("cuda.tile")

    @peer.kernel
    def softmax(x):
        row = peer.load(x, (peer.bid(0), 0), (1, 8), padding_mode=peer.PaddingMode.NEG_INF)
        e = peer.exp(row - peer.max(row))
        peer.store(x, (peer.bid(0), 0), e / peer.sum(e))
        peer.printf("row %d\n", peer.bid(0))

    options = {"stride_lower_bound_incl": 0, "alias_groups": (), "may_alias_internally": False}
    array = peer.compilation.ArrayConstraint(peer.float32, 2, index_dtype=peer.int32, **options)
    convention = peer.compilation.CallingConvention.cutile_python_v1()
    signature, file = peer.compilation.KernelSignature([array], convention), io.BytesIO()
    peer.compilation.export_kernel(
        softmax,
        [signature],
        file,
        gpu_code="sm_90",
        output_format="tileir_bytecode",
        bytecode_version=version,
    )
    x, printed = RANDOM.normal(size=(3, 5)).astype(np.float32), []
    expected = np.exp(x) / np.exp(x).sum(axis=1, keepdims=True)
    [function] = bytecode.read(file.getvalue()).functions
    interpreter.run(function, (3,), [x.ctypes.data, 3, 5, 5, 1], {"x": x}, output=printed.append)
    np.testing.assert_allclose(x, expected, rtol=1e-6)
    assert "".join(printed) == "row 0\nrow 1\nrow 2\n"
