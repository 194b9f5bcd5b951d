"""The cubins of a package, and the manifest by which its launcher chooses among them."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tileworkbench.compiler import Compilation
from tileworkbench.language import constraints
from tileworkbench.standalone.launcher import DEFAULT_OPTIONS, MANIFEST, Variant
from tileworkbench.standalone.names import identity, plain
from tileworkbench.standalone.signatures import Promises

from .session import ExportError


def files(compilations: Iterable[Compilation], archs: Sequence[str]) -> dict[str, bytes]:
    """The manifest and every cubin, by their paths in the package. With no `archs`, each keeps its own."""
    targets = [
        each if arch == each.arch else each.recompile(arch=arch)
        for each in compilations
        for arch in archs or [str(each.arch)]
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(Compilation.assemble, targets))
    cubins, kernels, codes = dict[str, bytes](), dict[str, dict[str, Variant]](), dict[str, Any]()
    for each in sorted(targets, key=_specialisation, reverse=True):
        name = identity(each.pyfunc)
        if codes.setdefault(name, each.pyfunc.__code__) is not each.pyfunc.__code__:
            raise ExportError(f"Two different kernels are called {name}: rename one.")
        path = f"cubins/{each.symbol}-{each.arch}-{hashlib.sha256(each.cubin).hexdigest()[:8]}.cubin"
        call = {
            "arch": each.arch,
            "hints": each.hints.select(each.arch),
            **{option: getattr(each.options, option) for option in DEFAULT_OPTIONS},
            "signature": signature_of(each),
        }
        variant = {"cubin": path, "symbol": each.symbol, **dataclasses.asdict(each.launch_shape), **call}
        if (first := kernels.setdefault(name, {}).setdefault(json.dumps(call), variant)) is variant:
            cubins[path] = each.cubin
        elif first["cubin"] != path:
            raise ExportError(
                f"{name} was compiled in two ways for the same arguments, which a package cannot tell apart: "
                "make what differs a ct.Constant parameter."
            )
    manifest = {name: list(variants.values()) for name, variants in sorted(kernels.items())}
    return {MANIFEST: json.dumps(manifest).encode(), **cubins}


def signature_of(compilation: Compilation) -> list[Promises]:
    code = compilation.pyfunc.__code__
    pairs = zip(code.co_varnames, compilation.signature.parameters)
    return [promises for name, parameter in pairs for promises in _promises(name, parameter)]


def _promises(name: str, parameter: constraints.ParameterConstraint) -> Iterator[Promises]:
    match parameter:
        case constraints.ConstantConstraint():
            yield {"name": name, "kind": "constant", "value": plain(parameter.value)}
        case constraints.ScalarConstraint():
            yield {"name": name, "kind": "scalar", "dtype": plain(parameter.dtype)}
        case constraints.ArrayConstraint():
            yield {
                "name": name,
                "kind": "array",
                "dtype": plain(parameter.dtype),
                "index": plain(parameter.index_dtype),
                "size": parameter.shape_constant,
                "size_factor": parameter.shape_divisible_by,
                "stride": parameter.stride_constant,
                "stride_factor": parameter.stride_divisible_by,
                "alignment": parameter.base_addr_divisible_by,
                "overlaps_itself": parameter.may_alias_internally,
            }
        case constraints.ListConstraint():
            yield next(_promises(name, parameter.element)) | {"kind": "list"}
        case _:
            for i, member in enumerate(constraints.members(parameter)):
                yield from _promises(f"{name}[{i}]", member)


def _specialisation(compilation: Compilation) -> int:
    """How much its arrays promise. More makes faster code."""
    count = 0
    for array in (each for each in signature_of(compilation) if "alignment" in each):
        count += 10 * sum(exact is not None for exact in (*array["size"], *array["stride"]))
        factors = *array["size_factor"], *array["stride_factor"], array["alignment"]
        count += sum(n.bit_length() for n in factors)
    return count


def described(manifest: Mapping[str, Sequence[Variant]]) -> Iterator[str]:
    """A line of Markdown for each variant. `16n` is any multiple of 16."""

    def argument(promises: Promises) -> str:
        if promises["kind"] == "constant":
            return f"{promises['name']}={promises['value']!r}"
        if promises["kind"] == "scalar":
            return f"{promises['name']}: {promises['dtype']}"
        sizes = zip(promises["size"], promises["size_factor"])
        shape = ", ".join(str(exact or (f"{factor}n" if factor > 1 else "n")) for exact, factor in sizes)
        return f"{promises['name']}: {'list of ' * (promises['kind'] == 'list')}{promises['dtype']}[{shape}]"

    for name, variants in manifest.items():
        yield from (f"- `{name}({', '.join(map(argument, each['signature']))})`" for each in variants)
