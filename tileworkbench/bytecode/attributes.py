"""Attribute values to and from bytes, by the kind that the op table gives them."""

from typing import Any

from ..ir import Op, types
from ..ir.attributes import Bounded, DivBy, Hints, Predicate, SameElements, Typed
from ..ir.printer import literal
from ..ir.spec import Attr
from . import elements
from .cursor import Cursor, shorten
from .type_table import TypeReader, TypeWriter
from .wire import AttributeTag, Strings, Table, put_ints, put_signed, put_varint, varints

MAX_ELEMENTS = 1 << 22
"""How many listed elements of constants one file may decode to."""


class AttributeWriter:
    def __init__(self, type_writer: TypeWriter, strings: Strings) -> None:
        self.types = type_writer
        self.strings = strings
        self.constants = Table()

    def write(self, out: bytearray, op: Op, attr: Attr, value: Any) -> None:
        match attr.kind:
            case "enum":
                out.append(attr.choices.index(value))
            case "elements":
                data = elements.encode(value, op.result.type.element)
                put_varint(out, self.constants[varints(len(data)) + data])
            case "predicate":
                _put_predicate(out, value)
            case "int" | "bool":
                put_varint(out, value)
            case "str":
                put_varint(out, self.strings.index(value))
            case "ints":
                put_ints(out, "i", value)
            case "bools":
                put_ints(out, "?", value or [False] * len(op["index"]))
            case "hints":
                self.hints(out, value)
            case "identities":
                put_varint(out, len(value))
                for identity in value:
                    self._typed(out, identity)

    def hints(self, out: bytearray, hints: Hints) -> None:
        put_varint(out, len(hints))
        for arch, entries in hints.items():
            out += varints(self.strings.index(arch), AttributeTag.DICTIONARY, len(entries))
            for key, value in entries.items():
                put_varint(out, self.strings.index(key))
                self._typed(out, Typed(value, types.i1 if isinstance(value, bool) else types.i32))

    def _typed(self, out: bytearray, typed: Typed) -> None:
        element = typed.element
        [pattern] = elements.to_patterns([typed.value], element)
        if element is types.i1:
            out += varints(AttributeTag.BOOL, pattern)
        elif not element.is_float:
            out += varints(AttributeTag.INTEGER, self.types.index(element), pattern)
        else:
            out += varints(AttributeTag.FLOAT, self.types.index(element))
            if element.bits <= 8:
                out.append(pattern)
            else:
                put_signed(out, pattern - (pattern >> 63 << 64))


def _put_predicate(out: bytearray, predicate: Predicate) -> None:
    match predicate:
        case SameElements(runs):
            out.append(AttributeTag.SAME_ELEMENTS)
            put_ints(out, "q", runs)
            return
        case DivBy(divisor, first, second):
            out += varints(AttributeTag.DIV_BY, divisor)
        case Bounded(first, second):
            out.append(AttributeTag.BOUNDED)
    out.append((first is not None) | (second is not None) << 1)
    for number in (first, second):
        if number is not None:
            put_signed(out, number)


class AttributeReader:
    def __init__(self, cursor: Cursor, type_reader: TypeReader, strings: list[str]) -> None:
        self.cursor = cursor
        self.types = type_reader
        self.strings = strings
        self.constants: list[bytes] = []
        self._elements = 0

    def read_constants(self) -> None:
        cursor = self.cursor
        for label, size in cursor.table("constant", "Q", cursor.position):
            with cursor.group(label, size) as entry:
                data = cursor.take("data", cursor.varint("length"))
            entry.value = cursor.last.value = shorten(data[:64].hex(" "))
            self.constants.append(data)

    def read(self, attr: Attr, result_types: list[Any]) -> Any:
        cursor, label = self.cursor, attr.name
        match attr.kind:
            case "enum":
                return cursor.name(label, attr.choices)
            case "str":
                return cursor.name(label, self.strings)
            case "int":
                return cursor.varint(label)
            case "bool":
                return cursor.name(label, ("false", "true")) == "true"
            case "ints":
                return cursor.ints(label, "i")
            case "bools":
                flags = cursor.ints(label, "?")
                return flags if any(flags) else ()
            case "elements":
                return self.constant(result_types[0])
        value: Any
        with cursor.group(label) as group:
            if attr.kind == "identities":
                value = tuple(self._typed() for _ in range(cursor.count("count of identities")))
            else:
                value = self.hints() if attr.kind == "hints" else self._predicate()
        group.value = shorten(literal(value))
        return value

    def tag(self, *expected: AttributeTag) -> AttributeTag:
        tag = self.cursor.varint("attribute tag")
        if tag not in expected:
            names = " or ".join(tag.name.lower() for tag in expected)
            self.cursor.fail(f"Attribute tag {tag} stands where {names} belongs")
        self.cursor.note(AttributeTag(tag).name.lower())
        return AttributeTag(tag)

    def hints(self) -> Hints:
        hints: dict[str, dict[str, Any]] = {}
        for _ in range(self.cursor.count("count of targets")):
            entries = hints[self._key("target")] = {}
            self.tag(AttributeTag.DICTIONARY)
            for _ in range(self.cursor.count("count of hints")):
                key = self._key("hint")
                entries[key] = self._typed().value
                if isinstance(entries[key], float):
                    self.cursor.fail("A hint cannot be a float")
        return {arch: entries for arch, entries in hints.items() if entries}

    def _key(self, label: str) -> str:
        key = self.cursor.name(label, self.strings)
        if key != shorten(key):
            self.cursor.fail(f"The name of the {label} is too long")
        return key

    def constant(self, type: Any) -> elements.Elements:
        data = self.cursor.pick("value", self.constants)
        if not isinstance(type, types.TileType) or not isinstance(type.element, types.Scalar):
            self.cursor.fail("A constant must be a tile of numbers")
        self._elements += len(data) * 8 // type.element.bits
        if self._elements > MAX_ELEMENTS:
            self.cursor.fail(f"Too large to read: constants have more than {MAX_ELEMENTS:,} elements")
        value = elements.decode(data, type.element, type.size)
        if value is None:
            self.cursor.fail(f"{len(data)} bytes do not make a constant {type}")
        self.cursor.note(literal(value[:64] if isinstance(value, tuple) else value, type.element))
        return value

    def _typed(self) -> Typed:
        cursor = self.cursor
        tag = self.tag(AttributeTag.INTEGER, AttributeTag.FLOAT, AttributeTag.BOOL)
        element = types.i1 if tag == AttributeTag.BOOL else self.types.use("element type", types.Scalar)
        if element.is_float != (tag == AttributeTag.FLOAT):
            cursor.fail(f"An attribute tagged {tag.name.lower()} cannot be {element}")
        read = cursor.varint if not element.is_float else cursor.byte if element.bits <= 8 else cursor.signed
        [value] = elements.from_patterns([read("value")], element)
        cursor.note(literal(value, element))
        return Typed(value, element)

    def _predicate(self) -> Predicate:
        cursor = self.cursor
        tag = self.tag(AttributeTag.DIV_BY, AttributeTag.BOUNDED, AttributeTag.SAME_ELEMENTS)
        if tag == AttributeTag.SAME_ELEMENTS:
            return SameElements(cursor.ints("runs", "q"))
        if tag == AttributeTag.DIV_BY:
            return DivBy(cursor.varint("divisor"), *self._optional("every", "along"))
        return Bounded(*self._optional("lower bound", "upper bound"))

    def _optional(self, *labels: str) -> list[int | None]:
        present = self.cursor.flags(labels)
        return [self.cursor.signed(label) if label in present else None for label in labels]
