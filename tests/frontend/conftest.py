"""Runs a few lines as the body of a kernel."""

import itertools
import linecache
import textwrap

import numpy as np
import pytest

import tileworkbench.tile as ct

_numbers = itertools.count()


def _define(source, **names):
    file = f"<kernel {next(_numbers)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"ct": ct, "__name__": "example", **names}
    exec(compile(source, file, "exec"), namespace)
    return namespace


@pytest.fixture
def define():
    """Executes source whose functions can be compiled, and gives its namespace."""
    return lambda source, **names: _define(textwrap.dedent(source), **names)


@pytest.fixture
def printed(capsys):
    """What a kernel body prints. It may use `vector` (0 to 9), `matrix` (0 to 15) and the scalar `n` (3)."""

    def run(body, **names):
        source = "@ct.kernel\ndef example(vector, matrix, n):\n" + textwrap.indent(
            textwrap.dedent(body), "    "
        )
        arrays = np.arange(10, dtype=np.int32), np.arange(16, dtype=np.int32).reshape(4, 4)
        ct.launch(None, (1,), _define(source, **names)["example"], (*arrays, 3))
        return capsys.readouterr().out.strip()

    return run
