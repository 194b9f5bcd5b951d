"""Whether a launch's arguments keep the promises that a cubin was compiled under.

A signature has a dict for each argument, with tuples and dataclasses flattened. Its `kind` is "constant",
"scalar", "array" or "list", and its other fields are the promises.
"""

import dataclasses
import enum
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .names import plain

Promises = dict[str, Any]
MOST_ALIGNED = 16
MOST_BLOCKS = (2**24 - 1, 65535, 65535)
"""Along each axis of a grid. Past 2**24 the block indices of `tileiras` are no longer exact."""
_SCALARS = {"bool": bool, "int32": int, "int64": int, "float32": float}
_LIMITS = {"int32": 2**31, "int64": 2**63}


class Layout(NamedTuple):
    """All that a cubin can assume of a tensor. `offset` is its address modulo `MOST_ALIGNED`."""

    dtype: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


def flattened(values: Sequence[Any]) -> Iterator[Any]:
    for value in values:
        if type(value) is tuple:
            yield from flattened(value)
        elif hasattr(type(value), "__dataclass_fields__") and not isinstance(value, enum.Enum):
            yield from flattened([getattr(value, field.name) for field in dataclasses.fields(value)])
        else:
            yield value.item() if type(value).__module__ == "numpy" and not value.ndim else value


def outline(value: Any) -> Any:
    """A tensor as its `Layout`, and a list as a tuple of those. Anything else stays as it is."""
    if hasattr(value, "data_ptr"):
        return Layout(value.dtype, tuple(value.shape), value.stride(), value.data_ptr() % MOST_ALIGNED)
    return tuple(map(outline, value)) if type(value) is list else value


def overlaps_itself(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether two indices might reach one element: unless each stride clears the axis below it."""
    reach = 1
    for stride, size in sorted(zip(strides, shape)):
        if stride < max(reach, 1):
            return True
        reach = stride * size
    return False


def broken_promises(signature: Sequence[Promises], outlines: Sequence[Any]) -> list[str]:
    """A phrase for each argument that the cubin cannot take."""
    if len(signature) != len(outlines):
        return [f"it takes {len(signature)} values, not {len(outlines)}"]
    problems = ((promises["name"], _problem(promises, value)) for promises, value in zip(signature, outlines))
    return [f"'{name}' {problem}" for name, problem in problems if problem]


def _problem(promises: Promises, value: Any) -> str | None:
    kind = promises["kind"]
    given = "a tensor" if type(value) is Layout else "a list" if type(value) is tuple else repr(value)
    if kind == "constant":
        same = not isinstance(value, tuple) and json.dumps(plain(value)) == json.dumps(promises["value"])
        return None if same else f"is {given}, not {promises['value']!r}"
    if kind == "scalar":
        limit = _LIMITS.get(promises["dtype"])
        has_type = type(value) is _SCALARS.get(promises["dtype"])
        fits = has_type and (not limit or -limit <= value < limit)
        return None if fits else f"is {given}, not of type {promises['dtype']}"
    arrays = value if kind == "list" and type(value) is tuple else [value] if kind == "array" else []
    if not arrays or any(type(each) is not Layout for each in arrays):
        return f"is {given}, not {'a list of tensors' if kind == 'list' else 'a tensor'}"
    return next(filter(None, (_array_problem(promises, each) for each in arrays)), None)


def _array_problem(promises: Promises, array: Layout) -> str | None:
    if plain(array.dtype) != promises["dtype"]:
        return f"is {plain(array.dtype)}, not {promises['dtype']}"
    if len(array.shape) != len(promises["size"]):
        return f"has {len(array.shape)} axes, not {len(promises['size'])}"
    for what, values in (("size", array.shape), ("stride", array.strides)):
        for axis, (value, exact, factor) in enumerate(
            zip(values, promises[what], promises[f"{what}_factor"])
        ):
            if exact not in (None, value):
                return f"has {what} {value} on axis {axis}, not {exact}"
            if value % factor:
                return f"has {what} {value} on axis {axis}, not a multiple of {factor}"
            if value >= _LIMITS[promises["index"]]:
                return f"has {what} {value} on axis {axis}, beyond {promises['index']}"
    if array.offset % promises["alignment"]:
        return f"does not start at a multiple of {promises['alignment']} bytes"
    if not promises["overlaps_itself"] and overlaps_itself(array.shape, array.strides):
        return "has elements that share memory"
    return None
