"""Constraints: what the compiler may assume about one kernel parameter."""

import dataclasses
import enum
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from tileworkbench.language.dtypes import DType, int32, int64, uint32

ConstantValue: TypeAlias = bool | int | float | str | None | enum.Enum | DType
PerAxis: TypeAlias = Sequence[int | None] | int | None


def _fill(constraint: object, **fields: Any) -> None:
    """Sets the fields of a frozen dataclass that has its own constructor."""
    vars(constraint).update(fields)


def _require(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be of type {kind.__name__}, not {value!r}.")


def _group_names(groups: Sequence[str]) -> tuple[str, ...]:
    if isinstance(groups, str) or not all(isinstance(group, str) for group in groups):
        raise TypeError(f"alias_groups must be a sequence of names such as ['a'], not {groups!r}.")
    return tuple(groups)


def _per_axis(name: str, given: PerAxis, ndim: int, default: int | None) -> tuple[Any, ...]:
    """Spreads one value over the axes, or checks a value for each."""
    if given is None or isinstance(given, int):
        given = (default if given is None else given,) * ndim
    values = tuple(given)
    if len(values) != ndim:
        raise ValueError(f"{name} has {len(values)} entries for an array of {ndim} dimensions.")
    for value in values:
        if type(value) is not int and value is not default:
            raise TypeError(f"{name} takes integers, not {value!r}.")
    return values


def _divisors(name: str, given: PerAxis, constants: tuple[int | None, ...]) -> tuple[int, ...]:
    """The divisors of each axis, dropping those that a constant makes redundant."""
    divisors = _per_axis(name, given, len(constants), 1)
    for axis, (divisor, constant) in enumerate(zip(divisors, constants)):
        if divisor < 1:
            raise TypeError(f"{name} takes positive integers, not {divisor}.")
        if constant is not None and constant % divisor:
            raise ValueError(f"{name}[{axis}] is {divisor}, which does not divide the constant {constant}.")
    return tuple(divisor if constant is None else 1 for divisor, constant in zip(divisors, constants))


@dataclass(frozen=True)
class ScalarConstraint:
    """A number of type `dtype`, passed at launch.

    >>> ct.compilation.ScalarConstraint(ct.float32).dtype.name
    'float32'
    """

    dtype: DType

    def __post_init__(self) -> None:
        _require("dtype", self.dtype, DType)


@dataclass(frozen=True, init=False)
class ArrayConstraint:
    """An array, and the promises that every launch keeps about it. A broken promise is undefined behaviour.

    Per-axis arguments take a sequence, or one value for all axes. Sizes and strides count elements.

    - `index_dtype`: the type of its sizes and strides, int32 or int64.
    - `stride_lower_bound_incl`: the least value of each stride; the compiler needs at least 0.
    - `alias_groups`: two parameters may overlap only if they share one of these names.
    - `may_alias_internally`: whether two indices may reach one element, as with a stride of 0.
    - `stride_constant`, `shape_constant`: exact values, or None where unknown.
    - `stride_divisible_by`, `shape_divisible_by`, `base_addr_divisible_by` (bytes): known factors.

    >>> rows = ct.compilation.ArrayConstraint(
    ...     ct.float16, 2, index_dtype=ct.int32, stride_lower_bound_incl=0, alias_groups=(),
    ...     may_alias_internally=False, stride_constant=(None, 1), stride_divisible_by=(8, 1))
    >>> rows.shape_divisible_by
    (1, 1)
    """

    dtype: DType
    ndim: int
    index_dtype: DType
    stride_lower_bound_incl: tuple[int | None, ...]
    alias_groups: tuple[str, ...]
    may_alias_internally: bool
    stride_constant: tuple[int | None, ...]
    shape_constant: tuple[int | None, ...]
    stride_divisible_by: tuple[int, ...]
    shape_divisible_by: tuple[int, ...]
    base_addr_divisible_by: int

    def __init__(
        self,
        dtype: DType,
        ndim: int,
        *,
        index_dtype: DType,
        stride_lower_bound_incl: PerAxis,
        alias_groups: Sequence[str],
        may_alias_internally: bool,
        stride_constant: PerAxis = None,
        shape_constant: PerAxis = None,
        stride_divisible_by: Sequence[int] | int = 1,
        shape_divisible_by: Sequence[int] | int = 1,
        base_addr_divisible_by: int = 1,
    ) -> None:
        _require("dtype", dtype, DType)
        _require("ndim", ndim, int)
        _require("base_addr_divisible_by", base_addr_divisible_by, int)
        if ndim < 0:
            raise ValueError(f"An array cannot have {ndim} dimensions.")
        if index_dtype not in (int32, uint32, int64):
            raise ValueError(f"index_dtype is either int32 or int64, not {index_dtype}.")
        if base_addr_divisible_by < 1:
            raise ValueError(f"base_addr_divisible_by must be positive, not {base_addr_divisible_by}.")
        strides = _per_axis("stride_constant", stride_constant, ndim, None)
        sizes = _per_axis("shape_constant", shape_constant, ndim, None)
        bounds = _per_axis("stride_lower_bound_incl", stride_lower_bound_incl, ndim, None)
        if any(size is not None and size < 0 for size in sizes):
            raise ValueError(f"shape_constant cannot hold a negative size: {sizes}.")
        for axis, (stride, bound) in enumerate(zip(strides, bounds)):
            if stride is not None and bound is not None and stride < bound:
                raise ValueError(f"stride_constant[{axis}] is {stride}, below its lower bound of {bound}.")
        _fill(
            self,
            dtype=dtype,
            ndim=ndim,
            index_dtype=index_dtype,
            stride_lower_bound_incl=tuple(b if s is None else None for b, s in zip(bounds, strides)),
            alias_groups=_group_names(alias_groups),
            may_alias_internally=bool(may_alias_internally),
            stride_constant=strides,
            shape_constant=sizes,
            stride_divisible_by=_divisors("stride_divisible_by", stride_divisible_by, strides),
            shape_divisible_by=_divisors("shape_divisible_by", shape_divisible_by, sizes),
            base_addr_divisible_by=base_addr_divisible_by,
        )


@dataclass(frozen=True, init=False)
class ListConstraint:
    """A list of arrays that all satisfy `element`.

    `alias_groups` concerns the list's own table of descriptors; `elements_may_alias` says whether two of
    its arrays may overlap.

    >>> vector = ct.compilation.ArrayConstraint(ct.float32, 1, index_dtype=ct.int32,
    ...     stride_lower_bound_incl=0, alias_groups=(), may_alias_internally=False)
    >>> ct.compilation.ListConstraint(vector, alias_groups=(), elements_may_alias=False).element.ndim
    1
    """

    element: ArrayConstraint
    alias_groups: tuple[str, ...]
    elements_may_alias: bool

    def __init__(
        self, element: ArrayConstraint, *, alias_groups: Sequence[str], elements_may_alias: bool
    ) -> None:
        _require("element", element, ArrayConstraint)
        groups = _group_names(alias_groups)
        _fill(self, element=element, alias_groups=groups, elements_may_alias=bool(elements_may_alias))


@dataclass(frozen=True, init=False)
class TupleConstraint:
    """A tuple, with a constraint for each item. Needs calling convention 2.

    >>> len(ct.compilation.TupleConstraint([ct.compilation.ScalarConstraint(ct.int32), 16]).items)
    2
    """

    items: "tuple[ParameterConstraint, ...]"

    def __init__(self, items: Sequence[Any]) -> None:
        _fill(self, items=tuple(map(as_constraint, items)))


@dataclass(frozen=True, init=False)
class DataclassConstraint:
    """An instance of the frozen dataclass `cls`, with a constraint for each field. Needs convention 3.

    >>> import dataclasses
    >>> Size = dataclasses.make_dataclass("Size", ["rows"], frozen=True)
    >>> ct.compilation.DataclassConstraint.create(Size, rows=64).fields
    (ConstantConstraint(value=64),)
    """

    cls: type
    fields: "tuple[ParameterConstraint, ...]"

    def __init__(self, cls: type, fields: Sequence[Any]) -> None:
        if len(fields) != len(names := field_names(cls)):
            raise TypeError(f"{cls.__name__} has {len(names)} fields, but {len(fields)} were described.")
        _fill(self, cls=cls, fields=tuple(map(as_constraint, fields)))

    @staticmethod
    def create(cls: type, /, **fields: Any) -> "DataclassConstraint":
        """Takes the constraints by field name."""
        if set(fields) != set(names := field_names(cls)):
            raise TypeError(f"{cls.__name__} has the fields {', '.join(names)}, not {', '.join(fields)}.")
        return DataclassConstraint(cls, [fields[name] for name in names])


def field_names(cls: type) -> list[str]:
    if not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
        raise TypeError(f"{cls!r} is not a dataclass.")
    return [field.name for field in dataclasses.fields(cls)]


@dataclass(frozen=True, eq=False)
class ConstantConstraint:
    """A value compiled into the kernel. In a signature, the bare value means the same.

    >>> ct.compilation.ConstantConstraint(1) == ct.compilation.ConstantConstraint(1.0)
    False
    """

    value: ConstantValue

    def __post_init__(self) -> None:
        if not isinstance(self.value, ConstantValue):
            raise TypeError(f"A {type(self.value).__name__} cannot be a constant parameter.")

    def _identity(self) -> tuple[type, object]:
        """Tells 1 from True and 0.0 from -0.0, and makes NaN equal to itself."""
        return type(self.value), struct.pack("d", self.value) if type(self.value) is float else self.value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConstantConstraint) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())


