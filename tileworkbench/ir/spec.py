"""The vocabulary in which the op table declares an op."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Any, Literal

from .version import Version

REQUIRED: Any = object()


class Trait(Flag):
    NONE = 0
    READS = auto()
    WRITES = auto()
    EFFECT = auto()
    """Observable outside the arrays: print, assert, launch dependencies."""
    UNDEFINED = auto()
    """Undefined for some operands, so it must not run where the source does not run it."""
    TERMINATOR = auto()
    ELEMENTWISE = auto()
    COMMUTATIVE = auto()
    LOOP = auto()
    COUNTED = auto()
    """A loop whose first operands are its bounds and step, and whose body's first argument is its counter."""
    EXACT = auto()
    """A float op whose default rounding gives the same bits on every GPU as its NumPy function."""
    DIVIDES = auto()
    """Undefined where its second operand is 0, or the quotient overflows."""
    REARRANGES = auto()
    """Every element of its result is an element of its first operand."""
    ASSUMES = auto()
    """Passes its operand on, with a fact about it."""
    VIEWS = auto()
    """Makes a view of the memory that its first operand reaches."""
    PRODUCT = auto()
    """A matrix product: `lhs @ rhs + acc`."""
    COMBINES = auto()
    """Combines the elements along an axis by the function in its region."""


@dataclass(frozen=True, slots=True)
class Operand:
    name: str
    arity: Literal["one", "optional", "many"] = "one"
    since: Version = Version.V13_1


AttrKind = Literal[
    "flag",
    "bool",
    "int",
    "str",
    "enum",
    "ints",
    "bools",
    "strs",
    "elements",
    "predicate",
    "identities",
    "hints",
]


@dataclass(frozen=True, slots=True)
class Attr:
    """An attribute: optional if its default is `None`. Before `since`, only the default can be written."""

    name: str
    kind: AttrKind
    default: Any = REQUIRED
    choices: tuple[str, ...] = ()
    """An enum's values, in bytecode order."""
    since: Version = Version.V13_1
    allowed: tuple[str, ...] = ()
    """The choices that this op accepts, if not all."""


@dataclass(frozen=True, eq=False)
class OpSpec:
    """All there is to know about one kind of op. Fields are in bytecode order."""

    name: str
    opcode: int | None
    """`None` for a surface op, which a pass lowers before bytecode is written."""
    doc: str
    operands: tuple[Operand, ...]
    attrs: tuple[Attr, ...]
    rule: Callable[[Any], None]
    """Given an op, raises `VerificationError` if its types do not fit together."""
    results: int | None = 1
    """How many results it has, or `None` if that varies."""
    regions: int = 0
    traits: Trait = Trait.NONE
    numpy: Callable[..., Any] | None = None
    """A pure op's function, `numpy(op, *operands)`. Call it through `semantics.evaluate`."""
    since: Version = Version.V13_1
    position: dict[str, int] = field(init=False, repr=False)
    defaults: dict[str, Any] = field(init=False, repr=False)
    pure: bool = field(init=False, repr=False)
    """Its results depend on its operands alone, and it has neither regions nor effects."""

    def __post_init__(self) -> None:
        impure = Trait.READS | Trait.WRITES | Trait.EFFECT | Trait.TERMINATOR
        object.__setattr__(self, "position", {operand.name: i for i, operand in enumerate(self.operands)})
        object.__setattr__(self, "defaults", {attr.name: attr.default for attr in self.attrs})
        object.__setattr__(self, "pure", not self.regions and not self.traits & impure)

    def has(self, traits: Trait) -> bool:
        """Whether the op has any of these traits."""
        return bool(self.traits._value_ & traits._value_)

    def __repr__(self) -> str:
        return f"ops.{self.name}"
