"""How long the workbench takes to import, each time in a new Python process whose own start is left out."""

import statistics
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
MODULES = ("tileworkbench", "tileworkbench.tile", "numpy")
RUNS = 9


def seconds(module):
    code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT))


def main():
    print(f"{'import':20} {'median':>8} {'least':>8} {'most':>8}   (ms; {RUNS} runs after one to warm up)")
    for module in MODULES:
        times = [seconds(module) * 1e3 for _ in range(RUNS + 1)][1:]
        print(f"{module:20} {statistics.median(times):8.1f} {min(times):8.1f} {max(times):8.1f}")


if __name__ == "__main__":
    main()
