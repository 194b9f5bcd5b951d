"""Bytecode to IR, with the meaning of every byte."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..ir import Block, Function, Loc, Op, OpSpec, Value, Version, make_op, ops, types
from ..ir.nesting import MAX_NESTING, make_room
from ..ir.printer import Names, literal
from .attributes import AttributeReader
from .cursor import BytecodeError, Cursor, Field, shorten
from .debug_info import DebugReader
from .layout import Layout, layout
from .type_table import Signature, TypeReader
from .wire import ALIGNED, HAS_HINTS, IS_KERNEL, MAGIC, AttributeTag, Section

_MAX_PARAMETERS = 1_000_000
_MAX_GLOBAL_SIZE = 64


@dataclass(frozen=True, eq=False)
class Module:
    version: Version
    functions: tuple[Function, ...]
    fields: tuple[Field, ...]
    """The header and the sections. Their leaves cover every byte once, in order."""


def read(data: bytes) -> Module:
    """Decodes a file of any supported version, or raises `BytecodeError`. The IR is not verified."""
    cursor = Cursor(bytes(data))
    fields = cursor.fields
    try:
        version = _header(cursor)
        functions = _Reader(cursor, version).module(_sections(cursor))
    except BytecodeError as error:
        error.fields = fields
        raise
    return Module(version, functions, tuple(fields))


def pair_ops(written: Function, read_back: Function) -> dict[Op, Op]:
    """For each op read back from a function's bytecode, the op that it was written from."""
    # On 13.1, a print is written as two ops: itself, and a token to stand for its result.
    split = len(read_back.ops) > len(written.ops)
    origins = (op for op in written.ops for _ in range(2 if split and op.spec is ops.print_tko else 1))
    return dict(zip(read_back.ops, origins, strict=True))


def _header(cursor: Cursor) -> Version:
    if not MAGIC.startswith(cursor.data[: len(MAGIC)]):
        cursor.fail("Not Tile IR bytecode: the magic number is missing", 0)
    with cursor.group("header") as header:
        cursor.skip("magic number", len(MAGIC))
        cursor.note("TileIR")
        major, minor = cursor.take("version", 2)
        cursor.note(f"{major}.{minor}")
        if major != 13 or minor not in list(Version):
            cursor.fail(f"Bytecode version {major}.{minor} is not among {min(Version)} to {max(Version)}")
        cursor.note(int.from_bytes(cursor.take("version tag", 2), "little"))
    header.value = f"Tile IR {Version(minor)}"
    return Version(minor)


def _sections(cursor: Cursor) -> dict[Section, Field]:
    """Finds the content of each section, to be read later in the order in which they depend on each other."""
    contents: dict[Section, Field] = {}
    while True:
        with cursor.group("section") as group:
            number = cursor.byte("section id")
            if number & ~ALIGNED not in list(Section) or number == ALIGNED:
                cursor.fail(f"Unknown section {number & ~ALIGNED}")
            section = Section(number & ~ALIGNED)
            name = section.name.lower()
            cursor.note(name)
            group.label = f"{name} section" if section else "end"
            if section in contents:
                cursor.fail(f"A second {name} section")
            if section == Section.END:
                break
            size = cursor.varint("section length")
            if number & ALIGNED:
                alignment = cursor.varint("alignment")
                if alignment.bit_count() != 1:
                    cursor.fail(f"An alignment of {alignment} is not a power of 2")
                cursor.pad(alignment)
            contents[section] = cursor.skip(name, size)
            group.value = f"{size} bytes"
    if cursor.position < cursor.limit:
        cursor.fail("More bytes follow the end marker", cursor.position)
    return contents


