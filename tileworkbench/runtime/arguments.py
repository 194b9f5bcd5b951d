"""Binds Python arguments to a kernel: the signature they imply, and the values to pass."""

import dataclasses
import enum
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..language import dtypes
from ..language.annotations import Annotation, ArrayAnnotation
from ..language.constraints import (
    ArrayConstraint,
    ConstantConstraint,
    DataclassConstraint,
    ListConstraint,
    ParameterConstraint,
    ScalarConstraint,
    TupleConstraint,
    field_names,
)
from .arrays import Array, is_array, read_array
from .kernel import Kernel
from .specialise import array_constraint

_PLAIN_ARRAY = ArrayAnnotation()
_SCALAR_CODES = {
    **{dtypes.bool_: "i", dtypes.float32: "f", dtypes.float64: "d"},
    **{dtypes.int8: "b", dtypes.int16: "h", dtypes.int32: "i", dtypes.int64: "q"},
    **{dtypes.uint8: "B", dtypes.uint16: "H", dtypes.uint32: "I", dtypes.uint64: "Q"},
}


class Slot(NamedTuple):
    """One flat parameter. `code` is for `struct`. Only scalars and arrays' addresses are `varying`."""

    code: str
    value: bool | int | float
    varying: bool = True


class ArrayArgument(NamedTuple):
    name: str
    array: Array
    index_code: str


class ListArgument(NamedTuple):
    name: str
    arrays: tuple[Array, ...]

    def table(self) -> np.ndarray[Any, Any]:
        """Each array's address, sizes and strides as 64-bit words, which is what the kernel reads."""
        return np.array([word for array in self.arrays for word in array.words], np.int64)


Leaf = Slot | ArrayArgument | ListArgument


@dataclass(frozen=True)
class Bound:
    """`leaves` are the arguments that are not constants, with tuples and dataclasses flattened."""

    parameters: tuple[ParameterConstraint, ...]
    leaves: tuple[Leaf, ...]

    def named_arrays(self) -> Iterator[tuple[str, Array]]:
        for leaf in self.leaves:
            if isinstance(leaf, ArrayArgument):
                yield leaf.name, leaf.array
            elif isinstance(leaf, ListArgument):
                yield from ((f"{leaf.name}[{i}]", array) for i, array in enumerate(leaf.arrays))

    @property
    def arrays(self) -> list[Array]:
        return [array for _, array in self.named_arrays()]

    @property
    def lists(self) -> list[ListArgument]:
        return [leaf for leaf in self.leaves if isinstance(leaf, ListArgument)]

    def device(self) -> str | None:
        """Where the arrays are; None if there are none."""
        places: dict[str, str] = {}
        for name, array in self.named_arrays():
            places.setdefault(array.device, name)
        if len(places) > 1:
            (first, one), (second, other), *_ = places.items()
            raise ValueError(
                f"'{one}' is on {first} but '{other}' is on {second}: move the arrays to one device, "
                "for example with .to(tw.device())."
            )
        return next(iter(places), None)

    def slots(self, table_address: Callable[[ListArgument], int] = lambda _: 0) -> list[Slot]:
        """The flat parameters, given where each list's table has been put."""
        slots = []
        for leaf in self.leaves:
            if isinstance(leaf, Slot):
                slots.append(leaf)
            elif isinstance(leaf, ListArgument):
                slots += [Slot("Q", table_address(leaf), False), Slot("i", len(leaf.arrays), False)]
            else:
                address, *layout = leaf.array.words
                slots += [Slot("Q", address), *(Slot(leaf.index_code, n, varying=False) for n in layout)]
        return slots

    def with_arrays(self, change: Callable[[Array], Array]) -> "Bound":
        leaves = list(self.leaves)
        for i, leaf in enumerate(leaves):
            if isinstance(leaf, ArrayArgument):
                leaves[i] = leaf._replace(array=change(leaf.array))
            elif isinstance(leaf, ListArgument):
                leaves[i] = leaf._replace(arrays=tuple(map(change, leaf.arrays)))
        return Bound(self.parameters, tuple(leaves))

    def names_at(self, positions: Collection[int]) -> list[str]:
        """The arrays whose address, or whose list's table, is at one of these flat parameters."""
        names: list[str] = []
        position = 0
        for leaf in self.leaves:
            alone = Bound((), (leaf,))
            if position in positions:
                names += dict(alone.named_arrays())
            position += len(alone.slots())
        return names

    def varying(self) -> tuple[bool | int | float, ...]:
        """What a repeated launch may change: the scalars and addresses, and then the addresses in lists."""
        values = [
            leaf.value if isinstance(leaf, Slot) else leaf.array.address
            for leaf in self.leaves
            if not isinstance(leaf, ListArgument)
        ]
        return (*values, *(array.address for argument in self.lists for array in argument.arrays))

    def with_varying(self, varying: Sequence[Any]) -> "Bound":
        values, leaves = iter(varying), list(self.leaves)
        for i, leaf in enumerate(leaves):
            if isinstance(leaf, Slot):
                leaves[i] = leaf._replace(value=next(values))
            elif isinstance(leaf, ArrayArgument):
                leaves[i] = leaf._replace(array=leaf.array._replace(address=next(values)))
        for i, leaf in enumerate(leaves):
            if isinstance(leaf, ListArgument):
                leaves[i] = leaf._replace(arrays=tuple(a._replace(address=next(values)) for a in leaf.arrays))
        return Bound(self.parameters, tuple(leaves))

    def arguments(self, convert: Callable[[Array], Any]) -> tuple[Any, ...]:
        """Python arguments that bind to this, given the object to pass for each array."""
        leaves = iter(self.leaves)
        return tuple(_argument(parameter, leaves, convert) for parameter in self.parameters)


