"""The planning pass: which hints it chooses for which kind of kernel, and that results stay the same."""

import io

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode, interpreter, passes, runtime
from tileworkbench.backends.tileiras import planning
from tileworkbench.ir import ops, verify
from tileworkbench.kernels import attention, products, rowwise

WARPS = "num_worker_warps_per_cta"


def half(*shape):
    return torch.zeros(shape, dtype=torch.bfloat16)


def planned(kernel, args, arch="sm_90", bytecode_version="13.5", **options):
    return tw.compile(
        kernel, args, arch=arch, bytecode_version=bytecode_version, backend="tileiras", **options
    )


def entry(function):
    return dict(function.hints.get("sm_90", {}))


def access_hints(compilation, spec=ops.load_view_tko):
    return [
        dict((op["hints"] or {}).get("default", {})) for op in compilation.function.ops if op.spec is spec
    ]


def remarks(compilation, kind="choice"):
    return [remark for remark in compilation.stages[-1].remarks if remark.kind == kind]


def untouched(compilation):
    return compilation.stages[-1].function is compilation.stages[-2].function


def softmax_args(width, dtype=torch.bfloat16):
    return torch.zeros(2, width, dtype=dtype), torch.zeros(2, width, dtype=dtype), 1, width


def matmul_args(*tile, size=256):
    return half(size, size), half(size, size), half(size, size), *tile


def attention_args(tile):
    return *(half(1, 1, 256, 128) for _ in range(4)), 1.0, tile, 128


@pytest.mark.parametrize(
    ("kernel", "args", "expected"),
    [
        (rowwise.softmax_kernel, softmax_args(256), {WARPS: 2}),
        (rowwise.softmax_kernel, softmax_args(4096), {"occupancy": 8}),
        (rowwise.softmax_kernel, softmax_args(16384), {WARPS: 16, "occupancy": 2}),
        (rowwise.long_softmax_kernel, (half(2, 8192), half(2, 8192), 1024), {"occupancy": 4}),
        (rowwise.long_softmax_kernel, (half(2, 8192), half(2, 8192), 4096), {"occupancy": 2}),
        (products.matmul_kernel, matmul_args(128, 256, 64), {WARPS: 8}),
        (products.matmul_kernel, matmul_args(128, 128, 64), {}),
        (products.matmul_kernel, matmul_args(128, 128, 64, size=250), {WARPS: 8}),
        (products.persistent_matmul_kernel, matmul_args(128, 128, 64), {}),
        (attention.causal_attention_kernel, attention_args(128), {WARPS: 8}),
        (attention.causal_attention_kernel, attention_args(64), {"occupancy": 2}),
    ],
)
def test_entry_hints_follow_the_shape_of_the_work(kernel, args, expected):
    compilation = planned(kernel, args)
    assert entry(compilation.function) == expected
    for value in expected.values():
        assert any(f"={value}: " in remark.message and remark.loc for remark in remarks(compilation))


def test_one_pass_over_a_row_avoids_tma_and_says_why():
    compilation = planned(rowwise.softmax_kernel, softmax_args(4096, torch.float32))
    assert (
        access_hints(compilation) == access_hints(compilation, ops.store_view_tko) == [{"allow_tma": False}]
    )
    said = [remark for remark in remarks(compilation) if remark.message.startswith("allow_tma=False: ")]
    assert [remark.op.spec for remark in said] == [ops.load_view_tko, ops.store_view_tko]


def test_large_steps_of_a_product_are_prefetched_deeply():
    assert access_hints(planned(products.matmul_kernel, matmul_args(128, 256, 64))) == [{"latency": 7}] * 2
    assert access_hints(planned(products.matmul_kernel, matmul_args(128, 256, 32))) == [{}] * 2


def test_the_users_entry_hints_win():
    kernel = products.matmul_kernel.replace_hints(num_worker_warps=4, occupancy=3)
    assert entry(planned(kernel, matmul_args(128, 256, 64)).function) == {WARPS: 4, "occupancy": 3}
    kernel = rowwise.softmax_kernel.replace_hints(occupancy=ct.ByTarget(sm_90=5, sm_100=1))
    assert entry(planned(kernel, softmax_args(4096)).function)["occupancy"] == 5


def row_sum(**hints):
    allow_tma, latency = hints.get("allow_tma"), hints.get("latency")

    @ct.kernel
    def kernel(x, out):
        row = ct.load(x, (0, 0), (1, 4096), allow_tma=allow_tma, latency=latency)
        ct.store(out, (0,), ct.sum(row, axis=1))

    return planned(kernel, (half(1, 4096), half(1)))


def test_the_users_load_hints_win():
    assert access_hints(row_sum(allow_tma=True)) == [{"allow_tma": True}]
    assert access_hints(row_sum(allow_tma=False)) == [{"allow_tma": False}]
    assert access_hints(row_sum(latency=3), ops.load_ptr_tko) == [{"latency": 3}]


