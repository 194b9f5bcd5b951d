"""The IR that every stage shares: Tile IR one to one, plus a few surface ops."""

from . import ops, thread_ops, types
from .builder import Builder
from .core import Block, Function, Op, Value, make_op
from .location import Loc
from .spec import OpSpec, Trait
from .verifier import verify
from .version import Version

__all__ = [
    "Block", "Builder", "Function", "Loc", "Op", "OpSpec", "Trait", "Value", "Version",
    "make_op", "ops", "thread_ops", "types", "verify",
]  # fmt: skip
