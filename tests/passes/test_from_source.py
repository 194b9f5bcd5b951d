"""What the passes do to kernels written in Python."""

import subprocess

import numpy as np
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import interpreter, toolchain
from tileworkbench.compiler import Options, compile_kernel
from tileworkbench.ir import ops, verify
from tileworkbench.passes import PIPELINE, rule
from tileworkbench.runtime import host_arguments, sandbox
from tileworkbench.tile.compilation import ArrayConstraint, CallingConvention, KernelSignature

OPTIONAL = [each.name for each in PIPELINE if not each.required]


def stage(compilation, name):
    return next(each for each in compilation.stages if each.name == name)


def specs(block):
    return [op.spec for op in block.walk()]


def loop_body(compilation):
    return next(op for op in compilation.function.ops if op.spec is ops.for_).regions[0]


def every_stage(kernel, args):
    """The last argument after a run of one block, for each stage."""
    for each in tw.compile(kernel, args).stages:
        copies = sandbox.copy(args)
        interpreter.run(each.function, (1,), *host_arguments(kernel, copies))
        yield copies[-1]


def disassembled_ops(compilation, folder):
    (folder / "kernel.tileirbc").write_bytes(compilation.bytecode)
    command = [toolchain.tools.find_program("tileirdisasm"), str(folder / "kernel.tileirbc")]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


def assert_unit_stride_is_an_operand(function):
    view = [op for op in function.ops if op.spec is ops.make_tensor_view][-1]
    assert view.result.type.strides == (None, None)
    outer, inner = (function.definitions[stride] for stride in view["strides"])
    assert (inner.spec, inner["value"]) == (ops.constant, 1)
    assert outer.spec is not ops.constant
    return view


def test_a_unit_stride_becomes_a_constant_operand_and_only_later_a_type():
    @ct.kernel
    def clear(x):
        ct.store(x, (0, 0), 0)

    compilation = tw.compile(clear, (np.ones((4, 8), np.float32),))
    assert_unit_stride_is_an_operand(stage(compilation, "materialize").function)
    assert "strides=[?,1]" in stage(compilation, "static-views").text


def test_so_does_that_of_a_list_element_in_a_loop():
    @ct.kernel
    def clear(xs):
        for i in range(len(xs)):
            ct.store(xs[i], (0, 0), 0)

    compilation = tw.compile(clear, ([np.ones((4, 8), np.float32) for _ in range(2)],))
    function = stage(compilation, "materialize").function
    assert assert_unit_stride_is_an_operand(function) not in function.body.ops


def test_arrays_that_swap_in_a_loop_keep_what_they_have_in_common():
    @ct.kernel
    def relax(x, y, steps):
        for _ in range(steps):
            ct.store(y, (0, 0), ct.load(x, (0, 0), (4, 8)) + 1)
            x, y = y, x

    compilation = tw.compile(relax, (np.ones((4, 8), np.float32), np.ones((4, 8), np.float32), 3))
    views = [op.result.type for op in compilation.function.ops if op.spec is ops.make_tensor_view]
    assert [view.strides for view in views] == [(None, 1)] * 2
    assert ops.load_view_tko in specs(loop_body(compilation))


def test_a_cast_of_a_known_size_wraps_round():
    @ct.kernel
    def mark(x):
        ct.store(x, (ct.astype(x.shape[0], ct.int8),), 0)

    array = ArrayConstraint(
        ct.float32,
        1,
        index_dtype=ct.int32,
        stride_lower_bound_incl=0,
        alias_groups=(),
        may_alias_internally=False,
        shape_constant=(260,),
    )
    signature = KernelSignature([array], CallingConvention.cutile_python_v2())
    compilation = compile_kernel(mark.function, mark.hints, signature, Options(arch="sm_90"))
    assert "constant 4 : tile<i8>" in stage(compilation, "materialize").text


def through_a_variable(x, y, z):
    product = x * y
    return product + z


def doubled_square(x, y, z):
    t = x * x
    return t + t


