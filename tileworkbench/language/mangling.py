"""Symbols that spell out a signature, in the format that cuTile's exported kernels use.

`add_Kt1_A2f32_1v4l0_2t1_p16_I64` is `add` under convention t1, taking a float32 array of 2 dimensions and
the constant 64. An array's facts come in groups, each led by a hexadecimal mask of the axes it applies to.
"""

import enum
import re
import struct
from collections.abc import Callable, Iterable
from typing import Any

from . import dtypes
from .constraints import (
    ArrayConstraint,
    ConstantConstraint,
    DataclassConstraint,
    ListConstraint,
    ParameterConstraint,
    ScalarConstraint,
    TupleConstraint,
)
from .signature import CallingConvention, KernelSignature, walk

Classes = Iterable[type] | Callable[[str, str], type]

_AXIS_FACTS = {
    "s": ("shape_constant", None),
    "i": ("shape_divisible_by", 1),
    "t": ("stride_constant", None),
    "v": ("stride_divisible_by", 1),
    "l": ("stride_lower_bound_incl", None),
}
"""The letter of each fact about an axis, its field, and the value that says nothing."""
_INDEX_CODES = {dtypes.int32: "", dtypes.uint32: "u", dtypes.int64: "w"}
_NUMBER = r"_?\d+"


def _dtype_code(dtype: dtypes.DType) -> str:
    """int32 is i32, bfloat16 bf16, float8_e4m3fn f8m3fn."""
    if dtype is dtypes.bool_:
        return "b8"
    return re.sub(r"(?<=u)int|(?<=i)nt|loat|_e\d", "", dtype.name)


_DTYPES = {_dtype_code(dtype): dtype for dtype in dtypes.BY_NAME.values()}


def _number(value: int) -> str:
    return str(value).replace("-", "_")


def _text(text: str) -> str:
    """K is escaped so that no text holds the `_K` which ends the function's name."""

    def escape(match: re.Match[str]) -> str:
        point = ord(match[0])
        numeric = (
            f"{point:02x}" if point < 1 << 8 else f"u{point:04x}" if point < 1 << 16 else f"w{point:08x}"
        )
        return "_" + {"_": "_", "K": "k"}.get(match[0], numeric)

    return re.sub("[^0-9A-JL-Za-z]", escape, text) + "_z"


def _class_name(cls: type) -> str:
    return _text(cls.__module__) + _text(cls.__qualname__)


def _constant(value: Any) -> str:
    match value:
        case bool():
            return f"B{value:d}"
        case int():
            return f"I{_number(int(value))}"
        case float():
            return f"F{struct.pack('>d', value).hex()}"
        case None:
            return "Cn_"
        case enum.Enum():
            return f"Ce_{_class_name(type(value))}{_text(value.name)}"
        case str():
            return f"Cs_{_text(value)}"
    return f"Cd_{_dtype_code(value)}"


def _axis_facts(array: ArrayConstraint) -> str:
    by_mask: dict[int, str] = {}
    for letter, (field, neutral) in _AXIS_FACTS.items():
        values = getattr(array, field)
        for value in set(values) - {neutral}:
            mask = sum(1 << axis for axis, other in enumerate(values) if other == value)
            by_mask[mask] = by_mask.get(mask, "") + letter + _number(value)
    return "".join(f"_{mask:x}{facts}" for mask, facts in sorted(by_mask.items()))


def mangle_kernel_name(function_name: str, kernel_signature: KernelSignature) -> str:
    """The symbol that `export_kernel` gives a signature which names none.

    >>> from tileworkbench.tile.compilation import CallingConvention, KernelSignature, ScalarConstraint
    >>> signature = KernelSignature([ScalarConstraint(ct.float32), 64], CallingConvention.cutile_python_v1())
    >>> ct.compilation.mangle_kernel_name("scale", signature)
    'scale_Kt1_Sf32_I64'
    """
    parameters = kernel_signature.parameters
    names = list(dict.fromkeys(name for c in walk(parameters) for name in getattr(c, "alias_groups", ())))

    def aliasing(groups: Iterable[str], overlaps: bool) -> str:
        return "".join(f"g{number:x}" for number in sorted(map(names.index, groups))) + "i" * overlaps

    def spell(c: ParameterConstraint) -> str:
        match c:
            case ScalarConstraint():
                return f"S{_dtype_code(c.dtype)}"
            case ArrayConstraint():
                whole = f"p{c.base_addr_divisible_by}" * (c.base_addr_divisible_by > 1)
                whole += aliasing(c.alias_groups, c.may_alias_internally) + _INDEX_CODES[c.index_dtype]
                return f"A{c.ndim}{_dtype_code(c.dtype)}{_axis_facts(c)}{whole and '_'}{whole}"
            case ListConstraint():
                return f"L{aliasing(c.alias_groups, c.elements_may_alias)}{spell(c.element)}"
            case TupleConstraint():
                return f"T{len(c.items)}{''.join(map(spell, c.items))}"
            case DataclassConstraint():
                return f"D{_class_name(c.cls)}{len(c.fields)}{''.join(map(spell, c.fields))}"
        return _constant(c.value)

    return "_".join([function_name, f"K{kernel_signature.calling_convention.code}", *map(spell, parameters)])


