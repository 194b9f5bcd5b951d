"""The file of tuned settings: its format, and the choice of an entry from it."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

FORMAT, VERSION = "tileworkbench tunings", 1
INTERPRETER = "interpreter"


class Case(TypedDict):
    """What a function is tuned for. `device` is a GPU's name, or "interpreter"."""

    function: str
    device: str
    dtypes: list[str]
    key: list[Any]


class Entry(Case):
    """The best settings for a case. `source` is a digest of the code that was tuned."""

    source: str
    settings: dict[str, Any]
    microseconds: float
    doubts: NotRequired[list[str]]
    """Why the check of these settings was suspect. Such an entry is never written, nor used from a file."""


_FIELDS: dict[str, Any] = {
    "function": str,
    "device": str,
    "dtypes": list,
    "key": list,
    "source": str,
    "settings": dict,
    "microseconds": int | float,
}


class DamagedTunings(ValueError):
    """A file that cannot be read as tuned settings. It is never written over."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(path, problem)

    def __str__(self) -> str:
        path, problem = self.args
        return f"{path} {problem}. It was left as it is: repair it, or move it away to tune afresh."


class NewerTunings(DamagedTunings):
    """A file that a later release wrote."""

    def __str__(self) -> str:
        path, problem = self.args
        return f"{path} {problem}. It was left as it is: upgrade tileworkbench to use it."


class NotTuned(LookupError):
    """No stored settings suit a call, and tuning is not allowed or found none."""


def read(path: Path) -> list[Entry]:
    """The entries of a file; none if there is no file."""
    try:
        document = json.loads(path.read_bytes())
    except FileNotFoundError:
        return []
    except json.JSONDecodeError as error:
        if "\n<<<<<<< " in "\n" + error.doc:
            raise DamagedTunings(path, f"holds a merge conflict at line {error.lineno}") from None
        raise DamagedTunings(path, f"is not valid JSON at line {error.lineno} ({error.msg})") from None
    except UnicodeDecodeError:
        raise DamagedTunings(path, "is not text") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DamagedTunings(path, "is not a file of tuned settings")
    if (version := document.get("version")) != VERSION:
        kind = NewerTunings if isinstance(version, int) and version > VERSION else DamagedTunings
        raise kind(path, f"has format version {version!r}, and this release reads version {VERSION}")
    if not isinstance(entries := document.get("entries"), list):
        raise DamagedTunings(path, "has no list of entries")
    for number, entry in enumerate(entries, 1):
        for field, kind in _FIELDS.items():
            if not isinstance(entry, dict) or not isinstance(entry.get(field), kind):
                raise DamagedTunings(path, f"has no valid {field!r} in entry {number}")
    return entries


def to_text(entries: Iterable[Entry]) -> str:
    """A line for each entry, in a fixed order, so that a change is a small diff."""
    lines = ",\n".join(f"  {json.dumps(entry)}" for entry in sorted(entries, key=case_text))
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "entries": [\n{lines}\n]}}\n'


def case_text(case: Case) -> str:
    """Equal for equal cases. Unlike in Python, a key of 1 differs from a key of True."""
    return json.dumps([case["function"], case["device"], case["dtypes"], case["key"]])


def describe(case: Case) -> str:
    return f"key {case['key']} and {', '.join(case['dtypes']) or 'no arrays'} on {case['device']}"


def exact(entries: Iterable[Entry], case: Case) -> Entry | None:
    return next((entry for entry in entries if case_text(entry) == case_text(case)), None)


def nearest(entries: Sequence[Entry], case: Case) -> Entry | None:
    """The entry of the same dtypes with the closest sizes: of this device, else of a GPU, else any."""

    def rank(entry: Entry) -> tuple[bool, bool, float]:
        elsewhere = entry["device"] != case["device"]
        return elsewhere, entry["device"] == INTERPRETER, _distance(entry["key"], case["key"])

    suitable = [e for e in entries if e["dtypes"] == case["dtypes"] and rank(e)[-1] < math.inf]
    return min(suitable, key=rank, default=None)


def _distance(one: Any, other: Any) -> float:
    """Sizes are as far apart as their logarithms. Anything else, such as a flag, must be equal."""
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return sum(map(_distance, one, other))
    if all(type(size) in (int, float) and 0 <= size < math.inf for size in (one, other)):
        return abs(math.log2((one + 1) / (other + 1)))
    return 0 if json.dumps(one) == json.dumps(other) else math.inf