class MulticastArrayConstraint:
    """An array that spans several GPUs. Not supported."""

    def __init__(self, array: ArrayConstraint) -> None:
        raise NotImplementedError("Multicast arrays are not supported.")


ParameterConstraint: TypeAlias = (
    ScalarConstraint
    | ArrayConstraint
    | ListConstraint
    | TupleConstraint
    | DataclassConstraint
    | ConstantConstraint
)


def as_constraint(value: Any) -> ParameterConstraint:
    """Expands the shorthands: a plain value, tuple or dataclass stands for its constraint."""
    if isinstance(value, ParameterConstraint):
        return value
    if isinstance(value, ConstantValue):
        return ConstantConstraint(value)
    if isinstance(value, tuple):
        return TupleConstraint(value)
    if dataclasses.is_dataclass(type(value)):
        return DataclassConstraint(type(value), [getattr(value, name) for name in field_names(type(value))])
    raise TypeError(f"{value!r} is neither a parameter constraint nor a constant.")


def members(constraint: ParameterConstraint) -> tuple[ParameterConstraint, ...]:
    """The constraints directly inside `constraint`."""
    if isinstance(constraint, TupleConstraint):
        return constraint.items
    if isinstance(constraint, DataclassConstraint):
        return constraint.fields
    return (constraint.element,) if isinstance(constraint, ListConstraint) else ()
