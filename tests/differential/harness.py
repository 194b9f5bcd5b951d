"""Runs one program in several ways, and compares what each leaves in its arrays."""

import dataclasses
import hashlib
import io
import linecache
import math

import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode, interpreter, runtime
from tileworkbench.debugger.checker import Checker
from tileworkbench.interpreter.memory import Memory
from tileworkbench.ir import verify
from tileworkbench.language.dtypes import DType

from .programs import GRID

TIME_LIMIT = 5.0
"""The seconds after which a generated kernel, which needs microseconds, counts as hung."""
_HARMLESS = ("non-finite", "undefined-padding")


def define(source, ct):
    """The `kernel` that `source` defines in this implementation of the language."""
    file = f"<kernel {hashlib.sha1(source.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"ct": ct, "__name__": __name__}
    exec(compile(source, file, "exec"), namespace)
    return namespace["kernel"]


def interpreted(function, grid, kernel, args, monitor=None):
    args = runtime.sandbox.copy(args)
    interpreter.run(function, grid, *runtime.host_arguments(kernel, args), monitor=monitor)
    return args


def false_promises(function, grid, kernel, args):
    """The findings of a checked run that matter to the back end: a plain run ignores assumptions."""
    values, arrays = runtime.host_arguments(kernel, runtime.sandbox.copy(args))
    findings = Checker(function, values, interpreter.Context((*grid, 1, 1)[:3], Memory(arrays))).run(None)
    return [f for f in findings if f.kind not in _HARMLESS and "wraps round" not in f.problem]


def assert_same(actual, expected, what):
    """Two runs left the same bits in a program's memory. Zeros have signs, but all NaNs are one."""
    if torch.equal(actual[0].cpu(), expected[0]):
        return
    rest = runtime.sandbox.copy(expected)
    for i, (x, y) in enumerate(zip(actual[1:-2], rest[1:-2], strict=True), 1):
        x, bits = x.cpu(), getattr(torch, f"int{8 * x.element_size()}")
        wrong = (x.view(bits) != y.view(bits)) & ~(x.isnan() & y.isnan())
        if wrong.any():
            at = tuple(wrong.nonzero()[0].tolist())
            raise AssertionError(
                f"{what}: {int(wrong.sum())} elements of argument {i} differ, "
                f"first at {at}: {x[at].item()!r}, not {y[at].item()!r}"
            )
        y.view(bits).copy_(x.view(bits))
    assert torch.equal(actual[0].cpu(), rest[0]), f"{what}: bytes between the arrays were written"


def compare_stages(program, **options):
    """Interprets each stage, the back end's own too, and the bytecode read back. It also follows tokens."""
    kernel, args = define(program.source, ct), program.arguments()
    compilation = tw.compile(kernel, args, arch="sm_90", **options)
    names = {stage.function: stage.name for stage in reversed(compilation.stages)}
    [written] = bytecode.read(compilation.bytecode).functions
    tile_ir, expected = {written, *(stage.function for stage in compilation.tile_stages)}, None
    for function, name in [*reversed(names.items()), (written, "the bytecode")]:
        verify(function)
        order = interpreter.TokenOrder(function, math.prod(GRID)) if function in tile_ir else None
        actual, gap = interpreted(function, GRID, kernel, args, order), order and order.gap()
        assert gap is None, f"After {name}, {gap}"
        expected = expected or actual
        assert_same(actual, expected, f"{name} against the front end")
    promises = false_promises(compilation.function, GRID, kernel, args)
    assert not promises, f"The last stage promises what is false: {promises[0].message}"
    return compilation


def compare_gpu(program, backend):
    """Launches under the guard, which ends a kernel that hangs, and compares with the front end's IR."""
    kernel, actual, expected = define(program.source, ct), program.arguments("cuda"), program.arguments()
    with runtime.compile_options(backend=backend, fallback=False), runtime.guarded(TIME_LIMIT):
        ct.launch(None, GRID, kernel, actual)
        first = tw.compile(kernel, actual).tile_stages[0].function
    interpreter.run(first, GRID, *runtime.host_arguments(kernel, expected))
    assert_same(actual, expected, f"{backend or 'The GPU'} against the interpreter")


def compare(program, backend=None, device=None):
    """All that this machine can try."""
    if (device or tw.device()) == "cuda":
        compare_gpu(program, backend)
    elif backend:
        assert compare_stages(program, backend=backend, fallback=False).cubin
    else:
        compare_stages(program)


def peer_bytecode(peer, kernel, compilation):
    """What cuTile makes of its own `kernel`, for the signature and target of our compilation."""

    def translated(value):
        if isinstance(value, DType):
            return getattr(peer, value.name)
        if isinstance(value, tuple):
            return tuple(map(translated, value))
        if not dataclasses.is_dataclass(value):
            return value
        fields = {field.name: translated(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return getattr(peer.compilation, type(value).__name__)(**fields)

    convention = peer.compilation.CallingConvention.cutile_python_v2()
    signature = peer.compilation.KernelSignature(translated(compilation.signature.parameters), convention)
    file = io.BytesIO()
    peer.compilation.export_kernel(
        kernel,
        [signature],
        file,
        gpu_code=compilation.arch,
        output_format="tileir_bytecode",
        bytecode_version=str(compilation.bytecode_version),
    )
    return file.getvalue()
