"""A kernel's signature: the constraints on its parameters and how they are passed."""

import collections
import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from tileworkbench.language.annotations import Annotation, ArrayAnnotation, parameter_annotations
from tileworkbench.language.constraints import (
    ArrayConstraint,
    ConstantConstraint,
    DataclassConstraint,
    ListConstraint,
    ParameterConstraint,
    ScalarConstraint,
    TupleConstraint,
    as_constraint,
    field_names,
    members,
)

__all__ = [
    "ArrayConstraint",
    "CallingConvention",
    "ConstantConstraint",
    "DataclassConstraint",
    "KernelSignature",
    "ListConstraint",
    "ParameterConstraint",
    "ScalarConstraint",
    "TupleConstraint",
    "check_parameters",
]


@dataclass(frozen=True)
class CallingConvention:
    """How arguments reach a kernel, and which kinds exist.

    Version 1 passes numbers, arrays and lists of arrays. Version 2 adds tuples and constant sizes.
    Version 3 adds dataclasses and constant strings, enums, dtypes and None.

    >>> ct.compilation.CallingConvention.cutile_python_v2().code
    't2'
    """

    version: int
    VERSIONS: ClassVar = (1, 2, 3)

    @staticmethod
    def cutile_python_v1() -> "CallingConvention":
        return CallingConvention(1)

    @staticmethod
    def cutile_python_v2() -> "CallingConvention":
        return CallingConvention(2)

    @staticmethod
    def cutile_python_v3() -> "CallingConvention":
        return CallingConvention(3)

    @staticmethod
    def from_code(code: str, /) -> "CallingConvention":
        for convention in map(CallingConvention, CallingConvention.VERSIONS):
            if convention.code == code:
                return convention
        raise ValueError(f"'{code}' is not the code of a calling convention.")

    @staticmethod
    def oldest_for(parameters: Iterable[ParameterConstraint]) -> "CallingConvention":
        """The first convention that can pass `parameters`."""
        return CallingConvention(max(map(_first_version, walk(parameters)), default=1))

    @property
    def name(self) -> str:
        return f"cutile_python_v{self.version}"

    @property
    def code(self) -> str:
        """What stands for the convention in a mangled name."""
        return f"t{self.version}"


def walk(parameters: Iterable[ParameterConstraint]) -> Iterator[ParameterConstraint]:
    """Every constraint, each before those inside it."""
    for constraint in parameters:
        yield constraint
        yield from walk(members(constraint))


def _first_version(constraint: ParameterConstraint) -> int:
    match constraint:
        case DataclassConstraint():
            return 3
        case ConstantConstraint(value) if type(value) not in (bool, int, float):
            return 3
        case TupleConstraint():
            return 2
        case ArrayConstraint() if any(size is not None for size in constraint.shape_constant):
            return 2
    return 1


@dataclass(frozen=True, init=False)
class KernelSignature:
    """One specialisation of a kernel: a constraint for each parameter, and the name of its symbol."""

    parameters: tuple[ParameterConstraint, ...]
    calling_convention: CallingConvention
    symbol: str | None

    def __init__(
        self, parameters: Sequence[Any], calling_convention: CallingConvention, symbol: str | None = None
    ) -> None:
        if not isinstance(calling_convention, CallingConvention):
            raise TypeError(f"calling_convention must be a CallingConvention, not {calling_convention!r}.")
        if not isinstance(symbol, str | None):
            raise TypeError(f"symbol must be a string or None, not {symbol!r}.")
        constraints = tuple(map(as_constraint, parameters))
        _check_alias_groups(constraints)
        for constraint in walk(constraints):
            if (needed := _first_version(constraint)) > calling_convention.version:
                raise ValueError(
                    f"{calling_convention.name} cannot pass this {type(constraint).__name__}; "
                    f"use {CallingConvention(needed).name}."
                )
        vars(self).update(parameters=constraints, calling_convention=calling_convention, symbol=symbol)

    def with_symbol(self, symbol: str | None) -> Self:
        """The same signature under another symbol."""
        return dataclasses.replace(self, symbol=symbol)


