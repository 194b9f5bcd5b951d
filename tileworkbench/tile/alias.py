"""Lets programs written for cuTile import our language under its name."""

import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from . import private_names

_THEIRS = "cuda.tile"
_OURS = "tileworkbench.tile"
_SUBMODULES = ("", ".compilation", ".tune")  # .jax loads JAX, so it is left for Python to find
# Programs also import public names, such as RoundingMode, from the private modules that define them.
_DEFINING_MODULES = ("_by_target", "_datatype", "_exception", "_memory_model", "_numeric_semantics", "_stub")
_PRIVATE_MODULES = ("_bytecode", "_bytecode.version", "_cext", "_compile", "_execution")


def install() -> None:
    """Make `import cuda.tile` give our language from now on."""
    for suffix in _SUBMODULES:
        sys.modules[_THEIRS + suffix] = importlib.import_module(_OURS + suffix)
    sys.modules.update({f"{_THEIRS}.{name}": sys.modules[_THEIRS] for name in _DEFINING_MODULES})
    sys.modules.update({f"{_THEIRS}.{name}": private_names for name in _PRIVATE_MODULES})
    vars(_parent_package())["tile"] = sys.modules[_THEIRS]


@contextmanager
def as_cuda_tile() -> Iterator[None]:
    """Make `import cuda.tile` give our language, then put back whatever it meant before."""
    hidden = _remove_modules()
    parent = _parent_package()
    previous = vars(parent).get("tile")
    install()
    try:
        yield
    finally:
        _remove_modules()
        sys.modules.update(hidden)
        if previous is None:
            vars(parent).pop("tile", None)
        else:
            vars(parent)["tile"] = previous


def _remove_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name == _THEIRS or name.startswith(_THEIRS + ".")]
    return {name: sys.modules.pop(name) for name in names}


def _parent_package() -> ModuleType:
    """The `cuda` namespace package, or an empty one where no NVIDIA wheel is installed."""
    if "cuda" not in sys.modules and importlib.util.find_spec("cuda") is None:
        sys.modules["cuda"] = ModuleType("cuda")
        sys.modules["cuda"].__path__ = []
    return importlib.import_module("cuda")
