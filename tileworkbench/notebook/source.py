"""A cell's text, kept where the compiler and tracebacks look for source."""

from __future__ import annotations

from dataclasses import dataclass

from tileworkbench.ir.location import register_cell

BYTE_ORDER_MARK = "\ufeff"


def clean(text: str) -> str:
    """Pasted text as Python would read it from a file: no byte-order mark, and plain newlines."""
    return text.removeprefix(BYTE_ORDER_MARK).replace("\r\n", "\n").replace("\r", "\n")


def unindent(text: str) -> str:
    """Code that was pasted indented, moved to the margin. Its comments may start anywhere."""
    lines = text.split("\n")
    first = next((line for line in lines if line.strip() and not line.lstrip().startswith("#")), "")
    margin = first.removesuffix(first.lstrip())
    return "\n".join(line.removeprefix(margin) for line in lines)


@dataclass(frozen=True)
class CellSource:
    """A cell's body. Line numbers are the cell's own, so the body starts at `first_line`."""

    file: str
    body: str
    first_line: int
    python: str
    """What is run: the body as plain Python, below as many blank lines as precede it in the cell."""

    @staticmethod
    def register(body: str, *, label: str, first_line: int = 1, python: str | None = None) -> CellSource:
        """Give a body a file name under which its source is found."""
        above = "\n" * (first_line - 1)
        python = above + (body if python is None else python)
        file = register_cell(label, above + body, python)
        return CellSource(file, body, first_line, python)
