"""The built wheel, installed in a fresh environment and used from outside the checkout with no Node."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tileworkbench import toolchain

pytestmark = pytest.mark.xdist_group("wheel")

CHECKOUT = Path(__file__).parents[2]
EXTENSIONS = Path("share/jupyter/labextensions")
SCRIPT = """\
import numpy as np
import cuda.tile as ct

@ct.kernel
def double(x, out):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (4,)) * 2)

x, out = np.arange(6, dtype=np.float32), np.zeros(6, np.float32)
ct.launch(None, (2,), double, (x, out))
print(out)
"""
SESSION = """\
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

shell = InteractiveShell.instance()
with capture_output() as shown:
    shell.run_cell("%load_ext tileworkbench").raise_error()
    shell.run_cell("%%tile --no-timing\\n" + sys.argv[1] + "tw.check(out, x * 2)").raise_error()
tw, names = shell.user_ns["tw"], shell.user_ns
tw.compile(names["double"], (names["x"], names["out"])).save("page.html")
outputs = [each.data for each in shown.outputs]
session = {"file": tw.__file__, "assembler": tw.toolchain.available(), "outputs": outputs}
print(json.dumps(session, default=len))
"""


class Installation:
    """A virtual environment that holds only the wheel, and borrows the dependencies from this one."""

    def __init__(self, root, wheel):
        self.prefix, self.home = root / "environment", root / "my work"
        self.home.mkdir()
        self.wheel = wheel
        venv.create(self.prefix, symlinks=True)
        pip = [sys.executable, "-m", "pip", "--python", self.prefix / "bin" / "python"]
        subprocess.run([*pip, "install", "--no-deps", "--no-index", self.wheel], check=True)
        self.nvidia, others = root / "NVIDIA's", root / "others"
        for entry in Path(sysconfig.get_path("purelib")).iterdir():
            if "tileworkbench" not in entry.name:
                folder = self.nvidia if entry.name.startswith(("cuda", "nvidia")) else others
                folder.mkdir(exist_ok=True)
                (folder / entry.name).symlink_to(entry)
        [packages] = self.prefix.glob("lib/python*/site-packages")
        (packages / "dependencies.pth").write_text(str(others))
        shutil.copytree(sys.prefix / EXTENSIONS / "anywidget", self.prefix / EXTENSIONS / "anywidget")

    def run(self, program, *args, check=True, nvidia=True):
        environment = {"PATH": str(self.prefix / "bin"), "HOME": str(self.home), "OMP_NUM_THREADS": "1"}
        if nvidia:
            environment["PYTHONPATH"] = str(self.nvidia)
        done = subprocess.run(
            [program, *args], cwd=self.home, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done


@pytest.fixture(scope="module")
def installed(tmp_path_factory, wheel):
    return Installation(tmp_path_factory.mktemp("installed"), wheel)


def test_the_wheel_holds_every_source_and_asset(installed):
    sources = {
        path.relative_to(CHECKOUT).as_posix()
        for path in (CHECKOUT / "tileworkbench").rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(installed.wheel) as wheel:
        assert sources <= set(wheel.namelist())


def test_importing_loads_nothing_heavy(installed):
    loaded = installed.run("python", "-c", "import sys, tileworkbench; print(*sys.modules)").stdout.split()
    assert not {"numpy", "torch", "IPython", "cuda", "matplotlib"} & set(loaded)


@pytest.mark.parametrize("nvidia", [True, False], ids=["as installed", "without NVIDIA's wheels"])
def test_the_magic_shows_a_verdict_and_the_explorer(installed, nvidia):
    session = json.loads(installed.run("python", "-c", SESSION, SCRIPT, nvidia=nvidia).stdout)
    assert session["assembler"] == toolchain.available() or not nvidia
    assert Path(session["file"]).is_relative_to(installed.prefix)
    assert any(each["text/plain"].startswith("PASSED") for each in session["outputs"])
    assert any("application/vnd.jupyter.widget-view+json" in each for each in session["outputs"])
    page = (installed.home / "page.html").read_text()
    assert "<script" in page and "<style" in page and "double" in page


def test_jupyterlab_finds_the_extension(installed):
    listing = installed.run("python", "-m", "jupyterlab.labextensions", "list")
    [line] = [line for line in (listing.stdout + listing.stderr).splitlines() if "tileworkbench-lab" in line]
    assert "enabled" in line and "OK" in line
    folder = installed.prefix / EXTENSIONS / "tileworkbench-lab"
    assert (
        folder / json.loads((folder / "package.json").read_text())["jupyterlab"]["_build"]["load"]
    ).is_file()
    assert (installed.prefix / "etc/jupyter/jupyter_server_config.d/tileworkbench.json").is_file()


def test_run_executes_a_cutile_script(installed):
    (installed.home / "my kernel.py").write_text(SCRIPT)
    assert installed.run("tileworkbench", "run", "my kernel.py").stdout == "[ 0.  2.  4.  6.  8. 10.]\n"


def test_doctor_finds_the_extension_and_runs_a_kernel(installed):
    lines = installed.run("tileworkbench", "doctor", check=False).stdout.splitlines()
    assert [line.split()[0] for line in lines if line.split()[1] in ("extension", "kernel")] == ["ok"] * 3


def test_tutorials_are_copied_out(installed):
    installed.run("tileworkbench", "tutorials", "my course", "--no-open")
    copies = {path.name: path.read_bytes() for path in (installed.home / "my course").glob("*.ipynb")}
    assert copies and copies == {path.name: path.read_bytes() for path in CHECKOUT.glob("notebooks/*.ipynb")}
