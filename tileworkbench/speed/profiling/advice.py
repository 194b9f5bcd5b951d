"""Tries suggestions. Each is compiled, held against the unchanged launch's result, and timed beside it."""

import contextlib
import dataclasses
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking import Criteria, expected_of
from tileworkbench.checking.effects import effects_of
from tileworkbench.compiler import Compilation
from tileworkbench.display.text import first_line
from tileworkbench.runtime import sandbox
from tileworkbench.speed.checked_search import Checked, WrongResult
from tileworkbench.speed.entrant import Entrant
from tileworkbench.speed.search import Candidate, device_of, every, search
from tileworkbench.speed.timer import Call
from tileworkbench.speed.work import work_of

from .advice_code import Caller
from .estimates import stays_inside
from .evidence import Evidence, Trial
from .suggestions import Suggestion, suggestions

UNCHANGED = Suggestion("no change")
TOO_PLAIN = "these values cannot check it; profile with random ones"


def _is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is all one value, or mostly NaN."""
    values = tensor.float() if tensor.element_size() == 1 else tensor
    return bool((values == values[(0,) * values.ndim]).all() or 2 * values.isnan().sum() > values.numel())


class _Variants(Checked):
    """A launch whose arrays are ours, changed by one suggestion at a time."""

    def __init__(self, launch: runtime.Launch) -> None:
        super().__init__(device_of(launch.args))
        self.launch, effects = launch, effects_of(launch)
        for name in set(effects.written) - set(effects.read):  # or a candidate would find the answer there
            launch.tensors[name].zero_()
        result = sandbox.run(launch.kernel, launch.grid, launch.args)
        outputs = {name: result.tensors[name] for name in effects.written}
        self.expected = expected_of(outputs, Criteria(partial=True))
        inputs = [launch.tensors[name] for name in effects.read if name not in effects.written]
        self.shows_little = any(
            group and all(map(_is_plain, group))
            for group in ([x for x in tensors if x.numel() > 1] for tensors in (inputs, outputs.values()))
        )
        """Whether a kernel that computes something else might give the same result."""

    def _scope(self, suggestion: Suggestion) -> contextlib.AbstractContextManager[None]:
        return runtime.compile_options(**suggestion.options, fallback=False)

    def _arguments(self, suggestion: Suggestion) -> tuple[Any, ...]:
        given = dict(zip(self.launch.kernel.parameter_names, self.launch.args))
        remade = {name: remake(given[name]) for name, (remake, _) in suggestion.layouts.items()}
        return tuple((given | remade | dict(suggestion.constants)).values())

    def _suits(self, changed: runtime.Launch) -> bool:
        """One that skips part of its input may be right by luck, as a maximum over half a row often is."""
        return (
            stays_inside(effects_of(changed).outline)
            and work_of([changed]).bytes >= work_of([self.launch]).bytes
        )

    def compile(self, candidate: Candidate) -> list[Compilation]:
        candidate.kernel = self.launch.kernel.replace_hints(**candidate.config.hints)
        with self._scope(candidate.config):
            return [runtime.compile(candidate.kernel, self._arguments(candidate.config))]

    def enter(self, candidate: Candidate) -> Entrant:
        """Takes the smallest grid that gives the right result."""
        suggestion, arguments = candidate.config, self._arguments(candidate.config)
        with self._scope(suggestion):
            launches = (runtime.prepare(candidate.kernel, grid, arguments) for grid in suggestion.grids)
            grids = [each.grid for each in launches if self._suits(each)]
            if suggestion.grids and not grids:
                raise WrongResult("no grid suits it")
            *others, last = [candidate.grid] if candidate.grid else grids or [self.launch.grid]
            for candidate.grid in others:
                with contextlib.suppress(runtime.KernelFault):
                    entrant = Entrant.of_launch(candidate.kernel, candidate.grid, arguments, self.expected)
                    if not entrant.problem:
                        return entrant
            candidate.grid = last
            return Entrant.of_launch(candidate.kernel, last, arguments, self.expected)

    def timed(self, candidate: Candidate) -> Call:
        call = super().timed(candidate)

        def run() -> None:
            with self._scope(candidate.config):
                call.run()

        return dataclasses.replace(call, run=run)


def _problem(candidate: Candidate) -> str:
    if candidate.error:
        return "another result" if isinstance(candidate.error, WrongResult) else first_line(candidate.error)
    return "" if candidate.samples else "interrupted"


def try_suggestions(launch: runtime.Launch, evidence: Evidence, caller: Caller) -> Evidence:
    """`evidence` with its trials, fastest first. `launch` must have arrays of its own."""
    if not effects_of(launch).written:
        return _noted(evidence, "it writes nothing that could be checked")
    variants = _Variants(launch)
    ideas = [UNCHANGED, *suggestions(launch, evidence)]
    unchecked = [each for each in ideas if each.constants and variants.shows_little]
    ideas = [each for each in ideas if each not in unchecked]
    unchanged, *tried = search(variants, every(ideas), len(ideas), quiet=True).candidates
    if not unchanged.samples:
        return _noted(evidence, f"the unchanged launch gives {_problem(unchanged)} when it is repeated")
    trials = [
        Trial(
            each.config.change,
            caller.code(each.config, each.grid),
            each.seconds,
            unchanged.seconds / each.seconds,
        )
        if each.samples
        else Trial(each.config.change, "", problem=_problem(each))
        for each in tried
    ]
    if unchecked:
        trials.append(Trial("other tile sizes", "", problem=TOO_PLAIN))
    return dataclasses.replace(evidence, trials=sorted(trials, key=lambda trial: -(trial.gain or 0)))


def _noted(evidence: Evidence, reason: str) -> Evidence:
    return dataclasses.replace(evidence, notes=[*evidence.notes, f"There is no advice, as {reason}."])
