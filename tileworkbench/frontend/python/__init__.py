"""Walks a kernel's Python once, evaluating what is known and emitting IR for the rest."""

from . import contexts, expressions, statements
from .calls import call, inline_kernel

# The walker finds each kind of node's handler in these modules.
__all__ = ["call", "contexts", "expressions", "inline_kernel", "statements"]
