import os
import subprocess
import sys

import pytest

import tileworkbench as tw
from tileworkbench import cli, toolchain

SCRIPT = """\
import os, sys; os.chdir(os.sep)
import cuda.tile as ct
import numpy as np
from cuda.tile.compilation import export_kernel
from beside import AMOUNT

@ct.kernel
def größe(x):
\tct.store(x, (0,), ct.load(x, (0,), (SIZE,)) + AMOUNT)

if __name__ == "__main__":
\tx = np.zeros(4, "f4")
\tfor SIZE in 4, 3:
\t\tct.launch(None, (1,), größe, (x,))
\t\tprint(ct.__name__, x.sum(), sys.argv[1:])
"""


def test_run_takes_a_script_as_people_save_it_and_shows_errors_without_the_compiler(tmp_path):
    script = tmp_path / "my script.py"
    script.write_text(SCRIPT, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "beside.py").write_text("AMOUNT = 2")
    command = [sys.executable, "-m", "tileworkbench", "run", script.name, "--help", "a b"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.stdout == "tileworkbench.tile 8.0 ['--help', 'a b']\n" and result.returncode == 1
    assert "TileTypeError" in result.stderr and "line 9" in result.stderr and "line 14" in result.stderr
    assert result.stderr.count('File "') == result.stderr.count("my script.py")


def test_a_process_that_the_script_spawns_gets_our_language(tmp_path):
    (tmp_path / "parent.py").write_text(
        "import multiprocessing, subprocess, sys\n"
        "import cuda.tile as ct\n"
        "from cuda.tile.compilation import export_kernel\n"
        "if __name__ == '__main__':\n"
        "    subprocess.run([sys.executable, '-c', 'import cuda.tile as ct; print(ct.__name__)'])\n"
        "    multiprocessing.get_context('spawn').Process().start()\n"
        "else:\n"
        "    print(ct.__name__, export_kernel.__module__)\n"
    )
    output = subprocess.check_output([sys.executable, "-m", "tileworkbench", "run", tmp_path / "parent.py"])
    assert output.split() == [b"tileworkbench.tile", b"tileworkbench.tile", b"tileworkbench.tile.compilation"]


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("run --no-planing a.py", "did you mean --no-planning?"),
        ("run --size=3 a.py", "a script's own go after its name."),
        ("tutorials --no-opn", "did you mean --no-open?"),
    ],
)
def test_a_mistyped_flag_gets_one_sentence(capsys, words, advice):
    with pytest.raises(SystemExit, match="2"):
        cli.main(words.split())
    [sentence] = capsys.readouterr().err.splitlines()
    assert sentence.endswith(advice)


def test_run_names_a_missing_script(capsys):
    assert cli.main(["run", "absent.py"]) == 2
    assert "there is no file absent.py" in capsys.readouterr().err


@pytest.mark.toolchain
def test_doctor_on_a_working_toolchain(capsys):
    cli.main(["doctor"])
    report = capsys.readouterr().out
    assert "ok      toolchain  tileiras 13." in report and "ok      kernel" in report


def test_doctor_says_what_to_do(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(toolchain.tools, "find_program", lambda name: None)
    monkeypatch.setattr(sys, "platform", "linux")
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILEWORKBENCH_CACHE_DIR", str(tmp_path / "file"))
    assert cli.main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "pip install 'nvidia-cuda-tileiras" in report and "Set TILEWORKBENCH_CACHE_DIR" in report
    # Without tileiras, a GPU still has our own back end.
    assert f"A test kernel ran on the {'GPU' if tw.device() == 'cuda' else 'interpreter'}" in report


def test_tutorials_are_copied_and_opened_and_edits_are_kept(tmp_path, monkeypatch):
    course, folder, opened = tmp_path / "course", tmp_path / "my course", []
    course.mkdir()
    for name in ("01_first.ipynb", "02_second.ipynb"):
        (course / name).write_text("original")
    monkeypatch.setattr(cli.tutorials, "source", lambda: course)
    monkeypatch.setattr(os, "execv", lambda program, command: opened.append(command[1:]))
    monkeypatch.chdir(tmp_path)

    assert cli.main(["tutorials", str(folder), "--no-open"]) == 0 and not opened
    (folder / "01_first.ipynb").write_text("edited")
    (folder / "02_second.ipynb").unlink()
    cli.main(["tutorials", str(folder), "--port=9999"])
    assert [path.read_text() for path in sorted(folder.iterdir())] == ["edited", "original"]
    assert opened == [["-m", "jupyterlab", "01_first.ipynb", "--port=9999"]] and folder.samefile(".")