@pytest.mark.parametrize(
    ("options", "reason"), [({"planning": False}, "switched off"), ({"arch": "sm_100"}, "measured on sm_100")]
)
def test_the_defaults_stay(options, reason):
    compilation = planned(rowwise.softmax_kernel, softmax_args(4096), **options)
    assert untouched(compilation)
    assert reason in remarks(compilation, "declined")[0].message


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("version", "warps"), [("13.1", None), ("13.2", None), ("13.3", 8), ("13.4", 8)])
def test_only_warps_that_the_bytecode_version_can_state(version, warps):
    compilation = planned(rowwise.softmax_kernel, softmax_args(16384), bytecode_version=version)
    assert entry(compilation.function).get(WARPS) == warps


def test_a_large_spill_moves_to_the_next_plan_and_a_small_one_does_not():
    before = planned(rowwise.softmax_kernel, softmax_args(8192)).stages[-2].function

    def after(*spilled):
        context = passes.Context(spills=spilled)
        return entry(planning.PASS.run(before, context))

    assert after() == after(16) == {WARPS: 8, "occupancy": 4}
    assert after(400) == {WARPS: 16, "occupancy": 2}
    assert after(400, 400) == after(400, 400, 400) == {WARPS: 8}


@pytest.mark.toolchain
def test_planning_removes_the_spill_of_a_wide_product():
    args = matmul_args(128, 256, 64)
    assert planned(products.matmul_kernel, args, planning=False).resources.spill_bytes > 1000
    compilation = planned(products.matmul_kernel, args)
    assert compilation.resources.spill_bytes == 0
    assert "HGMMA" in compilation.sass


@pytest.mark.toolchain
def test_a_plan_that_spills_is_replaced():
    @ct.kernel
    def kernel(x, y, z, out):
        a, b, c = tuple(ct.load(each, (0, 0), (1, 8192)) for each in ct.static_iter((x, y, z)))
        ct.store(out, (0, 0), a / ct.sum(a * b * c) + b / ct.max(a + b + c) + c)

    compilation = planned(kernel, tuple(torch.zeros(1, 8192) for _ in range(4)))
    assert entry(compilation.function) == {WARPS: 8, "occupancy": 4}
    assert compilation.resources.spill_bytes <= 128
    assert entry(compilation.final.function)[WARPS] == 16
    assert entry(compilation.function) == {WARPS: 8, "occupancy": 4}
    assert remarks(compilation.final)[0].message.startswith("Replanned")


@ct.kernel
def sum_until_empty(x, out):
    total, row = ct.zeros((1, 16), x.dtype), 0
    while row < x.shape[0]:
        values = ct.load(x, (row, 0), (1, 16))
        if ct.sum(values) == 0:
            break
        total, row = total + values, row + 1
    ct.store(out, (0, 0), total)


@pytest.mark.toolchain
def test_a_plan_that_would_hang_is_replaced():
    args = torch.zeros(4, 16, dtype=torch.int32), torch.zeros(1, 16, dtype=torch.int32)
    compilation = planned(sum_until_empty, args)
    assert entry(compilation.function) == {"occupancy": 4}
    assert entry(compilation.final.function) == {}
    assert "faulty code" in remarks(compilation.final)[0].message
    assert compilation.cubin == planned(sum_until_empty, args, planning=False).cubin

    exported = io.BytesIO()
    convention = ct.compilation.CallingConvention.cutile_python_v2()
    signature = ct.compilation.KernelSignature.from_kernel_args(sum_until_empty, args, convention)
    options = {"gpu_code": "sm_90", "output_format": "tileir_bytecode"}
    ct.compilation.export_kernel(sum_until_empty, [signature], exported, **options)
    assert entry(bytecode.read(exported.getvalue()).functions[0]) == {}

    hinted = planned(sum_until_empty.replace_hints(occupancy=4), args)
    assert entry(hinted.final.function) == {"occupancy": 4} and "setmaxnreg" not in hinted.ptx


@ct.kernel
def pad(x, out, ROWS: ct.Constant[int], COLUMNS: ct.Constant[int], MODE: ct.Constant[int]):
    modes = (ct.PaddingMode.ZERO, ct.PaddingMode.NEG_ZERO, ct.PaddingMode.NEG_INF, ct.PaddingMode.NAN)
    at = (ct.bid(0), ct.bid(1))
    ct.store(out, at, ct.load(x, at, (ROWS, COLUMNS), padding_mode=modes[MODE]))


@settings(max_examples=25)
@given(
    st.sampled_from([(1, 1024), (32, 64), (128, 8)]),
    st.integers(1, 140),
    st.integers(2, 1100),
    st.integers(0, 3),
    st.integers(0, 9),
)
def test_pointer_loads_read_the_same_bits_as_views(tile, rows, columns, mode, margin):
    x = torch.randn(rows, columns + margin).half()[:, margin:]
    grid = ct.cdiv(rows, tile[0]), ct.cdiv(columns, tile[1])
    outputs = []
    for stage in (-2, -1):
        args = (x, torch.ones(grid[0] * tile[0], grid[1] * tile[1]).half(), *tile, mode)
        function = planned(pad, args).stages[stage].function
        verify(function)
        interpreter.run(function, (*grid, 1), *runtime.host_arguments(pad, args))
        outputs.append(args[1].numpy().view(np.uint16))
    assert any(op.spec is ops.load_ptr_tko for op in function.ops)
    np.testing.assert_array_equal(*outputs)
