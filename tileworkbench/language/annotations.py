"""What a kernel's parameter annotations say: constant, 64-bit, static in some dimensions."""

import builtins
import inspect
import sys
import weakref
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Annotated, Any, ForwardRef, TypeVar, get_args, get_origin

from tileworkbench.language.dtypes import DType, bool_, float32, float64, from_foreign, int32, int64

T = TypeVar("T")


@dataclass(frozen=True)
class ConstantAnnotation:
    """Marks a parameter as known at compile time; each distinct value compiles its own kernel.

    >>> from typing import Annotated
    >>> @ct.kernel
    ... def fill(out, size: Annotated[int, ct.ConstantAnnotation()]):
    ...     ct.store(out, (0,), ct.ones((size,), out.dtype))
    """


def _require_index_dtype(field: str, dtype: object) -> None:
    if dtype not in (int32, int64):
        raise ValueError(f"{field} is either int32 or int64, not {dtype}.")


@dataclass(frozen=True, kw_only=True)
class ArrayAnnotation:
    """Says how an array parameter is indexed, and which of its dimensions are compile-time constants.

    `index_dtype` is the type of sizes and strides. The sizes in `static_shape_dims` and the strides in
    `static_stride_dims` take their values at launch, and each new value compiles again. Once a stride is
    listed, unit strides are no longer detected: list the contiguous dimension too.

    >>> from typing import Annotated
    >>> @ct.kernel
    ... def clear(row: Annotated[ct.Array, ct.ArrayAnnotation(static_shape_dims=(0,))]):
    ...     ct.store(row, (0,), ct.zeros((row.shape[0],), row.dtype))
    """

    index_dtype: DType = int32
    static_shape_dims: tuple[int, ...] = ()
    static_stride_dims: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        _require_index_dtype("index_dtype", self.index_dtype)
        for field in ("static_shape_dims", "static_stride_dims"):
            axes = getattr(self, field)
            if not isinstance(axes, tuple) or any(type(axis) is not int for axis in axes):
                raise TypeError(f"{field} takes a tuple of axis numbers such as (0, -1), not {axes!r}.")


@dataclass(frozen=True, kw_only=True)
class ScalarAnnotation:
    """Gives an integer parameter its width."""

    dtype: DType

    def __post_init__(self) -> None:
        _require_index_dtype("dtype", self.dtype)


@dataclass(frozen=True, kw_only=True)
class ListAnnotation:
    """Applies an array annotation to every array of a list parameter.

    >>> from typing import Annotated
    >>> @ct.kernel
    ... def clear(arrays: Annotated[list, ct.ListAnnotation(element=ct.IndexedWithInt64)]):
    ...     ct.store(arrays[0], (0,), ct.zeros((16,), ct.float32))
    """

    element: Any

    def __post_init__(self) -> None:
        marks = get_args(self.element)[1:] if get_origin(self.element) is Annotated else (self.element,)
        arrays = [mark for mark in marks if isinstance(mark, ArrayAnnotation)]
        if len(arrays) != 1:
            raise TypeError(
                f"element needs exactly one ArrayAnnotation, but {self.element!r} has {len(arrays)}."
            )
        object.__setattr__(self, "element", arrays[0])


Constant = Annotated[T, ConstantAnnotation()]
Constant.__doc__ = """A parameter whose value is compiled into the kernel, as tile sizes must be.

>>> @ct.kernel
... def fill(out, size: ct.Constant[int]):
...     ct.store(out, (ct.bid(0),), ct.ones((size,), out.dtype))
"""

IndexedWithInt64 = Annotated[T, ArrayAnnotation(index_dtype=int64)]
IndexedWithInt64.__doc__ = """An array parameter with 64-bit sizes and strides, for 2**31 elements or more.

>>> @ct.kernel
... def clear(huge: ct.IndexedWithInt64):
...     ct.store(huge, (ct.bid(0),), ct.zeros((1024,), huge.dtype))
"""

ScalarInt64 = Annotated[T, ScalarAnnotation(dtype=int64)]
ScalarInt64.__doc__ = """An integer parameter passed as int64; a plain Python int is passed as int32.

>>> @ct.kernel
... def put(out, value: ct.ScalarInt64):
...     ct.scatter(out, 0, value)
"""


