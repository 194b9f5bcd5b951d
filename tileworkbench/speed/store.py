"""Writes tuned settings to their file, beside other writers and in spite of interrupts."""

import os
import shutil
from pathlib import Path

from filelock import FileLock

from tileworkbench.standalone import tunings
from tileworkbench.standalone.tunings import Entry


def save(path: Path, entry: Entry) -> None:
    """Adds an entry, in place of any for the same case. A damaged file raises `DamagedTunings`.

    Writers take turns, and each reads the file anew. The new text replaces the file in one step, so readers
    need no lock, and a writer that dies leaves the old file whole.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    with FileLock(path.with_name(f".{path.name}.lock")):
        kept = [old for old in tunings.read(path) if tunings.case_text(old) != tunings.case_text(entry)]
        try:
            with draft.open("w", encoding="utf-8", newline="\n") as file:
                file.write(tunings.to_text([*kept, entry]))
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