def _argument(parameter: ParameterConstraint, leaves: Iterator[Leaf], convert: Callable[[Array], Any]) -> Any:
    if isinstance(parameter, ConstantConstraint):
        return parameter.value
    if isinstance(parameter, TupleConstraint):
        return tuple(_argument(item, leaves, convert) for item in parameter.items)
    if isinstance(parameter, DataclassConstraint):
        return _instance(parameter.cls, (_argument(field, leaves, convert) for field in parameter.fields))
    leaf = next(leaves)
    if isinstance(leaf, ListArgument):
        return list(map(convert, leaf.arrays))
    return leaf.value if isinstance(leaf, Slot) else convert(leaf.array)


def bind(kernel: Kernel, args: Sequence[Any], *, unit_sizes: bool = True, like_cutile: bool = False) -> Bound:
    """Raises TypeError, ValueError or OverflowError, naming the argument, for one that cannot be passed."""
    if not isinstance(kernel, Kernel):
        if callable(kernel) and hasattr(kernel, "__code__"):
            raise TypeError(f"{kernel.__name__} is a plain function: put @ct.kernel above its definition.")
        if type(kernel).__module__.startswith("cuda.tile"):
            raise TypeError(
                "This kernel was made by NVIDIA's cuda.tile: import tileworkbench.tile in its place, "
                "or first define or import the kernel inside a %%tile cell."
            )
        raise TypeError(f"Expected a function decorated with @ct.kernel, not {type(kernel).__name__}.")
    _check_count(kernel, args)
    binder = _Binder(kernel.name, partial(array_constraint, unit_sizes=unit_sizes, like_cutile=like_cutile))
    parameters = tuple(map(binder.bind, kernel.parameter_names, args, kernel.annotations))
    return Bound(parameters, tuple(binder.leaves))


def _check_count(kernel: Kernel, args: Sequence[Any]) -> None:
    names = kernel.parameter_names
    call = f"({', '.join(names)}{',' * (len(names) == 1)})"
    if not isinstance(args, tuple | list):
        raise TypeError(f"Pass the arguments of {kernel.name} as a tuple, {call}, not {type(args).__name__}.")
    if len(args) < len(names):
        missing = ", ".join(map(repr, names[len(args) :]))
        raise TypeError(f"{kernel.name} takes {call} but got {len(args)} of them: add a value for {missing}.")
    if len(args) > len(names):
        extra = len(args) - len(names)
        raise TypeError(f"{kernel.name} takes {call} but got {len(args)} arguments: remove {extra} of them.")


def members_of(value: Any) -> dict[str, Any] | None:
    """The items of a tuple or the fields of a dataclass, by what follows its name; None for a leaf."""
    if type(value) is tuple:
        return {f"[{i}]": item for i, item in enumerate(value)}
    if dataclasses.is_dataclass(type(value)) and not _is_opaque(value):
        return {f".{name}": getattr(value, name) for name in field_names(type(value))}
    return None


def _is_opaque(value: Any) -> bool:
    """A dataclass that is passed whole."""
    return isinstance(value, dtypes.DType | enum.Enum) or is_array(value)


def _python_number(value: Any) -> bool | int | float | None:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    return float(value) if isinstance(value, float | np.floating) else None


