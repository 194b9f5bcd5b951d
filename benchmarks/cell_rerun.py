"""How long a re-run of an unchanged `%%tile` cell takes to show its report, timing apart.

A real Jupyter kernel runs each tested cell once, then several times more with `--no-timing`. The clock
runs from the request until the verdict arrives, and until the cell ends with its explorer and plots.
"""

import statistics
import time
from pathlib import Path

from jupyter_client.manager import start_new_kernel

CHECKOUT = Path(__file__).parents[1]
RERUNS = 5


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


def main():
    manager, client = start_new_kernel(cwd=CHECKOUT)
    try:
        run(client, "%load_ext tileworkbench\nimport torch")
        print(f"{'cell':12} {'first run':>10} {'verdict':>10} {'all':>10}   (s; median of {RERUNS})")
        for path in sorted((CHECKOUT / "tests" / "notebook" / "cells").glob("*.py")):
            cell = "%%tile --no-timing\n" + path.read_text()
            _, first = run(client, cell)
            verdict, whole = map(statistics.median, zip(*(run(client, cell) for _ in range(RERUNS))))
            print(f"{path.stem:12} {first:10.2f} {verdict:10.2f} {whole:10.2f}")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


if __name__ == "__main__":
    main()
