"""`tw.debug`: a run with every check on, of one launch or of all that a host function makes."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import runtime
from ..display.results import reported
from ..runtime import prepare
from ..runtime.sandbox import Replay
from .blocks import Blocks, block_numbers
from .checker import Checker
from .findings import Report
from .host_functions import each_launch, split_call
from .limits import MAX_ITERATIONS, Transcript, deadline, time_limit, timed_out
from .waivers import Waivers


@reported
def debug(
    kernel: Any,
    grid: Sequence[Any] | None = None,
    args: Sequence[Any] | None = None,
    *,
    blocks: Blocks = None,
    max_iterations: int | None = MAX_ITERATIONS,
    waive: int | Iterable[int] = (),
    timeout: float | None = None,
) -> Report:
    """Runs a kernel on the interpreter with every check on, and reports each cause of trouble once.

    Call it as `debug(kernel, grid, args)`, or as `debug(function, args)` to check every launch that a host
    function makes. It works on copies of the arguments, which may be on the CPU or the GPU. For a large grid,
    `blocks` picks some: a list of block numbers or coordinates, or how many to spread over the grid. A
    `while` loop that passes `max_iterations` counts as endless. Findings on the lines in `waive`, or on a
    line with the comment `# tw: waive`, do not count. `timeout` is the seconds that one launch may take, by
    default the cell's limit.

    >>> import numpy as np, tileworkbench as tw, tileworkbench.tile as ct
    >>> @ct.kernel
    ... def total(x, out):
    ...     ct.store(out, (0,), ct.sum(ct.load(x, (0,), (32,)), keepdims=True))
    >>> report = tw.debug(total, (1,), (np.ones(20), np.zeros(1)))
    >>> [finding.kind for finding in report.findings]
    ['undefined-padding']
    """
    waivers, seconds = Waivers(waive), time_limit(timeout)

    def check(launch: runtime.Launch) -> Report:
        return _check(launch, blocks, max_iterations, waivers, seconds)

    function, grid, args = split_call("tw.debug", kernel, grid, args)
    return check(prepare(kernel, grid, args)) if function is None else _check_function(function, args, check)


def debug_launch(launch: runtime.Launch, *, blocks: Blocks = None, waive: int | Iterable[int] = ()) -> Report:
    """What `debug` reports for a launch that is about to run."""
    return _check(launch, blocks, MAX_ITERATIONS, Waivers(waive), time_limit(None))


def _check(
    launch: runtime.Launch,
    blocks: Blocks,
    max_iterations: int | None,
    waivers: Waivers,
    seconds: float | None,
) -> Report:
    chosen = block_numbers(launch.grid, blocks)
    replay, printed = Replay(launch), Transcript()
    context = replay.context(output=printed.add, max_iterations=max_iterations, deadline=deadline(seconds))
    checker = Checker(launch.compilation.tile_stages[0].function, replay.values, context, waivers)
    stopped = ""
    try:
        findings = checker.run(chosen)
    except TimeoutError:
        findings, stopped = checker.findings(), f"The run was stopped at its time limit of {seconds:g} s"
        if all(finding in waivers for finding in findings):
            raise timed_out(
                launch.compilation, seconds, "check fewer blocks (blocks=8, or %%tile --blocks 8)"
            ) from None
    return Report(
        launch.compilation.name,
        [finding for finding in findings if finding not in waivers],
        context.size if chosen is None else len(chosen),
        context.size,
        printed.text(),
        [finding for finding in findings if finding in waivers],
        stopped=stopped,
    )


class _Harmful(BaseException):
    """Ends a host function before a launch that would fault, hang or do what is undefined."""


def _check_function(
    function: Callable[..., Any], args: Sequence[Any], check: Callable[[runtime.Launch], Report]
) -> Report:
    reports: list[Report] = []

    def before(launch: runtime.Launch) -> None:
        reports.append(check(launch))
        if reports[-1].harmful:
            raise _Harmful

    with contextlib.suppress(_Harmful):
        each_launch(function, args, before)
    return Report.joined(reports)
