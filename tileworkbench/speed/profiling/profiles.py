"""`tw.profile`, and what it returns."""

import dataclasses
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tileworkbench import explorer, runtime
from tileworkbench.checking.effects import effects_of
from tileworkbench.compiler import Compilation, Options
from tileworkbench.display.results import Shown, reported
from tileworkbench.runtime import sandbox, scopes
from tileworkbench.runtime.arguments import Slot

from . import evidence as stored
from . import limits, shares, wording
from .advice import try_suggestions
from .advice_code import Caller
from .comparison import Comparison
from .evidence import Evidence, Trial
from .findings import Finding, findings
from .gathering import Gathered, gather
from .records import Record, records, weights

MOST_LAUNCHES = 16
"""How many different launches a profile takes. It holds a copy of the arguments of each."""


@dataclass(repr=False, eq=False)
class Profile(Shown):
    """The result of `tw.profile`. `launches` has the evidence of each kernel and grid.

    `heats` colours the explorer. It is all that a saved or pickled profile lacks.
    """

    kind = "Profile"
    launches: Sequence[Evidence]
    heats: Mapping[Compilation, explorer.Heat] = field(default_factory=dict)

    @property
    def estimated(self) -> bool:
        """Whether the figures by line are estimates, because nothing could be sampled."""
        return any(each.estimated for each in self.launches)

    @property
    def slowest(self) -> Evidence:
        """The launch that takes most time in all. `bound`, `counters` and `seconds` are its own."""
        return max(zip(weights(self.launches), self.launches), key=lambda pair: pair[0])[1]

    @property
    def seconds(self) -> float | None:
        return self.slowest.seconds

    @property
    def bound(self) -> str:
        """A sentence that says what bounds the kernel, and how far it is from that limit."""
        return limits.bound(self.slowest)

    @property
    def counters(self) -> dict[str, float]:
        return self.slowest.counters

    @property
    def findings(self) -> list[Finding]:
        """The causes of lost time, heaviest first. Each has a `kind`, a `line` and a `message`."""
        found = [
            dataclasses.replace(finding, weight=finding.weight * weight)
            for evidence, weight in zip(self.launches, weights(self.launches))
            for finding in findings(evidence)
        ]
        return sorted(found, key=lambda finding: -finding.weight)

    @property
    def advice(self) -> list[Trial]:
        """The suggestions that were right and faster, each with its `change`, `gain` and `code`."""
        trials = (trial for each in self.launches for trial in each.trials)
        return [trial for trial in trials if (trial.gain or 0) >= wording.WORTHWHILE]

    def records(self, by: str = "line") -> list[Record]:
        """A flat dict for each "line", "op" or "instruction", with its `line`, `share`, `us` and `reasons`.

        Those by line also have the share that they `caused`, and estimated `bytes`, `sectors` and
        `instructions`.
        """
        return records(self.launches, by)

    def compare(self, after: "Profile") -> Comparison:
        """This profile beside a later one, line by line."""
        if not isinstance(after, Profile):
            raise TypeError(
                f"A profile compares with another from tw.profile, not with {type(after).__name__}."
            )
        return Comparison(self.launches, after.launches)

    def explore(self) -> explorer.Explorer:
        """The explorer, with every line, op and instruction coloured by its time."""
        if not self.heats:
            raise ValueError(
                "A profile that was loaded has no compilation to explore: profile the kernel again."
            )
        return explorer.Explorer([explorer.View(each, heat=heat) for each, heat in self.heats.items()])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file that `tw.Profile.load` reads, on any machine; or a page, for a name in ".html"."""
        if Path(path).suffix.lower() == ".html":
            Path(path).write_text(f'<!doctype html><meta charset="utf-8">{self.html()}', encoding="utf-8")
        else:
            stored.save(self.launches, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Profile":
        return Profile(stored.load(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return Profile, (self.launches,)

    @property
    def headline(self) -> str:
        return f"Profile of {wording.names(self.launches)}"

    def _parts(self) -> list[wording.Part]:
        return list(wording.parts(self.launches))

    def details(self) -> list[str]:
        return wording.as_text(self._parts())

    def html(self) -> str:
        return wording.as_html(self.headline, self._parts())


def _heat(found: Gathered) -> explorer.Heat:
    evidence, compilation, places, op_at, _ = found
    op_of = {(op.loc, op.spec.name): op for op in compilation.function.ops}
    costs = [
        explorer.Cost(share, places[site], op_at[instruction.address], instruction.address, reasons)
        if instruction
        else explorer.Cost(
            share, places[site], op_of.get((places[site], evidence.sites[site].op)), None, reasons
        )
        for share, site, instruction, reasons in shares.standing(evidence)
    ]
    return explorer.Heat(tuple(costs), evidence.estimated, limits.bound(evidence))


@dataclass
class _Taken:
    """A launch on copies of its arguments, as they were before it ran."""

    launch: runtime.Launch
    options: Options
    caller: Caller
    count: int = 0


class Profiler(runtime.Observer):
    """Keeps the first of the launches that do the same work, and counts the rest, to profile them later."""

    def __init__(self) -> None:
        self.taken: dict[Hashable, _Taken] = {}
        self.left_out = 0
        self._trips: dict[Hashable, tuple[float, ...]] = {}

    def _key(self, launch: runtime.Launch) -> Hashable:
        """Scalars matter only where they change how often something runs."""
        shape = launch.compilation, launch.grid, tuple(array.words[1:] for array in launch.bound.arrays)
        scalars = shape, tuple(leaf.value for leaf in launch.bound.leaves if isinstance(leaf, Slot))
        if scalars not in self._trips:
            self._trips[scalars] = tuple(effects_of(launch).outline.runs.values())
        return shape, self._trips[scalars]

    def before(self, launch: runtime.Launch) -> None:
        if launch.captured or 0 in launch.grid:
            return
        key = self._key(launch)
        if key not in self.taken and len(self.taken) < MOST_LAUNCHES:
            copied = runtime.prepare(launch.kernel, launch.grid, sandbox.copy(launch.args))
            self.taken[key] = _Taken(copied, runtime.current_scope().options, Caller(launch))
        if key in self.taken:
            self.taken[key].count += 1
        else:
            self.left_out += 1

    @property
    def excuse(self) -> str:
        """Why there was no profile."""
        if self.left_out:
            return "There is nothing to profile: globals that the kernel reads have changed since its launch."
        return (
            "There is nothing to profile: no block of a tile kernel was launched. The runs inside tw.bench, "
            "tw.verify and other tools do not count, nor does the capture of a CUDA graph."
        )

    def profile(self, *, counters: bool = False, advice: bool = False) -> Profile | None:
        """None if nothing was launched. The copies are let go."""
        launches, heats, refusal = [], [], ""
        while self.taken:
            taken = self.taken.pop(next(iter(self.taken)))
            launch = taken.launch
            if not launch.compilation.dependencies.unchanged():  # a launch now would run other code
                self.left_out += taken.count
                continue
            with scopes.changed(options=taken.options), sandbox.isolated():
                found = gather(launch, count=counters, refusal=refusal)
                evidence, refusal = found.evidence, found.refusal
                if advice and launch.device == "cuda":
                    evidence = try_suggestions(launch, evidence, taken.caller)
            launches.append(dataclasses.replace(evidence, launches=taken.count))
            heats.append((launch.compilation, _heat(found)))
        if launches and self.left_out:
            note = (
                f"Launches left out: {self.left_out:,}. A profile takes {MOST_LAUNCHES} different ones, "
                "and none whose globals have changed since."
            )
            launches[0] = dataclasses.replace(launches[0], notes=[note, *launches[0].notes])
        by_weight = sorted(zip(weights(launches), heats), key=lambda pair: pair[0])
        return Profile(launches, dict(pair for _, pair in by_weight)) if launches else None


@reported
def profile(
    kernel: runtime.Kernel | Callable[..., Any],
    *given: Any,
    counters: bool = False,
    advice: bool = False,
    **named: Any,
) -> Profile:
    """Where a kernel's time goes, by line, op and instruction, and why. It runs on copies.

    Call it as `profile(kernel, grid, args)`, or as `profile(function, *args, **kwargs)` for the kernels that
    a host function launches. `counters` also reads the GPU's counters of traffic, occupancy, tensor cores and
    bank conflicts. `advice` compiles, checks and times other tile sizes, hints, layouts and options. With no
    GPU the figures are estimates.

    >>> @ct.kernel
    ... def column(x, out):
    ...     ct.store(out, (0, 0), ct.load(x, (0, 0), (256, 1)))
    >>> result = tw.profile(column, (1,), (torch.ones(256, 64), torch.empty(256, 1)))
    >>> result.findings[0].kind
    'strided-access'
    """
    profiler = Profiler()
    if isinstance(kernel, runtime.Kernel):
        given += tuple(named.pop(name) for name in ("grid", "args")[len(given) :] if name in named)
        if named:
            raise TypeError(
                f"tw.profile has no option {next(iter(named))!r}. For a back end or fast math, call it "
                "inside `with tw.compile_options(...)`."
            )
        if len(given) != 2:
            raise TypeError(
                f"Give a kernel its grid and its arguments: tw.profile({kernel.name}, grid, args)."
            )
        profiler.before(runtime.prepare(kernel, *given))
    elif callable(kernel):
        with sandbox.isolated(), sandbox.undoing(kernel) as snapshot, runtime.observe(profiler):
            for _, array in runtime.arrays_in((given, named)):
                snapshot.add(array)
            kernel(*given, **named)
    else:
        raise TypeError(
            f"tw.profile takes a kernel or a function that launches some, not {type(kernel).__name__}."
        )
    if (result := profiler.profile(counters=counters, advice=advice)) is None:
        raise ValueError(profiler.excuse)
    return result