def applying(formula):
    @ct.kernel
    def apply(x, y, z, out):
        ct.store(out, (0,), formula(ct.load(x, (0,), (8,)), ct.load(y, (0,), (8,)), ct.load(z, (0,), (8,))))

    return apply, tuple(np.random.default_rng(0).integers(-9, 9, (4, 8)).astype(np.float32))


FUSED = [
    lambda x, y, z: x * y + z,
    lambda x, y, z: z + x * y,
    lambda x, y, z: x * y - z,
    lambda x, y, z: z - x * y,
    lambda x, y, z: ct.maximum(x * y + z, x * y - z),
    through_a_variable,
]


@pytest.mark.toolchain
@pytest.mark.parametrize("formula", FUSED)
def test_products_and_sums_disassemble_to_fma(formula, tmp_path):
    words = disassembled_ops(tw.compile(*applying(formula)), tmp_path)
    assert "fma" in words
    assert not {"mulf", "addf", "subf"}.intersection(words)


@pytest.mark.parametrize("formula", [*FUSED[:4], through_a_variable, doubled_square])
def test_fusion_keeps_the_result(formula):
    kernel, args = applying(formula)
    for out in every_stage(kernel, args):
        np.testing.assert_array_equal(out, formula(*args[:3]))


def test_a_product_used_twice_says_why_it_stays():
    [remark] = stage(tw.compile(*applying(doubled_square)), "fma").remarks
    assert (remark.kind, remark.loc.source().strip()) == ("declined", "return t + t")
    assert "second use" in remark.message


@ct.kernel
def rarely(x, n, divisor, far, out):
    total = ct.zeros((4,), ct.int32)
    for _ in range(n):
        total += 100 // divisor + 100 % divisor + ct.cdiv(100, divisor) + ct.load(x, (far,), (4,))
        total += ct.gather(x, far, check_bounds=False)
    ct.store(out, (0,), total)


def rare_args(n, divisor, far):
    return np.arange(8, dtype=np.int32), n, divisor, far, np.ones(4, np.int32)


def test_a_loop_that_runs_zero_times_neither_divides_nor_loads():
    args = rare_args(0, 0, 2**28)
    assert all(out.tolist() == [0] * 4 for out in every_stage(rarely, args))
    always = [op.spec for op in tw.compile(rarely, args).function.body.ops]
    assert not {ops.divi, ops.remi, ops.load_view_tko, ops.load_ptr_tko}.intersection(always)
    assert all(out.tolist() == [72, 74, 76, 78] for out in every_stage(rarely, rare_args(2, 7, 1)))


@pytest.mark.gpu
def test_nor_does_it_on_the_gpu():
    torch = pytest.importorskip("torch")
    for scalars, expected in ((0, 0, 2**30), [0] * 4), ((2, 7, 1), [72, 74, 76, 78]):
        args = [torch.tensor(a).cuda() if isinstance(a, np.ndarray) else a for a in rare_args(*scalars)]
        ct.launch(None, (1,), rarely, tuple(args))
        assert args[-1].tolist() == expected


@pytest.mark.parametrize(
    "test",
    [
        lambda i, b: i < b,
        lambda i, b: i <= b,
        lambda i, b: i > b,
        lambda i, b: i >= b,
        lambda i, b: b < i,
        lambda i, b: b <= i,
        lambda i, b: b > i,
        lambda i, b: b >= i,
    ],
)
def test_a_loop_splits_on_any_ordering_of_its_counter(test):
    @ct.kernel
    def mark(bound, out):
        for i in range(1, 5):
            if test(i, bound):
                continue
            ct.store(out, (i,), 1)

    assert ops.if_ not in specs(tw.compile(mark, (0, np.zeros(6, np.int32))).function.body)
    for bound in (-(2**31), 0, 1, 3, 4, 5, 2**31 - 1):
        ct.launch(None, (1,), mark, (bound, out := np.zeros(6, np.int32)))
        assert out.tolist() == [0, *(not test(i, bound) for i in range(1, 5)), 0]