def demangle(symbol: str, dataclasses: Classes, enums: Classes) -> tuple[str, KernelSignature]:
    """The function's name and the signature. A symbol may name only the classes that are offered."""
    name, marker, _ = symbol.rpartition("_K")
    if not marker:
        raise ValueError(f"'{symbol}' is not a mangled name: it has no _K.")
    reader = _Reader(symbol, len(name + marker), dataclasses, enums)
    convention = CallingConvention.from_code(reader.take("[^_]+")[0])
    parameters = []
    while reader.position < len(symbol):
        reader.take("_")
        parameters.append(reader.constraint())
    signature = KernelSignature(parameters, convention, symbol)
    # Each signature has one spelling, so this rejects repeated facts, leading zeros and the like.
    if (canonical := mangle_kernel_name(name, signature)) != symbol:
        raise ValueError(f"'{symbol}' is not a mangled name; the nearest is '{canonical}'.")
    return name, signature


class _Reader:
    def __init__(self, symbol: str, position: int, dataclasses: Classes, enums: Classes) -> None:
        self.symbol = symbol
        self.position = position
        self._dataclasses = dataclasses if callable(dataclasses) else list(dataclasses)
        self._enums = enums if callable(enums) else list(enums)

    def take(self, pattern: str) -> re.Match[str]:
        match = re.compile(pattern).match(self.symbol, self.position)
        if match is None:
            raise ValueError(
                f"'{self.symbol}' is not a mangled name: it goes wrong at offset {self.position}."
            )
        self.position = match.end()
        return match

    def constraint(self) -> Any:
        match self.take("[ABDFILST]|C[nsed]_")[0]:
            case "S":
                return ScalarConstraint(self._dtype())
            case "A":
                return self._array()
            case "L":
                groups, overlap = self._aliasing()
                self.take("A")
                return ListConstraint(self._array(), alias_groups=groups, elements_may_alias=overlap)
            case "T":
                return TupleConstraint(self._members())
            case "D":
                return DataclassConstraint(self._class(self._dataclasses), self._members())
            case kind:
                return ConstantConstraint(self._constant(kind))

    def _constant(self, kind: str) -> Any:
        readers: dict[str, Callable[[], Any]] = {
            "B": lambda: self.take("[01]")[0] == "1",
            "I": lambda: int(self.take(_NUMBER)[0].replace("_", "-")),
            "F": lambda: struct.unpack(">d", bytes.fromhex(self.take("[0-9a-f]{16}")[0]))[0],
            "Cn_": lambda: None,
            "Cs_": self._text,
            "Ce_": lambda: self._class(self._enums)[self._text()],
            "Cd_": self._dtype,
        }
        return readers[kind]()

    def _members(self) -> list[Any]:
        return [self.constraint() for _ in range(int(self.take(r"\d+")[0]))]

    def _dtype(self) -> dtypes.DType:
        return _DTYPES[self.take("|".join(sorted(_DTYPES, key=len, reverse=True)))[0]]

    def _text(self) -> str:
        escape = "_(_|k|[0-9a-f]{2}|u[0-9a-f]{4}|w[0-9a-f]{8})"
        escaped = self.take(f"((?:[0-9A-JL-Za-z]|{escape})*)_z")[1]
        return re.sub(
            escape, lambda m: {"_": "_", "k": "K"}.get(m[1]) or chr(int(m[1].lstrip("uw"), 16)), escaped
        )

    def _class(self, offered: Classes) -> Any:
        path = self._text(), self._text()
        if callable(offered):
            return offered(*path)
        for cls in offered:
            if (cls.__module__, cls.__qualname__) == path:
                return cls
        raise ValueError(
            f"The symbol names {'.'.join(path)}: add it to allowed_dataclasses or allowed_enums."
        )

    def _aliasing(self) -> tuple[list[str], bool]:
        groups, overlap = self.take("((?:g[0-9a-f]+)*)(i?)").groups()
        return [f"group{int(number, 16)}" for number in groups.split("g")[1:]], bool(overlap)

    def _array(self) -> ArrayConstraint:
        ndim, dtype = int(self.take(r"\d{1,3}")[0]), self._dtype()
        facts: dict[str, Any] = {field: [neutral] * ndim for field, neutral in _AXIS_FACTS.values()}
        fact = f"([{''.join(_AXIS_FACTS)}])({_NUMBER})"
        while (group := self.take(f"(?:_([0-9a-f]+)((?:{fact})+))?"))[0]:
            axes = [axis for axis in range(ndim) if int(group[1], 16) >> axis & 1]
            for letter, value in re.findall(fact, group[2]):
                for axis in axes:
                    facts[_AXIS_FACTS[letter][0]][axis] = int(value.replace("_", "-"))
        alignment = self.take(r"(?:_(?=[pgiuw])(?:p(\d+))?)?")[1]
        groups, overlap = self._aliasing()
        width = self.take("[uw]?")[0]
        return ArrayConstraint(
            dtype,
            ndim,
            index_dtype=next(index for index, code in _INDEX_CODES.items() if code == width),
            alias_groups=groups,
            may_alias_internally=overlap,
            base_addr_divisible_by=int(alignment or 1),
            **facts,
        )
