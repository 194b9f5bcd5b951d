"""`tw.tune`: searches tile sizes and hints for the fastest candidate that is right."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tileworkbench import runtime
from tileworkbench.checking.history import Run, recorded, unobserved
from tileworkbench.checking.judging import Expected, given_tolerance
from tileworkbench.checking.poisoned_runs import (
    bound,
    check_run,
    expected_of,
    poisoned_launch,
    require_kernel,
)
from tileworkbench.checking.tensors import arrays_in
from tileworkbench.checking.undo import Snapshot, required_parameters
from tileworkbench.display.results import Shown
from tileworkbench.display.text import counted, duration, first_line, table
from tileworkbench.display.tuning_map import tuning_map
from tileworkbench.language.hints import KernelHints
from tileworkbench.speed.search import FINALISTS, Candidate, search
from tileworkbench.speed.timer import Call, describe_method
from tileworkbench.speed.timings import sample_fields

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HINTS = tuple(field.name for field in dataclasses.fields(KernelHints))
SHOWN = 5
"""How many of the fastest candidates the summary lists."""


class Config(dict[str, Any]):
    """A candidate's settings, as `config["TILE"]` or `config.TILE`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{name!r} is not searched; the space has {', '.join(self)}.")
        return self[name]

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.items())


class WrongResult(Exception):
    """A candidate whose output differs from the reference."""


@dataclass(repr=False, eq=False)
class Tuning(Shown):
    """The result of `tw.tune`. `code` is the winner's launch, to paste."""

    name: str
    device: str
    candidates: list[Candidate]
    interrupted: bool
    method: str
    code: str = ""

    @property
    def ranked(self) -> list[Candidate]:
        """The right candidates, fastest first."""
        return sorted((c for c in self.candidates if c.samples), key=lambda candidate: candidate.seconds)

    @property
    def winner(self) -> Candidate | None:
        """The fastest right candidate, with its `config`, `kernel`, `grid` and `seconds`."""
        return next(iter(self.ranked), None)

    @property
    def best(self) -> Config | None:
        return self.winner.config if self.winner else None

    @property
    def failures(self) -> list[Candidate]:
        """The candidates that did not compile, faulted or were wrong, each with its `error`."""
        return [candidate for candidate in self.candidates if candidate.error]

    @property
    def headline(self) -> str:
        outcome = ": interrupted" if self.interrupted else "" if self.winner else ": no candidate is right"
        return f"Tuning of {self.name}{outcome}"

    def details(self) -> list[str]:
        ranked, failures = self.ranked, self.failures
        untried = len(self.candidates) - len(ranked) - len(failures)
        tally = f"{counted(len(self.candidates), 'candidate')}: {len(ranked)} right, {len(failures)} skipped"
        lines = [tally + (f", {untried} not tried." if untried else ".")]
        if self.device == "cpu":
            lines.append("Interpreter time, on the CPU: this ranking says nothing about a GPU.")
        rows = [["fastest", "median", "quartiles"]]
        for candidate in ranked[:SHOWN]:
            assert candidate.samples
            spread = f"{duration(candidate.samples.low)} to {duration(candidate.samples.high)}"
            rows.append([str(candidate.config), duration(candidate.seconds), spread])
        lines += table(rows)
        lines += [f"Skipped {candidate.config}: {_reason(candidate)}" for candidate in failures[: 4 * SHOWN]]
        if len(failures) > 4 * SHOWN:
            lines.append(f"... and {len(failures) - 4 * SHOWN} more, in .failures.")
        return [*lines, "", *self.code.splitlines()] if self.code else lines

    def records(self) -> list[dict[str, Any]]:
        """A flat dict for each candidate: its settings, its `status` and its times."""
        device = "interpreter" if self.device == "cpu" else self.device
        return [
            {
                **c.config,
                "status": _status(c),
                "device": device,
                **sample_fields(c.samples),
                "problem": _reason(c),
            }
            for c in self.candidates
        ]

    def figure(self) -> "Figure | None":
        """A heat map of every candidate's time."""
        cells = [(c.config, c.seconds if c.samples else _status(c)) for c in self.candidates]
        return tuning_map(cells, self.device == "cpu", self.method) if self.winner else None


def _status(candidate: Candidate) -> str:
    if candidate.error:
        return "wrong" if isinstance(candidate.error, WrongResult) else "failed"
    return "ok" if candidate.samples else "not tried"


def _reason(candidate: Candidate) -> str:
    if isinstance(candidate.error, WrongResult):
        return f"wrong result: {candidate.error}"
    return first_line(candidate.error) if candidate.error else ""


def _configs(space: Any) -> list[Config]:
    if isinstance(space, Mapping):
        choices = [
            list(v) if hasattr(v, "__iter__") and not isinstance(v, str) else [v] for v in space.values()
        ]
        space = [dict(zip(space, values)) for values in itertools.product(*choices)]
    configs = list(space)
    if not configs or not all(isinstance(config, Mapping) and config for config in configs):
        raise ValueError(
            'The space needs a candidate: give a dict such as {"TILE": [64, 128]}, or a list of dicts.'
        )
    return [Config(config) for config in configs]


def _for_config(source: Any, config: Config) -> Any:
    """A value, or what a function gives for the settings that it names, or else for the whole config."""
    if not callable(source):
        return source
    names = required_parameters(source)
    return source(**{name: config[name] for name in names}) if set(names) <= config.keys() else source(config)


