"""Short names that tell compilations apart."""

from __future__ import annotations

from collections import Counter
from itertools import zip_longest

from ..compiler import Compilation
from ..language.constraints import (
    ArrayConstraint,
    ConstantConstraint,
    ListConstraint,
    ScalarConstraint,
    TupleConstraint,
)
from ..language.signature import KernelSignature


def describe_signature(signature: KernelSignature) -> str:
    """The arguments that a compilation is specialised for, such as "float16[2d], 128"."""
    return ", ".join(map(_describe, signature.parameters))


def _describe(constraint: object) -> str:
    match constraint:
        case ArrayConstraint():
            return f"{constraint.dtype}[{constraint.ndim}d]"
        case ScalarConstraint():
            return str(constraint.dtype)
        case ConstantConstraint():
            return str(constraint.value)
        case ListConstraint():
            return f"list[{_describe(constraint.element)}]"
        case TupleConstraint():
            return f"({', '.join(map(_describe, constraint.items))})"
    return "..."


def settings(compilation: Compilation) -> list[str]:
    """The options that a compilation was made with."""
    off = ", ".join(compilation.disabled_passes)
    return [
        str(compilation.arch),
        f"back end {compilation.backend or compilation.options.backend or 'not chosen'}",
        f"bytecode {compilation.bytecode_version}",
        f"without {off}" if off else "all passes",
        "fast math" if compilation.options.fast_math else "exact math",
        "planned" if compilation.planning else "unplanned",
        ", ".join(f"{name}={value}" for name, value in compilation.hints.select(compilation.arch).items())
        or "no hints",
    ]


def distinct_labels(compilations: list[Compilation]) -> list[str]:
    """Each kernel's name and, where it has several compilations, whatever differs between them."""
    facts = [[*settings(c), *map(_describe, c.signature.parameters)] for c in compilations]
    differing = {}
    for name in {c.name for c in compilations}:
        columns = zip_longest(*(row for c, row in zip(compilations, facts) if c.name == name))
        differing[name] = [len(set(column)) > 1 for column in columns]
    labels, seen = [], Counter[str]()
    for c, row in zip(compilations, facts):
        details = ", ".join(dict.fromkeys(fact for fact, differs in zip(row, differing[c.name]) if differs))
        label = f"{c.name} ({details})" if details else c.name
        seen[label] += 1
        labels.append(label if seen[label] == 1 else f"{label} #{seen[label]}")
    return labels
