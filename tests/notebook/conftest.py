"""An IPython shell in this process, with `%%tile` loaded, and a cell to start from."""

import contextlib
import io
import json
import re
import sys
from dataclasses import dataclass

import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

DOUBLE = """\
import numpy as np

@ct.kernel
def double(x, out):
    tile = ct.load(x, (ct.bid(0),), (8,))
    ct.store(out, (ct.bid(0),), tile * 2)

x = np.arange(20, dtype=np.float32)
out = np.zeros_like(x)
ct.launch(None, (3,), double, (x, out))
tw.check(out, lambda: x * 2)
"""


@dataclass
class Ran:
    """What a cell showed. `text` and `html` are the verdict's last state; `printed` has any traceback."""

    outputs: list
    printed: str
    error: BaseException | None
    value: object

    @property
    def _verdict(self):
        return [output for output in self.outputs if "tileworkbench" in (output.metadata or {})][-1]

    @property
    def text(self):
        return self._verdict.data["text/plain"]

    @property
    def html(self):
        return self._verdict.data["text/html"]

    @property
    def run(self):
        return json.loads(self._verdict.metadata["tileworkbench"])

    @property
    def shown(self):
        return [output.data for output in self.outputs if not output.update]


@pytest.fixture
def double():
    """A body that passes. Under a `%%tile` line, its store is on line 7 and its check on line 12."""
    return DOUBLE


@pytest.fixture(scope="package")
def shell(tmp_path_factory):
    main = sys.modules["__main__"]
    config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"colors": "nocolor"}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    shell.run_line_magic("load_ext", "tileworkbench")
    yield shell
    InteractiveShell.clear_instance()
    sys.modules["__main__"] = main


@pytest.fixture
def run(shell):
    def run(cell, cell_id=None):
        printed = io.StringIO()
        with (
            capture_output(stdout=False, stderr=False) as captured,
            contextlib.redirect_stdout(printed),
            contextlib.redirect_stderr(printed),
        ):
            result = shell.run_cell(cell, store_history=True, cell_id=cell_id)
        text = re.sub(r"\x1b\[[\d;]*m", "", printed.getvalue())
        return Ran(captured.outputs, text, result.error_in_exec or result.error_before_exec, result.result)

    return run