@ct.kernel
def mixed(x, limit, out):
    across = ct.cdiv(x.shape[1], 16)
    i, j = ct.bid(0) // across, ct.bid(0) % across
    total = ct.zeros((16, 16), ct.float32)
    for step in range(across):
        if step >= limit:
            total = total * 0.5 + ct.load(x.slice(0, 16, 32), (0, step), (16, 16))
    for step in range(4):
        if step * step > limit:
            break
        total += 1
    ct.store(out, (i, j), total)


MIXED_ARGS = np.ones((32, 32), np.float32), 1, np.ones((32, 32), np.float32)


def test_block_indices_need_no_sign_fix_up():
    final = tw.compile(mixed, MIXED_ARGS).function
    assert {op["signedness"] for op in final.ops if op.spec in (ops.divi, ops.remi)} == {"unsigned"}
    assert ops.select not in specs(final.body)
    assert ops.select in specs(tw.compile(mixed, MIXED_ARGS, disabled_passes=["ranges"]).function.body)


@pytest.mark.toolchain
@pytest.mark.parametrize("disabled", [*([name] for name in OPTIONAL), OPTIONAL], ids="+".join)
def test_the_result_assembles_without_any_optional_pass(disabled):
    assert tw.compile(mixed, MIXED_ARGS, arch="sm_90", disabled_passes=disabled).cubin.startswith(b"\x7fELF")


@pytest.mark.toolchain
@pytest.mark.parametrize("version", ["13.1", "13.2", "13.3", "13.4"])
def test_and_in_every_older_version(version):
    assert tw.compile(mixed, MIXED_ARGS, arch="sm_90", bytecode_version=version).cubin.startswith(b"\x7fELF")


def test_a_users_rule_becomes_a_stage():
    @rule(ops.divf)
    def multiply_by_reciprocal(op, rewriter):
        """Multiplies in place of dividing by 4."""
        x, y = op.operands
        if rewriter.number(y) != 4:
            return rewriter.decline("The divisor is not 4")
        return rewriter.emit(ops.mulf, x, rewriter.constant(0.25, y.type))

    compilation = tw.compile(*applying(lambda x, y, z: x / 4 + y / z), extra_passes=[multiply_by_reciprocal])
    own = stage(compilation, "multiply-by-reciprocal")
    assert [remark.kind for remark in own.remarks] == ["applied", "declined"]
    assert ops.fma in specs(compilation.function.body)


def test_a_counting_while_becomes_a_for():
    @ct.kernel
    def skip_one(n, out):
        i = 0
        while i < n:
            i += 2
            if i == 4:
                continue
            ct.store(out, (i,), i)
        ct.store(out, (0,), i)

    for n, expected in (0, [0] * 7), (5, [6, 0, 2, 0, 0, 0, 6]):
        args = n, np.zeros(7, np.int32)
        assert all(out.tolist() == expected for out in every_stage(skip_one, args))
    assert ops.loop not in specs(tw.compile(skip_one, args).function.body)


@pytest.mark.parametrize("step", [0, 1])
def test_an_inner_loop_stays_behind_the_guard_of_its_bounds(step):
    @ct.kernel
    def guarded(n, step, out):
        total = 0
        for _ in range(4):
            if step <= 0 or n > 100:
                continue
            inner = 0
            for j in range(0, n, step):
                inner += j
            total += inner
        ct.scatter(out, 0, total)

    args = 3, step, np.ones(1, np.int32)
    assert {int(out[0]) for out in every_stage(guarded, args)} == {12 * step}
    assert ops.for_ in specs(loop_body(tw.compile(guarded, args)))


@pytest.mark.parametrize("count", [17, 40])
def test_many_loads_and_then_a_store(count):
    @ct.kernel
    def in_place(x):
        total = 0
        for i in ct.static_iter(range(count)):
            total += ct.load(x, i, ())
        ct.store(x, 0, total)
        ct.atomic_add(x, 1, total)

    x = np.ones(count, np.int32)
    verify(tw.compile(in_place, (x,)).function)
    ct.launch(None, (1,), in_place, (x,))
    assert x[:3].tolist() == [count, count + 1, 1]
