import io
import sys
from types import SimpleNamespace

from tileworkbench.runtime.progress import Progress


def count(**options):
    with Progress(**options) as progress:
        progress.show(1, 4, "compiling")


def test_a_cell_shows_progress_and_ends_empty(monkeypatch):
    lines = []
    line = SimpleNamespace(update=lambda bundle, raw: lines.append(bundle["text/plain"]))
    display = SimpleNamespace(display=lambda *args, **options: line)
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=True), display=display)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    count(quiet=True)
    assert not lines
    count()
    assert any("██████ " in line and "1/4 compiling" in line for line in lines) and lines[-1] == ""


def test_a_log_file_gets_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    count()
    assert not sys.stderr.getvalue()
