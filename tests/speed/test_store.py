"""The file of tuned settings."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tileworkbench.speed import store
from tileworkbench.standalone import tunings


def entry(*key, device="H100", **fields):
    case = {"function": "f", "device": device, "dtypes": ["float32"], "key": list(key)}
    return case | {"source": "abc", "settings": {"TILE": 1}, "microseconds": 1.0} | fields


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tunings.json"


def test_version_1_is_read(path):
    path.write_bytes(
        b'\xef\xbb\xbf{"format": "tileworkbench tunings", "version": 1, "entries": [\r\n'
        b'{"function": "f", "device": "H100", "dtypes": ["float32"], "key": [8], "source": "abc", '
        b'"settings": {"TILE": 1}, "microseconds": 1, "note": "kept"}]}'
    )
    store.save(path, entry(4))
    assert tunings.read(path) == [entry(4), entry(8, note="kept")]


def test_writers_at_once_lose_nothing_and_readers_see_whole_files(path):
    def write_and_read(size):
        store.save(path, entry(size))
        return entry(size) in tunings.read(path)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(write_and_read, range(12)))
    assert len(tunings.read(path)) == 12 and len(path.read_text().splitlines()) == 14


def test_an_interrupted_write_leaves_the_old_file(path, monkeypatch):
    store.save(path, entry(1))

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "fsync", interrupt)
        store.save(path, entry(2))
    assert tunings.read(path) == [entry(1)] and not list(path.parent.glob("*draft"))
    store.save(path, entry(1, source="new"))
    assert tunings.read(path) == [entry(1, source="new")]


GOOD = tunings.to_text([entry(1)])


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "not valid JSON"),
        (GOOD[:-20], "not valid JSON at line 2"),
        (GOOD.replace("\n", "\n<<<<<<< HEAD\n", 1), "merge conflict at line 2"),
        ("\xff\xfe\xfa", "not text"),
        ("[]", "not a file of tuned settings"),
        (GOOD.replace('"version": 1', '"version": 2'), "format version 2.*upgrade tileworkbench"),
        (GOOD.replace('"version": 1', '"version": "one"'), "format version 'one'.*repair it"),
        (GOOD.replace(json.dumps({"TILE": 1}), "null"), "no valid 'settings' in entry 1"),
    ],
)
def test_a_damaged_file_is_named_and_kept(path, text, message):
    path.write_text(text, encoding="latin-1")
    with pytest.raises(tunings.DamagedTunings, match=message):
        store.save(path, entry(2))
    assert path.read_text(encoding="latin-1") == text


def test_the_nearest_entry_has_equal_flags_and_prefers_this_gpu_then_any():
    entries = [entry(64, True), entry(1024, True), entry(256, False), entry(300, True, device="interpreter")]
    assert tunings.nearest(entries, entry(300, True)) == entry(1024, True)
    assert tunings.nearest(entries, entry(200, True, device="A100")) == entry(64, True)
    assert tunings.nearest(entries, entry(1, False)) == entry(256, False)
    assert tunings.nearest(entries, entry(256, 0)) is None