class _Binder:
    def __init__(
        self, kernel_name: str, constraint: Callable[[Sequence[Array], ArrayAnnotation], ArrayConstraint]
    ) -> None:
        self.leaves: list[Leaf] = []
        self._kernel_name = kernel_name
        self._constraint = constraint

    def bind(self, name: str, value: Any, annotation: Annotation) -> ParameterConstraint:
        members = members_of(value)
        try:
            if members is None:
                return self._leaf(name, value, annotation)
            if annotation.items is not None and len(annotation.items) != len(members):
                raise TypeError(f"has {len(members)} items, but is annotated with {len(annotation.items)}")
            if type(value) is not tuple and not value.__dataclass_params__.frozen:
                raise TypeError("is a dataclass that can change: declare it with frozen=True")
        except (TypeError, ValueError, OverflowError) as error:
            if type(error) not in (TypeError, ValueError, OverflowError):
                raise
            raise type(error)(f"The argument '{name}' of {self._kernel_name} {error}.") from None
        constraints = [
            self.bind(name + suffix, member, annotation.item(i, len(members)))
            for i, (suffix, member) in enumerate(members.items())
        ]
        return (
            TupleConstraint(constraints)
            if type(value) is tuple
            else DataclassConstraint(type(value), constraints)
        )

    def _leaf(self, name: str, value: Any, annotation: Annotation) -> ParameterConstraint:
        kind = type(value).__name__
        if isinstance(value, tuple):
            raise TypeError(f"is a {kind}, a subclass of tuple: pass tuple({name})")
        if annotation.is_tuple:
            raise TypeError(f"is annotated as a tuple, but is a {kind}")
        number, constant = _python_number(value), _constant(value)
        if annotation.constant:
            if constant is None:
                raise TypeError(
                    f"is annotated ct.Constant, so pass a number, string, enum or dtype, not a {kind}"
                )
            return constant
        if number is not None:
            return self._scalar(number, annotation)
        if isinstance(value, list):
            return self._list(name, value, annotation.list.element if annotation.list else _PLAIN_ARRAY)
        if (array := read_array(value)) is not None:
            hint = annotation.array or _PLAIN_ARRAY
            self.leaves.append(ArrayArgument(name, array, _SCALAR_CODES[hint.index_dtype]))
            return self._constraint([array], hint)
        if constant is not None:
            raise TypeError(f"is {value!r}, which cannot be passed at run time: annotate it ct.Constant")
        raise TypeError(f"is a {kind}: pass an array, a number, a list of arrays or a tuple")

    def _scalar(self, number: bool | int | float, annotation: Annotation) -> ScalarConstraint:
        dtype = annotation.passed_as(number)
        if dtype.is_float:
            with np.errstate(over="ignore"):
                number = float(dtype.numpy.type(number))
        elif number not in dtype.range:
            widens = not annotation.dtype and number in dtypes.int64.range
            advice = ": annotate the parameter ct.ScalarInt64" if widens else ""
            raise OverflowError(f"is {number}, which does not fit {dtype}{advice}")
        self.leaves.append(Slot(_SCALAR_CODES[dtype], number))
        return ScalarConstraint(dtype)

    def _list(self, name: str, items: list[Any], hint: ArrayAnnotation) -> ListConstraint:
        if not items:
            raise TypeError("is an empty list, which has no dtype: pass at least one array")
        arrays = []
        for item in items:
            if (array := read_array(item)) is None:
                raise TypeError(f"is a list that holds a {type(item).__name__}: pass a tuple, or only arrays")
            arrays.append(array)
        self.leaves.append(ListArgument(name, tuple(arrays)))
        element = self._constraint(arrays, hint)
        return ListConstraint(element, alias_groups=(), elements_may_alias=True)


def _constant(value: Any) -> ConstantConstraint | None:
    if value is None or isinstance(value, str | enum.Enum):
        return ConstantConstraint(value)
    if (number := _python_number(value)) is not None:
        return ConstantConstraint(number)
    dtype = dtypes.from_foreign(value)
    return ConstantConstraint(dtype) if dtype else None


def map_leaves(value: Any, change: Callable[[Any], Any], leaves: tuple[type, ...] = ()) -> Any:
    """Arguments of the same structure, with `change` applied to `leaves` and to what is no container."""
    if type(value) in (tuple, list):
        return type(value)(map_leaves(item, change, leaves) for item in value)
    if isinstance(value, leaves) or members_of(value) is None:
        return change(value)
    fields = (map_leaves(getattr(value, name), change, leaves) for name in field_names(type(value)))
    return _instance(type(value), fields)


def _instance(cls: type, fields: Iterable[Any]) -> Any:
    """An instance of a frozen dataclass, made without running its constructor."""
    instance: Any = object.__new__(cls)
    for name, value in zip(field_names(cls), fields):
        object.__setattr__(instance, name, value)
    return instance


def arrays_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each array in nested tuples, lists, dicts and dataclasses, with the expression that reaches it."""
    if is_array(value):
        yield path, value
    elif isinstance(value, tuple | list | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from arrays_in(item, f"{path}[{key!r}]")
    else:
        for suffix, member in (members_of(value) or {}).items():
            yield from arrays_in(member, path + suffix)
