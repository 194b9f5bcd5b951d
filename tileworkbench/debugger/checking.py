"""`tw.debug`."""

from collections.abc import Iterable, Sequence
from typing import Any

from .checker import Checker
from .findings import Report
from .trial import MAX_ITERATIONS, Block, Trial


def debug(
    kernel: Any,
    grid: Sequence[int],
    args: Sequence[Any],
    *,
    blocks: int | Iterable[Block] | None = None,
    max_iterations: int | None = MAX_ITERATIONS,
) -> Report:
    """Runs a kernel on the interpreter with every check on, and reports each cause of trouble once.

    It works on copies of the arguments, which may be on the CPU or the GPU. For a large grid, `blocks`
    picks some: a list of block numbers or coordinates, or how many to spread over the grid. A `while`
    loop that passes `max_iterations` counts as endless.

    >>> import numpy as np, tileworkbench as tw, tileworkbench.tile as ct
    >>> @ct.kernel
    ... def total(x, out):
    ...     ct.store(out, (0,), ct.sum(ct.load(x, (0,), (32,)), keepdims=True))
    >>> report = tw.debug(total, (1,), (np.ones(20), np.zeros(1)))
    >>> [finding.kind for finding in report.findings]
    ['undefined-padding']
    """
    trial = Trial(kernel, grid, args)
    chosen = trial.numbers(blocks)
    printed: list[str] = []
    findings = Checker(trial.function, trial.values, trial.context(printed.append, max_iterations)).run(
        chosen
    )
    checked = trial.size if chosen is None else len(chosen)
    return Report(trial.name, findings, checked, trial.size, "".join(printed))
