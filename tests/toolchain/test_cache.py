import concurrent.futures
import os

import pytest

from tileworkbench.toolchain import cache


@pytest.fixture(autouse=True)
def entries(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWORKBENCH_CACHE_DIR", str(tmp_path))
    return tmp_path / "cubins"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_entry_is_a_miss_and_can_be_replaced(entries, damage):
    cache.store("key", b"payload")
    (path,) = entries.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert cache.load("key") is None
    cache.store("key", b"payload")
    assert cache.load("key") == b"payload"


def test_the_least_recently_used_entries_go_first(entries, monkeypatch):
    monkeypatch.setenv("TILEWORKBENCH_CACHE_MB", "1")
    for age, key in enumerate("abc"):
        cache.store(key, bytes(300_000))
        os.utime(entries / f"{key}.entry", (age, age))
    cache.load("a")
    cache.store("d", bytes(300_000))
    assert sorted(path.stem for path in entries.iterdir()) == ["a", "c", "d"]


def test_readers_see_whole_entries_while_others_write_and_evict(monkeypatch):
    monkeypatch.setenv("TILEWORKBENCH_CACHE_MB", "0.3")

    def churn(worker):
        for i in range(40):
            cache.store(str(i % 5), bytes([i % 5]) * 100_000)
            key = (i + worker) % 5
            assert cache.load(str(key)) in (None, bytes([key]) * 100_000)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))


def test_a_cache_that_cannot_be_written_is_skipped(entries):
    entries.write_text("a file where the folder should be")
    cache.store("key", b"payload")
    assert cache.load("key") is None
