"""Skips tests whose hardware or tools are missing, seeds the property tests, and keeps the cache apart."""

import os
import signal
import tempfile

# Tests run side by side, where the spinning thread pools of NumPy and torch only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

import tileworkbench as tw
from tileworkbench import toolchain

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell starts background jobs with SIGINT ignored, and some tests interrupt themselves.
signal.signal(signal.SIGINT, signal.default_int_handler)

_cache = tempfile.TemporaryDirectory(prefix="tileworkbench-tests-")
os.environ.setdefault("TILEWORKBENCH_CACHE_DIR", _cache.name)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and tw.device() != "cuda":
        pytest.skip("needs a supported GPU and the toolchain")
    if item.get_closest_marker("toolchain") and not toolchain.available():
        pytest.skip("needs NVIDIA's tileiras")
