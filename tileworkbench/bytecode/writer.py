"""IR to bytecode."""

from collections.abc import Sequence
from typing import Any, Literal

from ..ir import Block, Function, Op, Value, Version, make_op, ops
from ..ir.errors import TileInternalError
from .attributes import AttributeWriter
from .debug_info import DebugWriter
from .layout import Layout, layout
from .target import Target
from .type_table import Signature, TypeWriter
from .wire import (
    ALIGNED,
    HAS_HINTS,
    IS_KERNEL,
    MAGIC,
    AttributeTag,
    Section,
    Strings,
    pad,
    put_varint,
    varints,
)


def write(
    functions: Sequence[Function],
    version: Version,
    *,
    arch: str | None = None,
    debug_info: Literal["line", "full", "none"] = "line",
) -> bytes:
    """The bytecode of some kernels, which must have no surface ops left.

    Raises `TileUnsupportedFeatureError` at the first op that `version` or `arch` (such as "sm_90") lacks.
    "full" debug information has the same bytes as "line": the two differ in how they are assembled.
    """
    return _Writer(Target(version, arch), debug_info != "none").module(functions)


class _Writer:
    def __init__(self, target: Target, debug: bool) -> None:
        self.target = target
        self.strings = Strings()
        self.types = TypeWriter(target)
        self.attributes = AttributeWriter(self.types, self.strings)
        self.debug = DebugWriter(self.strings, target.version, debug)
        self.numbers: dict[Value, int] = {}
        """The values in scope, numbered in order of definition."""

    def module(self, functions: Sequence[Function]) -> bytes:
        code = bytearray(varints(len(functions)))
        for function in functions:
            self.function(code, function)
        out = bytearray([*MAGIC, 13, self.target.version, 0, 0])
        for section, alignment, content in (
            (Section.FUNCTIONS, 8, code),
            (Section.CONSTANTS, 8, self.attributes.constants.encode(bytearray(), "Q")),
            (Section.DEBUG, 8, self.debug.encode()),
            (Section.TYPES, 4, self.types.table.encode(bytearray())),
            (Section.STRINGS, 4, self.strings.encode(bytearray())),
        ):
            out.append(section | ALIGNED)
            out += varints(len(content), alignment)
            pad(out, alignment)
            out += content
        out.append(Section.END)
        return bytes(out)

    def function(self, out: bytearray, function: Function) -> None:
        self.numbers = {param: i for i, param in enumerate(function.params)}
        debug_index = self.debug.begin(function)
        body = bytearray()
        # The body comes first, so that an unsupported type is blamed on the first op to use it.
        self.ops(body, function.body.ops)
        signature = self.types.index(Signature(tuple(param.type for param in function.params)), function.loc)
        hints = self.target.kernel_hints(function)
        always_hinted = self.target.version >= Version.V13_5
        flags = IS_KERNEL | HAS_HINTS if hints and not always_hinted else IS_KERNEL
        out += varints(self.strings.index(function.name), signature, flags, debug_index)
        if hints or always_hinted:
            out.append(AttributeTag.HINTS)
            self.attributes.hints(out, hints)
        if self.target.version >= Version.V13_5:
            out += varints(AttributeTag.ARRAY, 0)  # No parameter has attributes.
        put_varint(out, len(body))
        out += body

    def ops(self, out: bytearray, body: Sequence[Op]) -> int:
        """Writes a block's ops, and returns how many that took."""
        count = len(body)
        for op in body:
            shape = layout(op.spec, self.target.version)
            self.op(out, op, shape)
            if shape.drops_results:
                token = make_op(ops.make_token, op.results, loc=op.loc)
                self.op(out, token, layout(token.spec, self.target.version))
                count += 1
        return count

    def op(self, out: bytearray, op: Op, shape: Layout) -> None:
        spec, attrs, numbers = op.spec, op.attrs, self.numbers
        if spec.opcode is None or spec is ops.get_global:
            raise TileInternalError(f"{spec.name} has no bytecode: a pass must lower it first", op.loc)
        self.target.check_op(op, shape.too_new)
        self.debug.add(op.loc)
        put_varint(out, spec.opcode)
        results = () if shape.drops_results else op.results
        if shape.counts_results:
            put_varint(out, len(results))
        for result in results:
            put_varint(out, self.types.index(result.type, op.loc))
        if attrs.get("hints") is not None:
            attrs = {**attrs, "hints": self.target.hints(attrs["hints"], op.loc) or None}
        if shape.flags:
            out.append(_flags(op, attrs, shape.flags))
        for attr in shape.attrs:
            if (value := attrs[attr.name]) is not None:
                self.attributes.write(out, op, attr, value)
        try:
            self.operands(out, op, shape)
        except KeyError as error:
            raise TileInternalError(f"{spec.name} uses {error}, which is not defined there", op.loc) from None
        if op.regions:
            out.append(len(op.regions))
            for region in op.regions:
                self.region(out, region, op)
        for result in results:
            numbers[result] = len(numbers)

    def operands(self, out: bytearray, op: Op, shape: Layout) -> None:
        numbers = self.numbers
        if shape.counts_operands:
            put_varint(out, len(op.operands))
        for entry in op.inputs[:-1] if shape.drops_results else op.inputs:
            if isinstance(entry, Value):
                put_varint(out, numbers[entry])
            elif entry is not None:
                if not shape.counts_operands:
                    put_varint(out, len(entry))
                for value in entry:
                    put_varint(out, numbers[value])

    def region(self, out: bytearray, block: Block, parent: Op) -> None:
        numbers = self.numbers
        outer = len(numbers)
        out += varints(1, len(block.args), *(self.types.index(arg.type, parent.loc) for arg in block.args))
        for arg in block.args:
            numbers[arg] = len(numbers)
        body = bytearray()
        put_varint(out, self.ops(body, block.ops))
        out += body
        while len(numbers) > outer:
            numbers.popitem()


def _flags(op: Op, attrs: Any, names: tuple[str, ...]) -> int:
    bits = 0
    for i, name in enumerate(names):
        if attrs[name] if name in attrs else op[name]:
            bits |= 1 << i
    return bits
