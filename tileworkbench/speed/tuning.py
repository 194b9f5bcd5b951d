"""`tw.tune`: searches one kernel's tile sizes, hints and back end for the fastest candidate that is right."""

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tileworkbench import runtime
from tileworkbench.checking import Criteria, bound, expected_of
from tileworkbench.checking.references import Expected, required_parameters
from tileworkbench.compiler import Compilation
from tileworkbench.display.results import reported
from tileworkbench.language.hints import KernelHints
from tileworkbench.speed.checked_search import Checked, Tuning
from tileworkbench.speed.entrant import Entrant, Zero, names_to_zero, refuse_circular
from tileworkbench.speed.launch_code import CallSite
from tileworkbench.speed.search import Candidate, device_of
from tileworkbench.speed.space import Config, Space
from tileworkbench.speed.timer import Call

HINTS = tuple(field.name for field in dataclasses.fields(KernelHints))
OPTIONS = ("backend", "fast_math", "planning")
"""The options of `tw.compile_options` that a space may name."""


class _OneKernel(Checked):
    def __init__(
        self, kernel: Any, grid: Any, args: Any, reference: Any, criteria: Criteria, zero: Zero, first: Config
    ) -> None:
        self.kernel, self.grid, self.args, self.zero = kernel, grid, args, zero
        self.reference, self.criteria = reference, criteria
        arguments = self.arguments(first)
        super().__init__(device_of(arguments))
        self.expected = self._expected(arguments)

    def arguments(self, config: Config) -> tuple[Any, ...]:
        """A tuple of `args` may leave out the searched ones, or hold any value for them."""
        if callable(self.args):
            return tuple(config.given_to(self.args))
        names, args = self.kernel.parameter_names, self.args
        fixed = names if len(args) == len(names) else [name for name in names if name not in config]
        if len(args) != len(fixed):
            raise TypeError(
                f"{self.kernel.name} needs {len(fixed)} arguments ({', '.join(fixed)}), not {len(args)}."
            )
        values = dict(zip(fixed, args)) | config
        return tuple(values[name] for name in names)

    def among(self, config: Config, names: Sequence[str]) -> dict[str, Any]:
        """The settings with these names, unless the kernel has parameters of those names."""
        return {
            n: value for n, value in config.items() if n in names and n not in self.kernel.parameter_names
        }

    def _scope(self, candidate: Candidate) -> contextlib.AbstractContextManager[None]:
        options = self.among(candidate.config, OPTIONS)
        if options.get("backend"):
            options["fallback"] = False  # or the time would be another back end's
        return runtime.compile_options(**options) if options else contextlib.nullcontext()

    def _expected(self, arguments: Sequence[Any]) -> Expected:
        return expected_of(bound(self.reference, self.kernel, arguments), self.criteria)

    def compile(self, candidate: Candidate) -> list[Compilation]:
        config = candidate.config
        candidate.kernel = self.kernel.replace_hints(**self.among(config, HINTS))
        candidate.grid = config.given_to(self.grid) if callable(self.grid) else self.grid
        with self._scope(candidate):
            return [runtime.compile(candidate.kernel, self.arguments(config))]

    def enter(self, candidate: Candidate) -> Entrant:
        arguments = self.arguments(candidate.config)
        varies = callable(self.args) and callable(self.reference) and required_parameters(self.reference)
        expected = self._expected(arguments) if varies else self.expected
        with self._scope(candidate):
            launch = runtime.prepare(candidate.kernel, candidate.grid, arguments)
            refuse_circular(bound(self.reference, self.kernel, arguments), expected, [launch])
            return Entrant.of_launch(candidate.kernel, candidate.grid, arguments, expected, self.zero)

    def timed(self, candidate: Candidate) -> Call:
        call = super().timed(candidate)

        def run() -> None:
            with self._scope(candidate):
                call.run()

        return dataclasses.replace(call, run=run)


