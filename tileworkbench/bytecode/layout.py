"""How an op is laid out at each version. All of it follows from the op table."""

from functools import cache
from typing import NamedTuple

from ..ir import OpSpec, Version, ops
from ..ir.spec import Attr


class Layout(NamedTuple):
    """After the opcode come result types, flags, attributes, operands and regions."""

    counts_results: bool
    drops_results: bool
    """The op has a token result in the IR, but not at this version."""
    flags: tuple[str, ...]
    """The field that each bit stands for: a flag, or the presence of an optional attribute or operand."""
    attrs: tuple[Attr, ...]
    """The attributes that take bytes of their own, if present."""
    too_new: tuple[Attr, ...]
    counts_operands: bool
    """One count precedes all the operands. Otherwise each list of operands has its own."""


@cache
def layout(spec: OpSpec, version: Version) -> Layout:
    attrs = [attr for attr in spec.attrs if attr.since <= version]
    arities = [operand.arity for operand in spec.operands]
    optional = [operand for operand in spec.operands if operand.arity == "optional"]
    return Layout(
        counts_results=spec.results is None or "many" in arities,
        drops_results=spec is ops.print_tko and version < Version.V13_2,
        flags=(
            *(attr.name for attr in attrs if attr.kind == "flag" or attr.default is None),
            *(operand.name for operand in optional if operand.since <= version),
        ),
        attrs=tuple(attr for attr in attrs if attr.kind != "flag"),
        too_new=tuple(attr for attr in spec.attrs if attr.since > version),
        counts_operands=arities.count("many") == 1 and not optional,
    )
