"""A bounded disk cache. Entries appear atomically and carry a checksum, so writers need no lock."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs

DEFAULT_MEGABYTES = 1024
_CHECKSUM_BYTES = 32
_TRIMS_PER_FILL = 32
_written_since_trim: dict[Path, float] = {}


def directory() -> Path:
    return Path(os.environ.get("TILEWORKBENCH_CACHE_DIR") or platformdirs.user_cache_dir("tileworkbench"))


def _limit() -> float:
    text = os.environ.get("TILEWORKBENCH_CACHE_MB") or str(DEFAULT_MEGABYTES)
    try:
        return float(text) * 2**20
    except ValueError:
        raise ValueError(f"TILEWORKBENCH_CACHE_MB must be a number of megabytes, not {text!r}.") from None


def make_key(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _path(key: str) -> Path:
    return directory() / "cubins" / f"{key}.entry"


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def load(key: str) -> bytes | None:
    """What was stored under `key`; None if nothing was, or if it has been damaged."""
    try:
        entry = _path(key).read_bytes()
    except OSError:
        return None
    payload = entry[_CHECKSUM_BYTES:]
    if entry[:_CHECKSUM_BYTES] != _checksum(key, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(_path(key))
    return payload


def store(key: str, payload: bytes) -> None:
    """Keeps `payload` if it can: a full or read-only disk costs time later, not the result now."""
    _write(_path(key), _checksum(key, payload) + payload)


def source_file(text: str) -> Path:
    """A file that holds `text`, for tools that read source from the disk. It ages like an entry."""
    path = _path(make_key(text)[:16]).with_suffix(".py")
    _write(path, text.encode(errors="replace"))
    return path


def _write(path: Path, payload: bytes) -> None:
    limit = _limit()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".entry", delete=False) as draft:
            draft.write(payload)
        os.replace(draft.name, path)
        # Listing a large cache is slow, so it happens at a process's first write and then now and again.
        slack = limit / _TRIMS_PER_FILL
        written = _written_since_trim.get(path.parent, slack) + len(payload)
        if written >= slack:
            _trim(path.parent, limit - slack)
            written = 0
        _written_since_trim[path.parent] = written


def _trim(folder: Path, limit: float) -> None:
    """Keeps the most recently used entries that fit. Drafts of writers that died age out too."""
    entries = []
    for path in (*folder.glob("*.entry"), *folder.glob("*.py")):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > limit:
            path.unlink(missing_ok=True)