class _Watched(Config):
    """Notes which of its settings are read."""

    def __getitem__(self, name: str) -> Any:
        vars(self).setdefault("read", set()).add(name)
        return super().__getitem__(name)


def _refuse_unused(kernel: Any, grid: Any, space: Space, first: Config) -> None:
    """A setting that nothing reads is a misspelling."""
    watched = _Watched(first)
    with contextlib.suppress(Exception):  # the search reports it with that candidate
        watched.given_to(grid)
    parameters = kernel.parameter_names
    for name in space.choices.keys() - {*parameters, *HINTS, *OPTIONS, *vars(watched).get("read", ())}:
        raise ValueError(
            f"{name!r} is neither a parameter ({', '.join(parameters)}), a hint ({', '.join(HINTS)}), "
            f"an option ({', '.join(OPTIONS)}) nor read by the grid's function."
        )


@reported
def tune(
    kernel: Any,
    grid: Sequence[int] | Callable[..., Sequence[int]],
    args: Sequence[Any] | Callable[..., Sequence[Any]],
    space: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    reference: Any,
    *,
    where: Callable[..., Any] | None = None,
    trials: int | None = None,
    zero: Zero = (),
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    compare: Callable[[Any, Any], Any] | None = None,
    timeout: float | None = None,
    guard: bool = True,
    flush_l2: bool = True,
    quiet: bool = False,
) -> Tuning:
    """Searches a kernel's tile sizes and hints, and keeps the fastest candidate that matches `reference`.

    `space` maps the kernel's parameters, the hints of `@ct.kernel`, "backend" or settings of the grid to the
    values to try; or it lists the combinations as dicts. `args` are the arguments, with or without the
    searched ones. `grid`, `args` and `where`, which says whether a candidate is worth trying, may be
    functions of the settings that their parameters name, or of the whole config. With `trials`, only that
    many candidates are tried, each chosen from the times so far.

    Candidates run on copies, in which the arrays of `zero` are zeroed; first in a worker process unless
    `guard` is false, for at most `timeout` seconds. An interrupt returns what was measured. `rtol`, `atol`,
    `partial` and `compare` are those of `tw.check`.

    >>> import torch
    >>> @ct.kernel
    ... def double(x, out, TILE: ct.Constant[int]):
    ...     ct.store(out, (ct.bid(0),), 2 * ct.load(x, (ct.bid(0),), (TILE,)))
    >>> x, out = torch.rand(64), torch.empty(64)
    >>> result = tw.tune(double, lambda TILE: (64 // TILE,), (x, out), {"TILE": [16, 24]}, lambda: 2 * x)
    >>> print(result.code)
    # TILE=16
    ct.launch(None, (4,), double, (x, out, 16))
    """
    if not isinstance(kernel, runtime.Kernel):
        raise TypeError(
            f"tw.tune needs a function decorated with @ct.kernel, not {type(kernel).__name__}. For a "
            "function that launches kernels, use tw.autotune."
        )
    if reference is None:
        raise TypeError(
            "tw.tune checks each candidate, so it needs a reference; ct.tune.exhaustive_search does not."
        )
    criteria, configs = Criteria(rtol, atol, partial, compare), Space(space, where)
    first = configs.first()
    if not callable(args):
        _refuse_unused(kernel, grid, configs, first)
    subject = _OneKernel(kernel, grid, args, reference, criteria, zero, first)
    options = {"timeout": timeout, "guard": guard, "flush_l2": flush_l2, "quiet": quiet}
    result = subject.tune(kernel.name, configs, trials, **options)
    if winner := result.winner:
        arguments = subject.arguments(winner.config)
        arrays = {name: array.owner for name, array in runtime.bind(kernel, arguments).named_arrays()}
        site = CallSite(sys._getframe(2), kernel, args)  # past the frame of `reported`
        result.code = site.code(
            winner, arguments, subject.among(winner.config, OPTIONS), names_to_zero(zero, arrays)
        )
    return result
