"""cuTile's bridge to JAX, whose names exist only to say that it is missing."""

from typing import Any, NoReturn

from ..ir.errors import TileUnsupportedFeatureError

__all__ = ["InputOutput", "OutputPlaceholder", "cutile_call"]


def cutile_call(*args: Any, **kwargs: Any) -> NoReturn:
    """Not supported: tileworkbench has no JAX bridge."""
    raise TileUnsupportedFeatureError(
        "The JAX bridge is not supported: launch with ct.launch, on torch, CuPy or NumPy arrays"
    )


InputOutput = OutputPlaceholder = cutile_call