def _check_alias_groups(parameters: Sequence[ParameterConstraint]) -> None:
    users = collections.defaultdict(list)
    for constraint in walk(parameters):
        groups = getattr(constraint, "alias_groups", ())
        if len(set(groups)) < len(groups):
            raise ValueError(f"The alias groups {list(groups)} repeat a name.")
        for group in groups:
            users[group].append(type(constraint))
    for group, kinds in users.items():
        if len(kinds) == 1:
            raise ValueError(f"Only one parameter is in alias group '{group}'; leave the group out.")
        if len(set(kinds)) > 1:
            raise ValueError(f"Alias group '{group}' joins a list's table to an array, which cannot overlap.")


def static_axes(axes: Sequence[int], ndim: int) -> list[int]:
    """The axes of an array annotation, counted from the front."""
    for axis in axes:
        if not -ndim <= axis < ndim:
            raise TypeError(f"its annotation names axis {axis}, but it has {ndim} dimensions")
    normalised = [axis % ndim for axis in axes]
    if len(set(normalised)) < len(normalised):
        raise TypeError(f"its annotation names an axis twice in {tuple(axes)}")
    return normalised


def check_parameters(pyfunc: Callable[..., Any], signature: KernelSignature) -> None:
    """Raises TypeError unless `signature` fits the parameters of `pyfunc` and their annotations."""
    names = list(inspect.signature(pyfunc).parameters)
    if len(names) != len(signature.parameters):
        raise TypeError(
            f"{pyfunc.__name__} takes {len(names)} parameters ({', '.join(names)}), "
            f"but the signature describes {len(signature.parameters)}."
        )
    pending = list(zip(names, signature.parameters, parameter_annotations(pyfunc)))
    for path, constraint, annotation in pending:
        try:
            pending += _check(path, constraint, annotation)
        except TypeError as error:
            raise TypeError(f"Parameter '{path}' of {pyfunc.__name__} does not fit: {error}.") from None


def _check(
    path: str, constraint: ParameterConstraint, annotation: Annotation
) -> list[tuple[str, ParameterConstraint, Annotation]]:
    """Checks one constraint, and returns its members to be checked next."""
    expectations = [
        (annotation.scalar, ScalarConstraint, "an integer passed at run time"),
        (annotation.array, ArrayConstraint, "an array"),
        (annotation.list, ListConstraint, "a list of arrays"),
        (annotation.is_tuple, TupleConstraint, "a tuple"),
    ]
    if annotation.constant + sum(bool(mark) for mark, _, _ in expectations[:3]) > 1:
        raise TypeError("it has two annotations that exclude each other")
    for mark, kind, wording in expectations:
        if mark and not isinstance(constraint, kind):
            raise TypeError(f"it is annotated as {wording} but is not one")
    if isinstance(constraint, TupleConstraint):
        items = constraint.items
        if not items and annotation.items:
            annotation.item(0, 0)
        return [(f"{path}[{i}]", item, annotation.item(i, len(items))) for i, item in enumerate(items)]
    if isinstance(constraint, DataclassConstraint):
        fields = zip(field_names(constraint.cls), constraint.fields)
        return [(f"{path}.{name}", field, annotation) for name, field in fields]
    if annotation.constant and not isinstance(constraint, ConstantConstraint):
        raise TypeError("it is annotated as Constant but is not a compile-time value")
    if isinstance(constraint, ScalarConstraint):
        if annotation.scalar and annotation.scalar.dtype != constraint.dtype:
            raise TypeError(f"it is annotated as {annotation.scalar.dtype} but is {constraint.dtype}")
    elif isinstance(constraint, ArrayConstraint):
        _check_array(constraint, annotation.array)
    elif isinstance(constraint, ListConstraint):
        _check_array(constraint.element, annotation.list.element if annotation.list else None)
    return []


def _check_array(array: ArrayConstraint, annotation: ArrayAnnotation | None) -> None:
    for stride, bound in zip(array.stride_constant, array.stride_lower_bound_incl):
        if stride is None and (bound is None or bound < 0):
            raise TypeError("strides cannot be negative, so give it stride_lower_bound_incl=0")
    if annotation is None:
        return
    for field, axes in (
        ("shape_constant", annotation.static_shape_dims),
        ("stride_constant", annotation.static_stride_dims),
    ):
        for axis in static_axes(axes, array.ndim):
            if getattr(array, field)[axis] is None:
                raise TypeError(f"axis {axis} is annotated as static, but {field}[{axis}] is None")
