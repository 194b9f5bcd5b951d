"""Compiling in the places where people do: under IPython's timing magics, and in forked processes."""

import os
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct

SESSION = """
from IPython import InteractiveShell
shell = InteractiveShell.instance()
def run(cell):
    shell.run_cell(cell, store_history=True).raise_error()
run("import numpy as np, tileworkbench.tile as ct; out = np.zeros(3, np.int32)")
for slot, magic in enumerate(["%%time", "%%time", "%%capture\\n%%prun"]):
    run(f"{magic}\\n\\n@ct.kernel\\ndef k(out, slot):\\n    ct.scatter(out, slot, {slot + 5})\\nk{slot} = k")
run("for slot, k in enumerate([k0, k1, k2]): ct.launch(None, (1,), k, (out, slot))")
run("print(out)")
"""


def test_kernels_defined_under_timing_magics_keep_their_own_source(tmp_path):
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", SESSION], capture_output=True, text=True, env=environment)
    assert done.stdout.splitlines()[-1] == "[5 6 7]", done.stdout + done.stderr


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_compilation_can_compile():
    inside, forked = threading.Event(), threading.Event()

    @ct.kernel
    def waits(out):
        ct.static_eval((inside.set(), forked.wait(30))[1])

    @ct.kernel
    def fills(out):
        ct.scatter(out, 0, 7)

    out = np.zeros(1, np.int32)
    tw.compile(fills.replace_hints(), (out,))
    (thread := threading.Thread(target=tw.compile, args=(waits, (out,)))).start()
    inside.wait(30)
    if not (child := os.fork()):
        try:
            signal.alarm(20)
            ct.launch(None, (1,), fills, (out,))
        finally:
            os._exit(int(out[0]))
    forked.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
