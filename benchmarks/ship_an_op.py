"""From the tutorial's notebook to a trained model: tunes, exports, and runs where there is no workbench.

    python benchmarks/ship_an_op.py FOLDER

It needs a GPU. The clean environment links to this one's torch, cuda-bindings and what those two require.
"""

import importlib.metadata
import json
import shutil
import subprocess
import sys
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement

NOTEBOOK = Path(__file__).parents[1] / "notebooks" / "13_shipping_an_op.ipynb"
TRAINING = Path(__file__).with_name("ship_an_op_training.py")


def required(name, extras=("",)):
    """The installed distributions that `name` needs, and itself."""
    try:
        distribution = importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        return
    yield distribution
    for each in map(Requirement, distribution.requires or ()):
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in extras):
            yield from required(each.name, ("", *each.extras))


def clean_environment(prefix, package):
    venv.create(prefix, symlinks=True, clear=True)
    [site] = prefix.glob("lib/python*/site-packages")
    for distribution in {
        each.name: each for name in ("torch", "cuda-bindings") for each in required(name)
    }.values():
        # `cuda` and `nvidia` are shared with cuTile and the toolchain, so only parts of them are linked.
        depths = {"cuda": 2, "nvidia": 3}
        for top in {Path(*file.parts[: depths.get(file.parts[0], 1)]) for file in distribution.files}:
            if top.parts[0] not in ("..", "__pycache__") and not (site / top).exists():
                (site / top).parent.mkdir(parents=True, exist_ok=True)
                (site / top).symlink_to(distribution.locate_file(top))
    shutil.copytree(package, site / package.name)
    return prefix / "bin" / "python"


def step(name, *command, **options):
    start = time.perf_counter()
    subprocess.run(command, check=True, **options)
    print(f"{name}: {time.perf_counter() - start:.0f} s", flush=True)


def main(folder):
    project = folder / "fused_loss"
    export = ["export", NOTEBOOK, "--output", project, "--only", "linear_cross_entropy", "--force"]
    step("Tuning and export", sys.executable, "-m", "tileworkbench", *export)
    entries = json.loads((project / "fused_loss" / "tunings.json").read_bytes())["entries"]
    assert len(entries) == 10, "Both passes are tuned for five shapes."
    with ThreadPoolExecutor() as pool:  # the tests mostly wait for tileiras, one signature after another
        tests = pool.submit(step, "The package's own tests", sys.executable, "-m", "pytest", "-q", project)
        python = clean_environment(folder / "environment", project / "fused_loss")
        step("Training", python, "-I", TRAINING, cwd=folder)
        tests.result()


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