@dataclass(frozen=True)
class Annotation:
    """Everything that the annotation of one parameter, or of one item of a tuple parameter, says."""

    constant: bool = False
    scalar: ScalarAnnotation | None = None
    array: ArrayAnnotation | None = None
    list: ListAnnotation | None = None
    items: "tuple[Annotation, ...] | None" = None  # tuple[A, B]
    each: "Annotation | None" = None  # tuple[A, ...]
    dtype: DType | None = None  # a bare dtype, as in `scale: ct.float64`

    @property
    def is_tuple(self) -> bool:
        return self.items is not None or self.each is not None

    def passed_as(self, number: bool | int | float) -> DType:
        """The dtype in which a launch passes a number. The kernel narrows a float32 to a smaller float."""
        if self.dtype is None:
            if type(number) is int:
                return self.scalar.dtype if self.scalar else int32
            return bool_ if type(number) is bool else float32
        if self.dtype.is_float:
            return float64 if self.dtype is float64 else float32
        if type(number) is float or (self.dtype is bool_ and type(number) is int):
            raise TypeError(f"is annotated as {self.dtype}, but is the {type(number).__name__} {number}")
        return self.dtype

    def item(self, index: int, length: int) -> "Annotation":
        """The annotation of item `index` when the argument is a tuple of `length` items."""
        if self.items is None:
            return self.each or self
        if len(self.items) != length:
            raise TypeError(f"it is annotated as a tuple of {len(self.items)} items but has {length}")
        return self.items[index]


_resolved: weakref.WeakKeyDictionary[Callable[..., Any], tuple[Annotation, ...]] = weakref.WeakKeyDictionary()


def parameter_annotations(pyfunc: Callable[..., Any]) -> tuple[Annotation, ...]:
    """One `Annotation` for each parameter of `pyfunc`.

    Postponed annotations are evaluated on the first call, which `@ct.kernel` makes while the scopes
    around the definition are still running, so they see the names that they would have seen unpostponed.
    """
    if pyfunc not in _resolved:
        scope = _defining_scope(inspect.unwrap(pyfunc))
        annotations = []
        for name, parameter in inspect.signature(pyfunc).parameters.items():
            try:
                annotations.append(_read(parameter.annotation, scope, constant=False))
            except NameError as error:
                raise NameError(
                    f"The annotation of {pyfunc.__name__}'s parameter '{name}' uses '{error.name}', "
                    "which is not defined where the kernel is."
                ) from None
        _resolved[pyfunc] = tuple(annotations)
    return _resolved[pyfunc]


def _defining_scope(pyfunc: Any) -> Mapping[str, Any]:
    """The locals of the running frames that enclose the definition of `pyfunc`, then its globals."""
    scopes = []
    frame: FrameType | None = sys._getframe()
    while frame is not None and any(isinstance(hint, str) for hint in pyfunc.__annotations__.values()):
        if frame.f_globals is pyfunc.__globals__ and _encloses(frame.f_code, pyfunc.__code__):
            scopes.append(frame.f_locals)
        frame = frame.f_back
    for name, cell in zip(pyfunc.__code__.co_freevars, pyfunc.__closure__ or ()):
        try:
            scopes.append({name: cell.cell_contents})
        except ValueError:  # not assigned yet
            continue
    return ChainMap(*scopes, pyfunc.__globals__, vars(builtins))


def _encloses(outer: CodeType, inner: CodeType) -> bool:
    nested = (constant for constant in outer.co_consts if isinstance(constant, CodeType))
    return any(code is inner or _encloses(code, inner) for code in nested)


def _read(hint: Any, scope: Mapping[str, Any], constant: bool) -> Annotation:
    if isinstance(hint, ForwardRef):
        hint = hint.__forward_arg__
    if isinstance(hint, str):
        return _read(eval(hint, {}, scope), scope, constant)
    marks: list[Any] = []
    if get_origin(hint) is Annotated:
        hint, *marks = get_args(hint)
    constant = constant or any(isinstance(mark, ConstantAnnotation) for mark in marks)
    if get_origin(hint) is tuple:
        items = get_args(hint)
        if items[1:] == (...,):
            return Annotation(constant, each=_read(items[0], scope, constant))
        return Annotation(constant, items=tuple(_read(item, scope, constant) for item in items))

    def first(kind: type) -> Any:
        return next((mark for mark in marks if isinstance(mark, kind)), None)

    scalar, dtype = first(ScalarAnnotation), from_foreign(hint)
    return Annotation(
        constant, scalar, first(ArrayAnnotation), first(ListAnnotation), dtype=None if scalar else dtype
    )
