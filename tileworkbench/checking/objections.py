"""What can be said against an output, apart from its wrong elements."""

from typing import NamedTuple

UNWRITTEN = "elements that no block wrote"


class Objection(NamedTuple):
    """`problem` is a few words that hold no figure, and `line` explains it.

    A `fatal` one fails the check, and any other makes it suspect. With no `problem`, it is only a remark.
    """

    problem: str
    line: str
    fatal: bool = False
    explains: bool = False
    """Whether a doubt is worth showing beside a failure too, as a likely cause."""
