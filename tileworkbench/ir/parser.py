"""Reads the text that `printer` writes. It checks the syntax; `verify` checks the types."""

import json
import re
import struct
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from . import ops, types
from .attributes import Bounded, DivBy, Number, Predicate, SameElements, Typed
from .core import Block, Function, Op, Value
from .errors import TileSyntaxError
from .location import Loc
from .nesting import MAX_NESTING, make_room
from .numerics import representable
from .printer import UNLABELLED
from .spec import REQUIRED, Attr, OpSpec

T = TypeVar("T")

_SPACE = re.compile(r"(?:\s+|//.*)*+")
_WORD = re.compile(r"[\w.\xa1-\U0010ffff]+")
_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"')
_INTEGER = re.compile(r"-?[0-9]{1,20}(?![0-9.])")
_NUMBER = re.compile(r"0x[0-9a-f]{16}|-?(?:inf|nan|[0-9]{1,20}(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?)|true|false")
_SIZE = re.compile(r"(\?|[0-9]{1,19})x?")
_FIELD = re.compile(r"([a-z_]+)=")


class ParseError(TileSyntaxError):
    """Text that is not IR. Lines and columns count from 1."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(f"line {line}, column {column}: {message}")
        self.line, self.column = line, column


def parse_function(text: str) -> Function:
    """The function in `text`. Values keep their labels as names, and ops are located at their lines."""
    return _Parser(text).function()


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = self.start = self.end = 0
        self.line = 1
        self.advance(0)

    def advance(self, end: int) -> None:
        """Consumes the text before `end`, and the space after it."""
        space = _SPACE.match(self.text, end)
        assert space
        self.line += self.text.count("\n", end, space.end())
        self.start, self.end, self.position = self.position, end, space.end()

    def fail(self, message: str, at: int | None = None) -> NoReturn:
        at = self.position if at is None else at
        raise ParseError(message, self.text.count("\n", 0, at) + 1, at - self.text.rfind("\n", 0, at))

    def line_ended(self) -> bool:
        return "\n" in self.text[self.end : self.position]

    def sees(self, symbol: str) -> bool:
        return self.text.startswith(symbol, self.position)

    def accept(self, symbol: str) -> bool:
        if found := self.sees(symbol):
            self.advance(self.position + len(symbol))
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            self.fail(f"expected '{symbol}'")

    def take(self, pattern: re.Pattern[str], what: str) -> str:
        found = pattern.match(self.text, self.position)
        if not found:
            self.fail(f"expected {what}")
        self.advance(found.end())
        return found[0]

    def one_of(self, choices: Any, what: str) -> str:
        word = self.take(_WORD, what)
        if word not in choices:
            self.fail(f"'{word}' is not {what}", self.start)
        return word

    def separated(self, item: Callable[[], T]) -> tuple[T, ...]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return tuple(items)

    def between(self, brackets: str, item: Callable[[], T]) -> tuple[T, ...]:
        self.expect(brackets[0])
        items = () if self.sees(brackets[1]) else self.separated(item)
        self.expect(brackets[1])
        return items

    def string(self) -> str:
        return json.loads(self.take(_STRING, "a string"))

    def name(self) -> str:
        return self.string() if self.sees('"') else self.take(_WORD, "a name")

    def integer(self) -> int:
        return int(self.take(_INTEGER, "an integer"))

    def maybe_integer(self) -> int | None:
        return None if self.accept("?") else self.integer()

    def boolean(self) -> bool:
        return self.one_of(("true", "false"), "true or false") == "true"

    def number(self) -> Number:
        text = self.take(_NUMBER, "a number")
        if text.startswith("0x"):
            return struct.unpack(">d", bytes.fromhex(text[2:]))[0]
        if text in ("true", "false"):
            return text == "true"
        return int(text) if text.lstrip("-").isdigit() and text != "-0" else float(text)


class _Literals(_Scanner):
    """Types and attribute values."""

    def scalar(self) -> types.Scalar:
        return types.SCALARS[self.one_of(types.SCALARS, "an element type")]

    def sizes(self, dynamic: bool = False) -> tuple[Any, ...]:
        sizes = []
        while found := _SIZE.match(self.text, self.position):
            if found[1] == "?" and not dynamic:
                self.fail("a tile's sizes are constants")
            sizes.append(None if found[1] == "?" else int(found[1]))
            self.advance(found.end())
        return tuple(sizes)

    def type(self) -> types.Type:
        kinds = ("token", "tile", "tensor_view", "partition_view", "strided_view", "gather_scatter_view")
        kind = self.one_of(kinds, "a type")
        if kind == "token":
            return types.token
        self.expect("<")
        type = self.tile() if kind == "tile" else self.tensor() if kind == "tensor_view" else self.view(kind)
        self.expect(">")
        return type

    def tile(self) -> types.TileType:
        shape = self.sizes()
        if not self.accept("ptr<"):
            return types.TileType(self.scalar(), shape)
        pointer = types.Pointer(self.scalar())
        self.expect(">")
        return types.TileType(pointer, shape)

    def tensor(self) -> types.TensorView:
        shape, element = self.sizes(dynamic=True), self.scalar()
        if not self.accept(","):
            return types.TensorView(element, shape, ())
        self.expect("strides=")
        return types.TensorView(element, shape, self.between("[]", self.maybe_integer))

    def view(self, kind: str) -> types.TiledView:
        def detail(name: str, read: Callable[[], T], default: Any = REQUIRED) -> T:
            if default is not REQUIRED and not self.sees(name):
                return default
            self.expect(f"{name}=")
            value = read()
            self.expect(",")
            return value

        shape = detail("tile", lambda: sum(self.between("()", self.sizes)[:1], ()))
        steps = detail("steps", self.integers) if kind == "strided_view" else ()
        sparse_dim = detail("sparse_dim", self.integer) if kind == "gather_scatter_view" else 0
        dim_map = detail("dim_map", self.integers, tuple(range(len(shape))))
        padding = detail("padding", lambda: self.one_of(types.PADDINGS, "a padding"), None)
        self.expect("tensor_view<")
        tensor = self.tensor()
        self.expect(">")
        if kind == "strided_view":
            return types.StridedView(shape, steps, tensor, dim_map, padding)
        if kind == "gather_scatter_view":
            return types.GatherScatterView(shape, tensor, sparse_dim, padding)
        return types.PartitionView(shape, tensor, dim_map, padding)

    def integers(self) -> tuple[int, ...]:
        return self.between("[]", self.integer)

    def mapping(self, value: Callable[[], T]) -> dict[str, T]:
        def entry() -> tuple[str, T]:
            key = self.name()
            self.expect(":")
            return key, value()

        return dict(self.between("{}", entry))

    def hints(self) -> Any:
        return self.mapping(lambda: self.mapping(self.hint))

    def hint(self) -> int:
        return self.boolean() if self.sees("true") or self.sees("false") else self.integer()

    def fit(self, number: Number, element: Any, at: int) -> Number:
        if not isinstance(element, types.Scalar) or (isinstance(number, float) and not element.is_float):
            self.fail(f"{number} is not a value of this type", at)
        return representable(number, element)

    def typed(self) -> Typed:
        element = self.scalar()
        self.expect("(")
        value = self.fit(self.number(), element, self.start)
        self.expect(")")
        return Typed(value, element)

    def predicate(self) -> Predicate:
        at = self.position
        kind = self.one_of(("div_by", "bounded", "same_elements"), "a predicate")
        args: tuple[Any, ...] = self.between("()", self.maybe_integer)
        if kind == "div_by" and len(args) in (1, 3) and args[0] is not None:
            return DivBy(*args)
        if kind == "bounded" and len(args) == 2:
            return Bounded(*args)
        if kind == "same_elements" and None not in args:
            return SameElements(args)
        self.fail(f"wrong arguments for {kind}", at)

    def attribute(self, attr: Attr) -> Any:
        match attr.kind:
            case "enum":
                return self.one_of(attr.choices, f"one of {', '.join(attr.choices)}")
            case "elements":
                return self.between("[]", self.number) if self.sees("[") else self.number()
            case "bools" | "strs" | "identities":
                items: Any = {"bools": self.boolean, "strs": self.string, "identities": self.typed}
                return self.between("[]", items[attr.kind])
        readers: dict[str, Callable[[], Any]] = {
            "int": self.integer,
            "str": self.string,
            "ints": self.integers,
            "predicate": self.predicate,
            "hints": self.hints,
        }
        return readers.get(attr.kind, self.boolean)()


class _Parser(_Literals):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.scope: dict[str, Value] = {}

    def function(self) -> Function:
        loc = Loc("<ir>", self.line)
        self.expect("kernel")
        self.expect("@")
        name = self.name()
        params = self.between("()", self.argument)
        hints = self.hints() if self.accept("hints=") else {}
        body = self.block(params, 0)
        if self.position < len(self.text):
            self.fail("expected the end of the text")
        return Function(name, body, hints, loc)

    def label(self) -> tuple[str, int]:
        at = self.position
        self.expect("%")
        return self.name(), at

    def define(self, label: tuple[str, int], type: types.Type) -> Value:
        name, at = label
        if name in self.scope:
            self.fail(f"%{name} is already defined", at)
        value = self.scope[name] = Value(type, name)
        return value

    def argument(self) -> Value:
        label = self.label()
        self.expect(":")
        return self.define(label, self.type())

    def use(self) -> Value:
        name, at = self.label()
        if name not in self.scope:
            self.fail(f"%{name} is not defined here", at)
        return self.scope[name]

    def block(self, args: tuple[Value, ...], depth: int) -> Block:
        if depth > MAX_NESTING:
            self.fail(f"regions nest more than {MAX_NESTING} deep")
        make_room(depth)
        outer = len(self.scope) - len(args)
        self.expect("{")
        body = []
        while not self.accept("}"):
            body.append(self.op(depth))
        while len(self.scope) > outer:
            self.scope.popitem()
        return Block(args, tuple(body))

    def op(self, depth: int) -> Op:
        at, loc = self.position, Loc("<ir>", self.line)
        labels = self.separated(self.label) if self.sees("%") else ()
        if labels:
            self.expect("=")
        spec = ops.BY_NAME[self.one_of(ops.BY_NAME, "an op")]
        inputs, attrs = self.fields(spec, at)
        result_types = self.separated(self.type) if self.accept(":") else ()
        if len(result_types) != len(labels):
            self.fail(f"{len(labels)} results, but {len(result_types)} types", at)
        if spec.results not in (None, len(labels)):
            self.fail(f"{spec.name} has {spec.results} results", at)
        if spec is ops.constant:
            element, value = getattr(result_types[0], "element", None), attrs["value"]
            each = isinstance(value, tuple)
            fitted = tuple(self.fit(number, element, at) for number in (value if each else (value,)))
            attrs["value"] = fitted if each else fitted[0]
        regions = []
        for i in range(spec.regions):
            if i:
                self.expect("else")
            regions.append(self.block(self.between("()", self.argument) if self.sees("(") else (), depth + 1))
        return Op(spec, inputs, attrs, tuple(map(self.define, labels, result_types)), tuple(regions), loc)

    def fields(self, spec: OpSpec, at: int) -> tuple[tuple[Any, ...], dict[str, Any]]:
        inputs: list[Any] = [() if operand.arity == "many" else None for operand in spec.operands]
        attrs = dict(spec.defaults)
        unnamed = [i for i, operand in enumerate(spec.operands) if operand.arity != "optional"]
        listed: list[Value] = []

        def item() -> None:
            if self.sees("%") and len(inputs) == 1 and inputs[0] == ():
                listed.append(self.use())
            elif unnamed and (self.sees("%") or self.sees("[")):
                i = unnamed.pop(0)
                inputs[i] = self.between("[]", self.use) if spec.operands[i].arity == "many" else self.use()
            else:
                self.named_field(spec, inputs, attrs)

        if not (self.line_ended() or any(map(self.sees, ":({}"))):
            self.separated(item)
        missing = [spec.operands[i].name for i in unnamed if inputs[i] is None]
        missing += [name for name, value in attrs.items() if value is REQUIRED]
        if missing:
            self.fail(f"{spec.name} needs its {missing[0]}", at)
        return (tuple(listed),) if listed else tuple(inputs), attrs

    def named_field(self, spec: OpSpec, inputs: list[Any], attrs: dict[str, Any]) -> None:
        by_name = {attr.name: attr for attr in spec.attrs}
        if found := _FIELD.match(self.text, self.position):
            name = found[1]
            position = spec.position.get(name)
            self.advance(found.end())
            if position is not None and spec.operands[position].arity == "optional":
                inputs[position] = self.use()
            elif name in by_name:
                attrs[name] = self.attribute(by_name[name])
            else:
                self.fail(f"{spec.name} has no optional operand or attribute '{name}'", self.start)
        elif bare := next((name for name in UNLABELLED if attrs.get(name) is REQUIRED), None):
            attrs[bare] = self.attribute(by_name[bare])
        else:
            flags = [attr.name for attr in spec.attrs if attr.kind in ("flag", "bool")]
            attrs[self.one_of(flags, f"a field of {spec.name}")] = True
