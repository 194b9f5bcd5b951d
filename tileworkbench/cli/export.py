"""`tileworkbench export`: a notebook as a package."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ..ir.errors import TileError


def main(source: Path, folder: Path | None, only: Sequence[str], archs: Sequence[str], force: bool) -> int:
    from .. import exporting  # loads torch and IPython, which the other commands do without
    from ..display.text import counted

    folder = folder or Path(source.stem.lstrip("0123456789_- ") or "kernels")
    try:
        result = exporting.export(source, folder, only=only, archs=archs, force=force)
    except (exporting.ExportError, TileError, ValueError, OSError) as error:
        print(f"tileworkbench export: {error}", file=sys.stderr)
        return 1
    print(f"The package {result.package} is in {folder}, with {', '.join(result.names)}.")
    print(
        f"It has {counted(result.cubins, 'cubin')} and settings for {counted(result.entries, 'tuned case')}."
    )
    print(*result.notes, sep="\n", end="\n" * bool(result.notes))
    return 0
