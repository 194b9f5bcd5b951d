"""Names for values and functions that are the same in every process, and that JSON can hold."""

import enum
import math
from collections.abc import Callable
from typing import Any


def plain(value: Any) -> Any:
    """`value` as a number, a string, None or a list of those. A dtype, enum or function gives its name."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if type(value).__module__ == "numpy" and hasattr(value, "item"):
        value = value.item()
    if value is None or isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if type(value).__repr__ is object.__repr__:
        raise TypeError(f"A {type(value).__name__} cannot be stored: use numbers, strings, dtypes or tuples.")
    return str(value).removeprefix("torch.").replace("bool_", "bool")


def is_constant(value: Any) -> bool:
    """Whether `value` cannot change, and `plain` says all there is to it."""
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    simple = value is None or isinstance(value, int | float | str | enum.Enum)
    return simple or type(value).__name__ in ("dtype", "DType", "LanguageName")


def identity(function: Callable[..., Any]) -> str:
    """A function's name. Those that one factory makes are told apart by the values that they close over."""
    captured = []
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            value = cell.cell_contents
        except ValueError:  # not bound yet, as a decorated function's own name is
            continue
        if is_constant(value) or hasattr(value, "__qualname__"):
            captured.append(f"{name}={plain(value)}")
    return function.__qualname__.replace("<locals>.", "") + (f"[{', '.join(captured)}]" if captured else "")