def _arguments(kernel: Any, args: Any, config: Config) -> tuple[Any, ...]:
    """The arguments of a candidate. A tuple may leave out the searched ones, or hold any value for them."""
    if callable(args):
        return tuple(_for_config(args, config))
    names = kernel.parameter_names
    fixed = names if len(args) == len(names) else [name for name in names if name not in config]
    if len(args) != len(fixed):
        raise TypeError(f"{kernel.name} needs {len(fixed)} arguments ({', '.join(fixed)}), not {len(args)}.")
    values = dict(zip(fixed, args)) | config
    return tuple(values[name] for name in names)


def _code(kernel: Any, winner: Candidate, variables: Mapping[str, Any]) -> str:
    """The winner's launch, in the names of the caller's own variables."""
    known = {id(value): name for name, value in variables.items() if not name.startswith("_")}
    chosen = {hint: getattr(winner.kernel.hints, hint) for hint in HINTS}
    hints = ", ".join(
        f"{hint}={value!r}" for hint, value in chosen.items() if value != getattr(kernel.hints, hint)
    )
    name = known.get(id(kernel), kernel.name)
    arguments = [
        known.get(id(arg), p) if any(arrays_in(arg)) else repr(arg)
        for p, arg in zip(kernel.parameter_names, winner.make_args())
    ]
    lines = [f"# {winner.config}"]
    lines += [f"tuned_{name} = {name}.replace_hints({hints})"] if hints else []
    listed = ", ".join(arguments) + ("," if len(arguments) == 1 else "")
    lines.append(f"ct.launch(None, {tuple(winner.grid)}, {'tuned_' if hints else ''}{name}, ({listed}))")
    return "\n".join(lines)


def _timed_call(candidate: Candidate) -> Call:
    """A launch on copies, which are put back before each run if it works in place."""
    args, snapshot = runtime.copy_arguments(candidate.make_args()), Snapshot()

    def launch() -> None:
        runtime.launch(None, candidate.grid, candidate.kernel, args)

    def save_updated(observed: Any) -> None:
        run = Run.of(observed)
        for name in run.updated:
            snapshot.add(run.arrays[name])

    with recorded(), runtime.observe(save_updated):
        launch()
    return Call(launch, snapshot.restore)


def tune(
    kernel: Any,
    grid: Sequence[int] | Callable[..., Sequence[int]],
    args: Sequence[Any] | Callable[..., Sequence[Any]],
    space: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    reference: Any,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    timeout: float | None = None,
    guard: bool = True,
    flush_l2: bool = True,
    quiet: bool = False,
) -> Tuning:
    """Searches a kernel's tile sizes and hints, and keeps the fastest candidate that matches `reference`.

    `space` maps the kernel's parameters, or the hints of `@ct.kernel`, to the values to try; or it lists the
    combinations as dicts. `args` are the arguments, with or without the searched ones. `grid`, and `args`
    too, may be a function, of the settings that its parameters name or of the whole config. Candidates run on
    copies, first in a worker process unless `guard` is false, for at most `timeout` seconds. An interrupt
    returns what was measured. `rtol`, `atol` and `partial` are those of `tw.check`.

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
    require_kernel(kernel, "tw.tune")
    if reference is None:
        raise TypeError(
            "tw.tune checks each candidate, so it needs a reference; ct.tune.exhaustive_search does not."
        )
    given, configs, parameters = given_tolerance(rtol, atol), _configs(space), kernel.parameter_names
    if not callable(args):
        for name in {name for config in configs for name in config}.difference(parameters, HINTS):
            raise ValueError(
                f"{name!r} is neither a parameter ({', '.join(parameters)}) nor a hint ({', '.join(HINTS)})."
            )
    first_args = _arguments(kernel, args, configs[0])
    expected: list[Expected] = []

    def build(config: Config) -> tuple[Any, Any, Callable[[], Sequence[Any]]]:
        hints = {name: config[name] for name in config if name in HINTS and name not in parameters}
        return (
            kernel.replace_hints(**hints),
            _for_config(grid, config),
            lambda: _arguments(kernel, args, config),
        )

    def verify(candidate: Candidate) -> None:
        own = candidate.make_args()
        run = poisoned_launch(candidate.kernel, candidate.grid, runtime.copy_arguments(own), partial)
        if callable(args) and callable(reference) and required_parameters(reference):
            expected[0] = expected_of(bound(reference, kernel, own), [run], given, partial)
        check = check_run(run, expected[0])
        if not check:
            raise WrongResult(check.details()[0])

    expected.append(expected_of(bound(reference, kernel, first_args), (), given, partial))
    del first_args
    with unobserved():
        options: dict[str, Any] = {"timeout": timeout, "guard": guard, "flush_l2": flush_l2, "quiet": quiet}
        candidates, device, interrupted = search(configs, build, verify, _timed_call, **options)
    result = Tuning(kernel.name, device, candidates, interrupted, "")
    if (winner := result.winner) and winner.samples:
        caller: Any = inspect.currentframe()
        result.code = _code(kernel, winner, {**caller.f_back.f_globals, **caller.f_back.f_locals})
        result.method = describe_method(device, len(winner.samples.times), flush_l2=flush_l2)
        if len(result.ranked) > FINALISTS:
            result.method += f" All but the fastest {FINALISTS} were timed briefly, one by one."
    return result
