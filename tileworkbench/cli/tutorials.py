"""`tileworkbench tutorials`: the course, copied to where it can be edited."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent


def source() -> Path:
    """Inside the wheel, or beside the package in a checkout."""
    return _PACKAGE / "tutorials" if (_PACKAGE / "tutorials").is_dir() else _PACKAGE.parent / "notebooks"


def main(folder: Path, *, open_lab: bool, lab_options: Sequence[str]) -> int:
    if lab_options and not open_lab:
        print(f"tileworkbench tutorials: {lab_options[0]} is not an option with --no-open.", file=sys.stderr)
        return 2
    kept = []

    def copy_new(original: str, copy: str) -> None:
        if os.path.lexists(copy):
            kept.append(copy)
        else:
            shutil.copyfile(original, copy)

    try:
        ignore = shutil.ignore_patterns(".*", "__pycache__", "*.cfg")
        shutil.copytree(source(), folder, ignore=ignore, copy_function=copy_new, dirs_exist_ok=True)
    except OSError as error:
        print(
            f"tileworkbench tutorials: cannot copy to {folder} ({error}); name another folder.",
            file=sys.stderr,
        )
        return 1
    notebooks = sorted(path.name for path in source().glob("*.ipynb"))
    note = f"; {len(kept)} files that were already there are left as they were" * bool(kept)
    print(f"{len(notebooks)} tutorials are in {folder}{note}.", flush=True)
    if open_lab:
        os.chdir(folder)
        os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *notebooks[:1], *lab_options])
    return 0
