"""The faults of tileiras that we steer round: each is first shown in its raw code, and then gone."""

import io

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime, toolchain
from tileworkbench.backends import BACKENDS, Program
from tileworkbench.ir import ops
from tileworkbench.passes import Context


@pytest.fixture(autouse=True)
def through_tileiras():
    with runtime.compile_options(arch="sm_90", backend="tileiras", fallback=False):
        yield


def raw_code(compilation):
    """What tileiras makes of the kernel with no plan and no remedy."""
    shared = tuple(compilation.tile_stages[:-2])
    return Program(BACKENDS["tileiras"], shared, Context(), steps=()).assemble()


def assert_the_gpu_agrees(kernel, args):
    on_gpu = [each.cuda() if torch.is_tensor(each) else each for each in args]
    with runtime.guarded(5):
        ct.launch(None, (1,), kernel, on_gpu)
    ct.launch(None, (1,), kernel, args)
    torch.testing.assert_close(on_gpu, list(args), check_device=False)


@ct.kernel
def weigh_rows(rows, weights, out):
    w = ct.load(weights, (0, 0), (1, 8), padding_mode=ct.PaddingMode.ZERO)
    ct.store(out, (0, 0), w @ ct.load(rows, (0, 0), (8, 512)).astype(ct.float32))


def six_rows(device="cpu"):
    rows = torch.full((8, 512), torch.nan, dtype=torch.float16, device=device)[:6].fill_(2)
    return rows, torch.ones(1, 6, device=device), torch.empty(1, 512, device=device)


@pytest.mark.parametrize("planning", [True, False])
def test_every_load_pads_on_the_gpu_but_the_debugger_sees_the_missing_mode(planning):
    compilation = tw.compile(weigh_rows, six_rows(), planning=planning)

    def paddings(function):
        return [op["view"].type.padding for op in function.ops if op.spec is ops.load_view_tko]

    assert set(paddings(compilation.function)) == {"zero"}
    assert paddings(compilation.interpreted) == ["zero", None]
    assert [each.kind for each in tw.debug(weigh_rows, (1,), six_rows()).findings] == ["undefined-padding"]


@pytest.mark.gpu
def test_a_replanned_load_pads_with_zero():
    args = six_rows("cuda")
    for _ in range(5):
        torch.full((1024, 1024), torch.nan, device="cuda").softmax(-1)  # leaves NaNs in the registers
        ct.launch(None, (1,), weigh_rows, args)
        assert (args[2] == 12).all()


@ct.kernel
def gram(x, out):
    tile = ct.load(x, (0, 0), (64, 64), allow_tma=True)
    ct.store(out, (0, 0), ct.mma(tile, tile.transpose(), ct.zeros((64, 64), ct.float32)))


@pytest.mark.toolchain
def test_an_empty_array_is_kept_from_tma():
    x, out = torch.ones(64, 64, dtype=torch.float16), torch.ones(64, 64)
    by_tma = "cp.async.bulk.tensor.2d.shared"
    assert by_tma in tw.compile(gram, (x, out)).ptx and by_tma not in tw.compile(gram, (x[:0], out)).ptx


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(0, 64), (64, 0)])
def test_an_empty_array_loads_as_padding(shape):
    out = torch.ones(64, 64, device="cuda")
    ct.launch(None, (1,), gram, (torch.ones(shape, dtype=torch.float16, device="cuda"), out))
    assert not out.any()


@ct.kernel
def second_pair(a, out):
    ct.store(out, (0,), ct.extract(ct.load(a, (0, 0), (4, 8)).reshape((32,)), (1,), (2,)))


def pair_args():
    return torch.arange(256.0).reshape(16, 16), torch.zeros(2)


@pytest.mark.toolchain
def test_a_pair_is_not_cut_from_a_vector():
    raw = tw.compile(second_pair, pair_args(), disabled_passes=["workarounds"])
    assert "ld.global.v4" in raw.ptx and "ld.global.v" not in tw.compile(second_pair, pair_args()).ptx


@pytest.mark.gpu
def test_the_pair_is_right():
    assert_the_gpu_agrees(second_pair, pair_args())


@ct.kernel
def scan_beside_product(a, b, out):
    x = ct.load(a, (0, 0), (4, 8))
    row = ct.broadcast_to(ct.extract(x.reshape((32,)), (1,), (4,)), (8, 4)).astype(ct.float16)
    ct.store(b, (0, 0), ct.mma(ct.ones((4, 8), ct.float16), row, ct.zeros((4, 4), ct.float32)))
    ct.store(out, (0, 0), ct.cumsum(x, 1))


def scan_args():
    return torch.arange(256.0).reshape(16, 16), torch.zeros(16, 16), torch.zeros(16, 16)


@ct.kernel
def branch_in_a_loop(a, b, out, n):
    x = ct.load(a, (0, 0), (4, 8))
    for i in range(n):
        if i % 3 == 0:
            ct.store(b, (0, 0), x)
        else:
            ct.atomic_add(a, (0, 0), 1)
    ct.store(out, (0, 0), ct.cumsum(x, 0))


def loop_args():
    a, b, out = (torch.ones(16, 16, dtype=torch.int32) for _ in range(3))
    return a, b.T, out, 40


FAULTS = [(scan_beside_product, scan_args, "wrong scan"), (branch_in_a_loop, loop_args, "could hang")]