class _Reader:
    def __init__(self, cursor: Cursor, version: Version) -> None:
        self.cursor = cursor
        self.version = version
        self.strings: list[str] = []
        self.types = TypeReader(cursor, version)
        self.attributes = AttributeReader(cursor, self.types, self.strings)
        self.debug = DebugReader(cursor, self.strings, version)
        self.functions: list[Function] = []
        self.globals: dict[str, tuple[Any, ...]] = {}
        self.parameters = 0
        self.values: list[Value] = []
        self.places: Iterator[Loc | None] = iter(())
        self.uses: list[tuple[Field, Value]] = []

    def module(self, contents: dict[Section, Field]) -> tuple[Function, ...]:
        for section, read_section in (
            (Section.STRINGS, self.string_section),
            (Section.TYPES, self.types.read_section),
            (Section.CONSTANTS, self.attributes.read_constants),
            (Section.DEBUG, self.debug.read_section),
            (Section.GLOBALS, self.global_section),
            (Section.PRODUCER, lambda: self.cursor.name("producer", self.strings)),
            (Section.FUNCTIONS, self.function_section),
        ):
            if section in contents:
                with self.cursor.revisit(contents[section]):
                    read_section()
        return tuple(self.functions)

    def string_section(self) -> None:
        cursor = self.cursor
        for label, size in cursor.table("string", origin=cursor.position):
            self.strings.append(cursor.take(label, size).decode(errors="replace"))
            cursor.note(self.strings[-1])

    def global_section(self) -> None:
        cursor = self.cursor
        for _ in range(cursor.count("count of globals")):
            with cursor.group("global") as group:
                name = cursor.name("name", self.strings)
                group.value = shorten(name)
                type = self.types.use("type")
                value = self.attributes.constant(type)
                if type.size > _MAX_GLOBAL_SIZE:
                    cursor.fail(f"Too large to read: a global of more than {_MAX_GLOBAL_SIZE} elements")
                self.globals[name] = value if isinstance(value, tuple) else (value,) * type.size
                cursor.varint("alignment")
                if self.version >= Version.V13_3:
                    cursor.name("visibility", ("public", "private"))
                    cursor.name("constant", ("false", "true"))

    def function_section(self) -> None:
        for _ in range(self.cursor.count("count of functions")):
            with self.cursor.group("function") as group:
                function = self.function()
            group.value = shorten(function.name)
            self.functions.append(function)
            names = Names()
            names.assign(function)
            for field, value in self.uses:
                field.value = names[value]
            self.uses.clear()

    def function(self) -> Function:
        cursor = self.cursor
        name = cursor.name("name", self.strings)
        params = tuple(map(Value, self.types.use("signature", Signature).params))
        self.parameters += len(params)
        if self.parameters > _MAX_PARAMETERS:
            cursor.fail(f"Too large to read: more than {_MAX_PARAMETERS:,} parameters")
        flags = cursor.byte("function flags")
        if not flags & IS_KERNEL:
            cursor.fail("Functions that are not kernels are not supported")
        cursor.note("kernel, with hints" if flags & HAS_HINTS else "kernel")
        self.places = self.debug.places()
        loc = next(self.places, None)
        hints: Any = {}
        if flags & HAS_HINTS or self.version >= Version.V13_5:
            with cursor.group("hints") as group:
                self.attributes.tag(AttributeTag.HINTS)
                hints = self.attributes.hints()
            group.value = shorten(literal(hints))
        if self.version >= Version.V13_5:
            with cursor.group("parameter attributes"):
                self.attributes.tag(AttributeTag.ARRAY)
                if cursor.varint("count of attributes"):
                    cursor.fail("Parameter attributes are not supported")
        self.values = list(params)
        body = []
        if size := cursor.varint("body length"):
            with cursor.group("body", size):
                while cursor.position < cursor.limit:
                    body.append(self.op(0))
        return Function(name, Block(params, tuple(body)), hints, loc)

    def op(self, depth: int) -> Op:
        cursor = self.cursor
        with cursor.group("op") as group:
            spec = self.opcode()
            group.label = spec.name
            shape = layout(spec, self.version)
            loc = next(self.places, None)
            result_types = self.result_types(spec, shape)
            present = cursor.flags(shape.flags) if shape.flags else []
            attrs = {**spec.defaults, **{name: True for name in present if name in spec.defaults}}
            for attr in shape.attrs:
                if attr.default is not None or attr.name in present:
                    attrs[attr.name] = self.attributes.read(attr, result_types)
            if spec is ops.get_global:
                # The IR has no modules, so the op carries its variable's first value for the interpreter.
                if attrs["name"] not in self.globals:
                    cursor.fail("No global has this name")
                attrs["value"] = self.globals[attrs["name"]]
            inputs = self.operands(spec, shape, present)
            if spec.regions and cursor.varint("count of regions") != spec.regions:
                cursor.fail(f"{spec.name} has {spec.regions} regions")
            regions = tuple([self.region(depth + 1) for _ in range(spec.regions)])
        results = tuple(map(Value, result_types))
        self.values += results
        op = Op(spec, inputs, attrs, (Value(types.token),) if shape.drops_results else results, regions, loc)
        pending = [group]
        for field in pending:
            if field.op is None:
                field.op = op
                pending += field.children
        return op

    def opcode(self) -> OpSpec:
        opcode = self.cursor.varint("opcode")
        spec = ops.BY_OPCODE.get(opcode)
        if spec is None or spec.since > self.version:
            self.cursor.fail(f"Unknown or unsupported opcode {opcode} in bytecode {self.version}")
        self.cursor.note(spec.name)
        return spec

    def result_types(self, spec: OpSpec, shape: Layout) -> list[Any]:
        expected = 0 if shape.drops_results else spec.results
        count = self.cursor.count("count of results") if shape.counts_results else expected or 0
        if expected not in (None, count):
            self.cursor.fail(f"{spec.name} has {expected} results, not {count}")
        return [self.types.use("result type") for _ in range(count)]

    def operands(self, spec: OpSpec, shape: Layout, present: list[str]) -> tuple[Any, ...]:
        listed = (
            self.cursor.count("count of operands") - len(spec.operands) + 1 if shape.counts_operands else 0
        )
        if listed < 0:
            self.cursor.fail(f"{spec.name} has too few operands")
        inputs: list[Any] = []
        for operand in spec.operands:
            if operand.arity == "many":
                count = listed if shape.counts_operands else self.cursor.count(f"count of {operand.name}")
                inputs.append(tuple(self.use(operand.name) for _ in range(count)))
            else:
                inputs.append(
                    self.use(operand.name) if operand.arity == "one" or operand.name in present else None
                )
        return tuple(inputs)

    def use(self, label: str) -> Value:
        value = self.cursor.pick(f"operand {label}", self.values)
        self.uses.append((self.cursor.last, value))
        return value

    def region(self, depth: int) -> Block:
        cursor = self.cursor
        if depth > MAX_NESTING:
            cursor.fail(f"Regions nest more than {MAX_NESTING} deep", cursor.position)
        make_room(depth)
        with cursor.group("region"):
            if not cursor.pick("count of blocks", (0, 1)):
                return Block((), (make_op(ops.yield_, ()),))
            args = tuple(
                Value(self.types.use("argument type")) for _ in range(cursor.count("count of arguments"))
            )
            outer = len(self.values)
            self.values += args
            body = [self.op(depth) for _ in range(cursor.count("count of ops"))]
            del self.values[outer:]
        return Block(args, tuple(body))
