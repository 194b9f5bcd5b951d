"""Skips tests whose hardware or tools are missing, and seeds the property tests."""

import importlib.util
import shutil

import pytest
from hypothesis import settings

import tileworkbench as tw

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and tw.device() != "cuda":
        pytest.skip("needs a supported GPU and the toolchain")
    if item.get_closest_marker("toolchain") and not (
        shutil.which("tileiras") or importlib.util.find_spec("nvidia")
    ):
        pytest.skip("needs NVIDIA's tileiras")
