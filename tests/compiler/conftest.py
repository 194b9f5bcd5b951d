import shlex

import pytest

from tileworkbench import runtime, toolchain


@pytest.fixture
def through_tileiras():
    with runtime.compile_options(backend="tileiras", fallback=False):
        yield


@pytest.fixture
def tileiras(tmp_path, monkeypatch):
    """Wraps tileiras in some shell code, with an empty cache. Returns a function that counts its runs."""
    real, wrapper, log = toolchain.find_assembler().path, tmp_path / "bin" / "tileiras", tmp_path / "runs"
    wrapper.parent.mkdir()
    log.touch()
    monkeypatch.setenv("TILEWORKBENCH_CACHE_DIR", str(tmp_path / "a cache"))
    monkeypatch.setenv("TILEWORKBENCH_TILEIRAS", str(wrapper))

    def install(code=""):
        on_assembly = f'if [ "$1" != --version ]; then echo >> {shlex.quote(str(log))}\n{code}\nfi'
        wrapper.write_text(f'#!/bin/sh\n{on_assembly}\nexec {shlex.quote(real)} "$@"\n')
        wrapper.chmod(0o755)
        return lambda: len(log.read_text())

    return install


@pytest.fixture
def define(tmp_path):
    """Runs source as a file of the given name, and returns its namespace."""

    def run(source, name="kernels.py"):
        path, namespace = tmp_path / name, {}
        path.write_text(source)
        exec("import tileworkbench.tile as ct", namespace)
        exec(compile(source, str(path), "exec"), namespace)
        return namespace

    return run
