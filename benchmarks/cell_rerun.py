"""How long a re-run of an unchanged `%%tile` cell takes to show its report, timing apart.

A real Jupyter kernel runs each tested cell once, then several times more with `--no-timing`. The clock
runs from the request until the verdict arrives, and until the cell ends with its explorer and plots.

With `--against`, a second kernel does the same in another checkout. The two warm up together, and then take
turns, so that only one is at work while the clock runs.
"""

import argparse
import contextlib
import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jupyter_client.manager import KernelManager

CHECKOUT = Path(__file__).parents[1]
CELLS = {
    path.stem: "%%tile --no-timing\n" + path.read_text()
    for path in sorted((CHECKOUT / "tests" / "notebook" / "cells").glob("*.py"))
}


def run(client, code):
    """Seconds until the first output, and until the end."""
    arrivals = []

    def note(message):
        if message["msg_type"] == "display_data":
            arrivals.append(time.perf_counter())

    start = time.perf_counter()
    reply = client.execute_interactive(code, output_hook=note, allow_stdin=False)["content"]
    if reply["status"] != "ok":
        raise SystemExit("\n".join(reply["traceback"]))
    end = time.perf_counter()
    return min(arrivals, default=end) - start, end - start


@contextlib.contextmanager
def kernel_in(checkout):
    manager = KernelManager()
    paths = [str(checkout.resolve()), *filter(None, [os.environ.get("PYTHONPATH")])]
    manager.start_kernel(cwd=checkout, env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)})
    client = manager.client()
    try:
        client.start_channels()
        yield client
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def warm_up(client):
    client.wait_for_ready()
    for code in ("%load_ext tileworkbench\nimport torch", *CELLS.values()):
        run(client, code)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--reruns", type=int, default=5)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(kernel_in(each)) for each in (CHECKOUT, options.against) if each]
        with ThreadPoolExecutor() as pool:
            list(pool.map(warm_up, clients))
        titles = ["verdict", "all", *["its verdict", "its all", "ratio", "ratio"] * bool(options.against)]
        print(f"{'cell':12}", *(f"{title:>11}" for title in titles), f"  (s; median of {options.reruns})")
        for name, cell in CELLS.items():
            rounds = [[t for client in clients for t in run(client, cell)] for _ in range(options.reruns)]
            medians = list(map(statistics.median, zip(*rounds)))
            ratios = [ours / theirs for ours, theirs in zip(medians, medians[2:])]
            print(f"{name:12}", *(f"{figure:11.3f}" for figure in (*medians, *ratios)), flush=True)


if __name__ == "__main__":
    main()
