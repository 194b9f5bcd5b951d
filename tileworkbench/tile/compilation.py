"""Compiling ahead of time: describe a kernel's parameters, and export it as a cubin or as bytecode."""

import dataclasses
import os
from collections.abc import Sequence
from typing import IO, Any, Literal, Self

from ..compiler import compile_kernel
from ..compiler.compilation import symbol_for
from ..compiler.export import DebugInfo, export_bytecode, export_cubin
from ..ir import Version
from ..ir.errors import TileUnsupportedFeatureError
from ..language import mangling, signature
from ..language.constraints import (
    ArrayConstraint,
    ConstantConstraint,
    ConstantValue,
    DataclassConstraint,
    ListConstraint,
    MulticastArrayConstraint,
    ParameterConstraint,
    ScalarConstraint,
    TupleConstraint,
)
from ..language.mangling import mangle_kernel_name
from ..language.signature import CallingConvention
from ..runtime import Kernel, bind
from ..runtime.scopes import current_scope

__all__ = [
    "ArrayConstraint",
    "CallingConvention",
    "ConstantConstraint",
    "ConstantValue",
    "DataclassConstraint",
    "KernelSignature",
    "ListConstraint",
    "MulticastArrayConstraint",
    "ParameterConstraint",
    "ScalarConstraint",
    "TupleConstraint",
    "demangle_kernel_name",
    "export_kernel",
    "mangle_kernel_name",
]

_EXPORTERS = {"cubin": export_cubin, "tileir_bytecode": export_bytecode}


class KernelSignature(signature.KernelSignature):
    """One specialisation of a kernel: a constraint for each parameter, a calling convention and a symbol.

    A plain value stands for a `ConstantConstraint`, and a plain tuple for a `TupleConstraint`. With no
    `symbol`, the exported kernel gets a mangled name.

    >>> from tileworkbench.tile.compilation import CallingConvention, KernelSignature, ScalarConstraint
    >>> KernelSignature([ScalarConstraint(ct.int32), 8], CallingConvention.cutile_python_v1()).parameters[1]
    ConstantConstraint(value=8)
    """

    def with_mangled_symbol(self, function_name: str) -> Self:
        """The same signature, under the symbol that spells it out after `function_name`."""
        return self.with_symbol(mangle_kernel_name(function_name, self))

    @staticmethod
    def from_kernel_args(
        kernel: Kernel,
        kernel_args: Sequence[Any],
        calling_convention: CallingConvention,
        *,
        symbol: str | None = None,
    ) -> "KernelSignature":
        """The signature of a launch with these arguments.

        It promises whatever happens to hold for them, such as alignment, and so must every later caller.

        >>> @ct.kernel
        ... def clear(x):
        ...     ct.store(x, (0,), ct.zeros((32,), x.dtype))
        >>> v1 = ct.compilation.CallingConvention.cutile_python_v1()
        >>> ct.compilation.KernelSignature.from_kernel_args(clear, (torch.empty(32),), v1).symbol
        'clear_Kt1_A1f32_1i16t1_p16'
        """
        bound = bind(kernel, kernel_args, unit_sizes=calling_convention.version > 1, like_cutile=True)
        found = KernelSignature(bound.parameters, calling_convention, symbol)
        return found.with_mangled_symbol(symbol_for(kernel.name)) if symbol is None else found


def demangle_kernel_name(
    symbol: str, *, allowed_dataclasses: mangling.Classes = (), allowed_enums: mangling.Classes = ()
) -> tuple[str, KernelSignature]:
    """The function's name and the signature that a mangled symbol spells out.

    Any dataclass or enum in it must be among the allowed ones, given as classes or as a function from a
    module's name and a qualified name to the class. Nothing is imported.

    >>> name, signature = ct.compilation.demangle_kernel_name("scale_Kt1_Sf32_I64")
    >>> name, signature.parameters[1].value
    ('scale', 64)
    """
    name, found = mangling.demangle(symbol, allowed_dataclasses, allowed_enums)
    return name, KernelSignature(found.parameters, found.calling_convention, symbol)


def export_kernel(
    kernel: Kernel,
    signatures: Sequence[signature.KernelSignature],
    output_file: IO[bytes] | str | bytes | os.PathLike[str],
    *,
    gpu_code: str | None = None,
    output_format: Literal["cubin", "tileir_bytecode"],
    bytecode_version: str | None = None,
    debug_info: DebugInfo = "line",
) -> None:
    """Compiles `kernel` for each signature, and writes them all to one path or binary file. Needs no GPU.

    `gpu_code` is an architecture such as "sm_90"; bytecode of version 13.3 or later may do without.
    `bytecode_version` defaults to the newest that `tileiras` reads. `debug_info` is "line", "none", or
    "full", which also turns the back end's optimisation off.

    >>> import io
    >>> @ct.kernel
    ... def clear(x):
    ...     ct.store(x, (0,), ct.zeros((32,), x.dtype))
    >>> v2 = ct.compilation.CallingConvention.cutile_python_v2()
    >>> signature = ct.compilation.KernelSignature.from_kernel_args(clear, (torch.empty(32),), v2)
    >>> file = io.BytesIO()
    >>> ct.compilation.export_kernel(clear, [signature], file, output_format="tileir_bytecode")
    >>> file.getvalue()[1:7]
    b'TileIR'
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"export_kernel takes a function decorated with @ct.kernel, not {kernel!r}.")
    if output_format not in _EXPORTERS:
        raise ValueError(f"output_format is 'cubin' or 'tileir_bytecode', not {output_format!r}.")
    if debug_info not in ("line", "full", "none"):
        raise ValueError(f"debug_info is 'line', 'full' or 'none', not {debug_info!r}.")
    if gpu_code is None and output_format == "cubin":
        raise ValueError("gpu_code is required for a cubin: give an architecture such as 'sm_90'.")
    options = dataclasses.replace(current_scope().options, arch=None, portable=gpu_code is None)
    options = options.updated(
        arch=gpu_code, bytecode_version=bytecode_version, backend="tileiras", fallback=False
    ).settled()
    if gpu_code is None and options.version < Version.V13_3:
        raise TileUnsupportedFeatureError(
            f"Bytecode with no gpu_code requires tileiras 13.3 or later, not {options.version}."
        )
    compilations = [
        compile_kernel(kernel.function, kernel.hints, each, options) for each in _named(kernel, signatures)
    ]
    data = _EXPORTERS[output_format](compilations, debug_info)
    if isinstance(output_file, str | bytes | os.PathLike):
        with open(output_file, "wb") as file:
            file.write(data)
    else:
        output_file.write(data)


def _named(
    kernel: Kernel, signatures: Sequence[signature.KernelSignature]
) -> list[signature.KernelSignature]:
    if isinstance(signatures, signature.KernelSignature) or not signatures:
        raise ValueError("export_kernel takes a list of at least one KernelSignature.")
    named = {}
    for each in signatures:
        symbol = each.symbol or mangle_kernel_name(symbol_for(kernel.name), each)
        if symbol in named:
            raise ValueError(f"Two signatures have the symbol '{symbol}': drop one, or name them apart.")
        named[symbol] = each.with_symbol(symbol)
    return list(named.values())
