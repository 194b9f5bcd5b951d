"""Runs one program in several ways, and compares what each leaves in its arrays."""

import dataclasses
import hashlib
import io
import linecache

import torch

from tileworkbench import interpreter, runtime
from tileworkbench.debugger.checker import Checker
from tileworkbench.interpreter.memory import Memory
from tileworkbench.language.dtypes import DType


def define(source, ct):
    """The `kernel` that `source` defines in this implementation of the language."""
    file = f"<kernel {hashlib.sha1(source.encode()).hexdigest()[:8]}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"ct": ct, "__name__": __name__}
    exec(compile(source, file, "exec"), namespace)
    return namespace["kernel"]


def interpreted(function, grid, kernel, args):
    args = runtime.copy_arguments(args)
    interpreter.run(function, grid, *runtime.host_arguments(kernel, args))
    return args


def false_promises(function, grid, kernel, args):
    """The findings of a checked run that matter to the back end: a plain run ignores assumptions."""
    values, arrays = runtime.host_arguments(kernel, runtime.copy_arguments(args))
    findings = Checker(function, values, interpreter.Context((*grid, 1, 1)[:3], Memory(arrays))).run(None)
    return [finding for finding in findings if finding.kind != "non-finite"]


def assert_same(actual, expected, what):
    for i, (x, y) in enumerate(zip(actual, expected, strict=True)):
        if isinstance(x, torch.Tensor):
            x, y = (t.cpu() if t.is_floating_point() else t.cpu().to(torch.int64) for t in (x, y))
            label = f"{what}, argument {i}: "
            torch.testing.assert_close(x, y, rtol=0, atol=0, equal_nan=True, msg=label.__add__)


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
