"""Checks that a function is well formed: values are defined before use, and types obey the op table."""

from . import ops
from .core import Block, Function, Op, Value
from .errors import VerificationError
from .rules import require, types_of
from .spec import Trait
from .types import MAX_TILE_ELEMENTS, TileType, tile


def verify(function: Function) -> None:
    """Raises `VerificationError`, at the op's source line, for the first rule that is broken."""
    _Verifier().block(function.body, None, None)


class _Verifier:
    def __init__(self) -> None:
        self.defined: set[Value] = set()
        self.visible: set[Value] = set()

    def block(self, block: Block, parent: Op | None, loop: Op | None) -> None:
        if not block.ops or not block.terminator.spec.has(Trait.TERMINATOR):
            raise VerificationError(
                "A region must end with yield, continue, break or return", parent.loc if parent else None
            )
        self.define(block.args, parent)
        for op in block.ops:
            self.op(op, loop)
            if op.spec.has(Trait.TERMINATOR):
                require(op, op is block.terminator, "to end its region")
                _check_exit(op, parent, loop)
        self.visible.difference_update(block.args, *(op.results for op in block.ops))

    def op(self, op: Op, loop: Op | None) -> None:
        spec = op.spec
        for operand, entry in zip(spec.operands, op.inputs):
            if entry is None:
                require(op, operand.arity == "optional", f"its operand {operand.name}")
        require(op, self.visible.issuperset(op.operands), "operands that are defined before it")
        if spec.results not in (None, len(op.results)) or spec.regions != len(op.regions):
            require(op, False, f"{spec.results} results and {spec.regions} regions")
        for attr in spec.attrs:
            value, allowed = op.attrs[attr.name], attr.allowed or attr.choices
            if allowed and value not in allowed and value != attr.default:
                require(op, False, f"{attr.name} to be one of {', '.join(allowed)}, not {value}")
        spec.rule(op)
        for region in op.regions:
            self.block(region, op, op if spec.has(Trait.LOOP) else loop if spec is ops.if_ else None)
        self.define(op.results, op)

    def define(self, values: tuple[Value, ...], op: Op | None) -> None:
        for value in values:
            if value in self.defined:
                raise VerificationError(f"{value} is defined twice", op.loc if op else None)
            self.defined.add(value)
            type = value.type
            if isinstance(type, TileType) and not (
                type.size.bit_count() == 1 and type.size <= MAX_TILE_ELEMENTS
            ):
                raise VerificationError(
                    f"The sizes of {type} must be powers of 2, with at most {MAX_TILE_ELEMENTS:,} elements",
                    op.loc if op else None,
                )
        self.visible.update(values)


def _check_exit(op: Op, parent: Op | None, loop: Op | None) -> None:
    if op.spec is ops.return_:
        require(op, loop is None or loop.spec is not ops.for_, "to be outside a for loop")
        expected = []
    elif op.spec is ops.yield_:
        require(op, parent is not None and not parent.spec.has(Trait.LOOP), "an if, reduce or scan around it")
        assert parent is not None
        expected = [v.type if parent.spec is ops.if_ else tile(v.type.element) for v in parent.results]
    else:
        require(op, loop is not None, "a loop around it")
        assert loop is not None
        require(op, op.spec is ops.continue_ or loop.spec is not ops.for_, "a loop that may be left early")
        expected = types_of(loop["values"] if op.spec is ops.continue_ else loop.results)
    require(op, types_of(op.operands) == expected, f"values of types ({', '.join(map(str, expected))})")
