"""Hints to the back end that a kernel carries, and values that depend on the target."""

import dataclasses
import re
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class ByTarget(Generic[T]):
    """A hint with one value for each GPU architecture, and optionally a `default` for the others.

    >>> occupancy = ct.ByTarget(sm_90=2, sm_100=4, default=1)
    >>> occupancy.select("sm_90"), occupancy.select("sm_80")
    (2, 1)
    >>> @ct.kernel(occupancy=occupancy)
    ... def nothing():
    ...     pass
    """

    def __init__(self, *, default: T | None = None, **by_target: T) -> None:
        for arch in by_target:
            if not re.fullmatch(r"sm_\d+", arch):
                raise ValueError(f"'{arch}' is not a GPU architecture; write it like sm_90 or sm_120.")
        self.default = default
        self.by_target = by_target

    def select(self, arch: str | None) -> T | None:
        """The value for `arch`, else the default, else None."""
        return self.by_target.get(arch or "", self.default)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ByTarget) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.default, frozenset(self.by_target.items())))

    def __repr__(self) -> str:
        entries = self.by_target if self.default is None else {**self.by_target, "default": self.default}
        return f"ByTarget({', '.join(f'{arch}={value!r}' for arch, value in entries.items())})"


Hint = int | ByTarget[int] | None

_ALLOWED = {
    "num_ctas": ((1, 2, 4, 8, 16), "a power of 2 from 1 to 16"),
    "occupancy": (range(1, 33), "from 1 to 32"),
    "opt_level": (range(4), "from 0 to 3"),
    "num_worker_warps": ((1, 2, 4, 8, 16, 32), "a power of 2 from 1 to 32"),
}


@dataclass(frozen=True)
class KernelHints:
    """The options of `@ct.kernel`. None leaves the choice to the planner and the back end."""

    num_ctas: Hint = None
    occupancy: Hint = None
    opt_level: Hint = 3
    num_worker_warps: Hint = None

    def __post_init__(self) -> None:
        for name, (allowed, wording) in _ALLOWED.items():
            hint = getattr(self, name)
            for value in (hint.default, *hint.by_target.values()) if isinstance(hint, ByTarget) else (hint,):
                if value is not None and not hasattr(value, "__index__"):
                    raise TypeError(f"{name} must be an integer, not {value!r}.")
                if value is not None and value not in allowed:
                    raise ValueError(f"{name} must be {wording}, not {value}.")

    def replace(self, **hints: Any) -> "KernelHints":
        for name in hints.keys() - _ALLOWED.keys():
            raise TypeError(f"'{name}' is not a kernel hint; the hints are {', '.join(_ALLOWED)}.")
        return dataclasses.replace(self, **hints)

    def select(self, arch: str | None) -> dict[str, int]:
        """The hints that have a value on `arch`."""
        values = {
            name: hint.select(arch) if isinstance(hint, ByTarget) else hint
            for name, hint in vars(self).items()
        }
        return {name: int(value) for name, value in values.items() if value is not None}
