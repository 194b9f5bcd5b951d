"""Tile IR bytecode, versions 13.1 to 13.5: IR to bytes and back, with the byte range of every field."""

from .cursor import BytecodeError, Field
from .reader import Module, pair_ops, read
from .writer import write

__all__ = ["BytecodeError", "Field", "Module", "pair_ops", "read", "write"]
