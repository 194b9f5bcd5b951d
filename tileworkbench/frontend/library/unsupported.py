"""cuTile's names for multi-GPU multicast and foreign pointers, which exist only to say they are missing."""

from typing import Any, NoReturn

from ...ir.errors import TileUnsupportedFeatureError
from ..values import Array
from .declare import Function, pure_builtin


def _missing(name: str, feature: str) -> Function:
    def refuse(cx: Any, *args: Any, **kwargs: Any) -> NoReturn:
        raise TileUnsupportedFeatureError(f"{name} is not supported: tileworkbench has no {feature}")

    return pure_builtin(refuse, name=name, doc=f"Not supported: tileworkbench has no {feature}.")


_MULTICAST, _FOREIGN = "multi-GPU multicast", "foreign pointers"
_UPDATES = [f"multicast_atomic_store_{kind}" for kind in ("add", "max", "min", "and", "or", "xor")]
NAMES = {
    **{
        name: _missing(name, _MULTICAST)
        for name in (
            "MulticastArray",
            "multicast_array_from_torch_symmetric_memory",
            "multicast_store",
            *_UPDATES,
        )
    },
    "foreign_pointer_dtype": _missing("foreign_pointer_dtype", _FOREIGN),
}
for _name, _member in {
    "from_foreign": staticmethod(_missing("Array.from_foreign", _FOREIGN)),
    "foreign_pointer": property(_missing("Array.foreign_pointer", _FOREIGN)),
}.items():
    setattr(Array, _name, _member)
