"""Times switching stage in the explorer, for a kernel of over 5,000 ops. Needs Chromium and no GPU.

Python's figures are CPU time. In a notebook each pane is made once: the IR in the background as soon as the
pointer enters the explorer, and the hex view when it is first chosen.

Run: python benchmarks/explorer.py
"""

import shutil
import statistics
import time
from itertools import pairwise

import numpy as np
from playwright.sync_api import Page, sync_playwright

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import explorer
from tileworkbench.explorer.records import to_json

ROUNDS = 3

# Clicks a stage, and waits until its listing is in the document and the frame after that is painted.
SWITCH = """async (name) => {
    const pane = document.querySelector(".twx-pane");
    const start = performance.now();
    document.querySelector(`.twx-stage[data-stage="${name}"]`).click();
    do await new Promise(requestAnimationFrame); while (pane.dataset.stage !== name);
    await new Promise((resolve) => setTimeout(resolve));
    return performance.now() - start;
}"""


@ct.kernel
def unrolled(x, out):
    tile = ct.load(x, (ct.bid(0),), (128,))
    total = tile
    for _ in ct.static_iter(range(1700)):
        total = ct.maximum(total * tile + tile, tile) - total
    ct.store(out, (ct.bid(0),), total)


def report(what: str, milliseconds: list[float]) -> None:
    print(f"{what}: median {statistics.median(milliseconds):.0f} ms, slowest {max(milliseconds):.0f} ms")


def time_switches(what: str, page: Page, names: list[str]) -> None:
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def busy() -> float:
        metrics = session.send("Performance.getMetrics")["metrics"]
        return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    elapsed, marks = [], [busy()]
    for name in names:
        elapsed.append(page.evaluate(SWITCH, name))
        marks.append(busy())
    report(f"Browser, {what}, click to paint", elapsed)
    report("  of which the page's own CPU time", [after - before for before, after in pairwise(marks)])


def main() -> None:
    arrays = np.ones(1024, np.float32), np.ones(1024, np.float32)
    compilation = tw.compile(unrolled, arrays, arch="sm_90")
    sizes = [len(stage.function.ops) for stage in compilation.stages]
    print(f"{min(sizes):,} to {max(sizes):,} ops in each of {len(sizes)} stages")

    start = time.process_time()
    view = explorer.Explorer(compilation).workspace.views[0]
    print(f"Making the widget: {(time.process_time() - start) * 1000:.0f} ms")
    first_times = {}
    for stage in view.stages:
        if stage.kind in ("ir", "bytecode") and stage.name != view.opening:
            start = time.process_time()
            to_json(view.pane(stage.name))
            first_times[stage.name] = (time.process_time() - start) * 1000
    print(f"Python, making the hex view once: {first_times.pop('bytecode'):.0f} ms")
    report("Python, making an IR pane once", list(first_times.values()))

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": 1200, "height": 700})
        page.set_content(explorer.page(view))
        page.wait_for_selector(".twx-pane .twx-row")
        names = [stage.name for stage in view.stages] * ROUNDS
        time_switches("full listing", page, names)
        page.locator(".twx-source .twx-row", has_text="ct.maximum").click()
        page.keyboard.press("d")
        time_switches("diff with a selection", page, names)
        browser.close()


if __name__ == "__main__":
    main()
