"""Numbers, errors and tables as plain text."""

from collections.abc import Sequence


def time_unit(seconds: float) -> tuple[float, str]:
    """The unit that suits a time, and how many of it make a second."""
    if 0 < seconds < 1e-7:
        return 1e9, "ns"
    return (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")


def duration(seconds: float) -> str:
    scale, unit = time_unit(seconds)
    value = seconds * scale
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def rate(per_second: float, unit: str) -> str:
    scale, prefix = next(
        (s, p) for s, p in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (0, "")) if per_second >= s
    )
    return f"{float(f'{per_second / (scale or 1):.3g}'):g} {prefix}{unit}/s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('ch', 'ss')) else 's'}"


def first_line(error: BaseException) -> str:
    """An error in one line, for a list of cases."""
    text = getattr(error, "message", None) or str(error)
    loc = getattr(error, "loc", None)
    return (
        f"{type(error).__name__}: {text.strip().partition(chr(10))[0]}{f' (line {loc.line})' if loc else ''}"
    )


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows as aligned lines. Columns that are empty below their heading are left out."""
    columns = [column for column in zip(*rows) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in zip(*columns)
    ]