@pytest.mark.toolchain
@pytest.mark.parametrize(("kernel", "args", "fault"), FAULTS)
def test_faulty_code_is_replaced(kernel, args, fault):
    compilation = tw.compile(kernel, args())
    assert fault in raw_code(compilation).fault
    assert compilation.assemble().fault is None


@pytest.mark.toolchain
def test_faulty_code_with_no_remedy_is_refused():
    compilation = tw.compile(
        scan_beside_product, scan_args(), disabled_passes=["workarounds"], planning=False
    )
    with pytest.raises(
        ct.TileCompilerExecutionError, match="tileiras makes code that would give a wrong scan"
    ):
        compilation.assemble()


@pytest.mark.gpu
@pytest.mark.parametrize(("kernel", "args", "fault"), FAULTS)
def test_the_replacement_is_right(kernel, args, fault):
    assert_the_gpu_agrees(kernel, args())


@ct.kernel
def wide_product(a, b, out):
    total = ct.zeros((128, 256), ct.float32)
    for k in range(ct.cdiv(a.shape[2], 64)):
        left, right = ct.load(a, (0, 0, k), (1, 128, 64)), ct.load(b, (0, k, 0), (1, 64, 256))
        total = ct.mma(left.reshape((128, 64)), right.reshape((64, 256)), total)
    ct.store(out, (0, 0, 0), total[None])


def wide_product_args():
    a, b = (torch.randint(-2, 3, (2, rows, 256)).to(torch.float8_e4m3fn) for rows in (128, 256))
    return a, b, torch.zeros(2, 128, 256)


@pytest.mark.toolchain
def test_one_barrier_may_hold_back_the_loads_of_two_operands():
    compilation = tw.compile(wide_product, wide_product_args())
    assert "expect_tx" in compilation.ptx and compilation.final.bytecode == compilation.bytecode


@pytest.mark.gpu
def test_a_product_whose_loads_share_a_barrier_is_right():
    assert_the_gpu_agrees(wide_product, wide_product_args())


@pytest.mark.toolchain
def test_a_loop_that_pairs_its_barriers_keeps_tma():
    @ct.kernel
    def normalise(x, out, count):
        for row in range(x.shape[0]):
            tile = ct.load(x, (row, 0), (1, 256))
            ct.store(out, (row, 0), tile / ct.sum(tile))
            ct.atomic_add(count, 0, 1)

    args = torch.ones(8, 256), torch.ones(8, 256), torch.zeros(1)
    assert "cp.async.bulk" in tw.compile(normalise, args, planning=False).ptx


@ct.kernel
def sum_or_ticket(x, n):
    total = ct.zeros((), x.dtype)
    for i in range(n):
        total += ct.gather(x, i)
    if n == 7:
        total = ct.atomic_add(x, 0, 1)
    ct.scatter(x, 1, total)


@pytest.mark.toolchain
@pytest.mark.parametrize("dtype", [torch.int32, torch.float32])
def test_a_loops_result_may_meet_an_atomics(dtype):
    args = torch.arange(1, 17).to(dtype), 4
    compilation = tw.compile(sum_or_ticket, args)
    with pytest.raises(toolchain.ToolFailure):
        raw_code(compilation)
    assert "div_by(1)" in compilation.final.tile_stages[-1].text
    ct.launch(None, (1,), sum_or_ticket, args)
    assert args[0][1] == 10


@pytest.mark.gpu
@pytest.mark.parametrize("n", [4, 7])
def test_the_hidden_result_is_right(n):
    assert_the_gpu_agrees(sum_or_ticket, (torch.arange(1.0, 17), n))


@pytest.mark.toolchain
def test_a_percent_sign_in_an_assertion_is_text():
    @ct.kernel
    def dense(x):
        ct.assert_(ct.gather(x, 0) > 0, "100%s zero")

    args, exported = (torch.ones(1),), io.BytesIO()
    convention = ct.compilation.CallingConvention.cutile_python_v2()
    signature = ct.compilation.KernelSignature.from_kernel_args(dense, args, convention)
    ct.compilation.export_kernel(dense, [signature], exported, gpu_code="sm_90", output_format="cubin")
    compilation = tw.compile(dense, args)
    assert b": 100%%s zero\n" in compilation.cubin and b": 100%%s zero\n" in exported.getvalue()
    assert "100%s zero" in compilation.tile_stages[-1].text


@ct.kernel
def bucket(hashes, out):
    size = abs(ct.load(hashes, (0,), (128,)))
    ct.store(out, (0,), ct.where(size < 0, -1, size % 7))


def hashes_with_the_lowest():
    hashes = torch.arange(-64, 64, dtype=torch.int32)
    hashes[0] = -(2**31)
    return hashes, torch.zeros_like(hashes)


@pytest.mark.toolchain
def test_an_absolute_value_may_still_be_negative():
    compilation = tw.compile(bucket, hashes_with_the_lowest())
    assert any("abs.s32" in line.text for line in raw_code(compilation).ptx_lines)
    assert "abs.s32" not in compilation.ptx


@pytest.mark.gpu
def test_the_absolute_value_of_the_lowest_integer_wraps_round():
    hashes, out = hashes_with_the_lowest()
    assert_the_gpu_agrees(bucket, (hashes, out))
    assert out[:3].tolist() == [-1, 63 % 7, 62 % 7]
