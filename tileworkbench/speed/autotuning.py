"""`tw.autotune`: a host function that searches its settings once for each key, and stores what it finds."""

import contextlib
import functools
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from tileworkbench import runtime
from tileworkbench.checking import Criteria, expected_of
from tileworkbench.checking.references import required_parameters
from tileworkbench.compiler import Compilation
from tileworkbench.display.results import Shown, reported
from tileworkbench.display.text import counted, duration, table
from tileworkbench.runtime import sandbox
from tileworkbench.speed import remote, store
from tileworkbench.speed.checked_search import Checked, Tuning
from tileworkbench.speed.entrant import (
    Entrant,
    ToBeTimed,
    first_run,
    names_to_zero,
    refuse_circular,
    zero_items,
)
from tileworkbench.speed.fingerprint import reach_of
from tileworkbench.speed.foresight import compilations_of, hollow
from tileworkbench.speed.guide import default_trials
from tileworkbench.speed.search import Candidate, device_of
from tileworkbench.speed.space import Config, Space
from tileworkbench.standalone import tunings
from tileworkbench.standalone.names import plain
from tileworkbench.standalone.tuned import Inputs, Settings, Tuned
from tileworkbench.standalone.tunings import Case, Entry, NotTuned

Missing = Literal["tune", "nearest", "error"]
_searching = threading.RLock()
"""Two searches at once would spoil each other's times."""


@dataclass(frozen=True)
class Recipe:
    """The arguments of `tw.autotune` that only a search needs."""

    space: Any
    reference: Callable[..., Any]
    where: Callable[..., Any] | None
    trials: int | None
    zero: Sequence[str]
    criteria: Criteria
    options: Mapping[str, Any]


class Use(NamedTuple):
    """An entry, and inputs of its case without their values."""

    entry: Entry
    inputs: Inputs
    device: str


@dataclass(repr=False, eq=False)
class Autotuning(Shown):
    """The result of an autotuned function's `tune`: for each example, its entry or what went wrong."""

    kind = "Autotuning"

    name: str
    outcomes: dict[int, Entry | str] = field(default_factory=dict)
    searched: set[int] = field(default_factory=set)
    """The examples that were not in the store before."""

    @property
    def entries(self) -> list[Entry]:
        return [each for _, each in sorted(self.outcomes.items()) if not isinstance(each, str)]

    @property
    def passed(self) -> bool:
        return len(self.entries) == len(self.outcomes)

    @property
    def judged(self) -> bool:
        return bool(self.searched)

    @property
    def doubts(self) -> list[str]:
        return list(dict.fromkeys(doubt for entry in self.entries for doubt in entry.get("doubts", ())))

    @property
    def headline(self) -> str:
        failed = len(self.outcomes) - len(self.entries)
        return f"Autotuning of {self.name}" + f": {counted(failed, 'example')} failed" * bool(failed)

    def records(self) -> list[dict[str, Any]]:
        """A dict for each example: its entry with the settings spread out, or its `problem`."""
        return [
            {"problem": each} if isinstance(each, str) else {**each, **each["settings"], "problem": ""}
            for _, each in sorted(self.outcomes.items())
        ]

    def details(self) -> list[str]:
        rows, lines = [["key", "dtypes", "settings", "time", "on", ""]], []
        for number, each in sorted(self.outcomes.items()):
            if isinstance(each, str):
                lines.append(f"Example {number}: {each}")
                continue
            case = str(each["key"]), ", ".join(dict.fromkeys(each["dtypes"]))
            found = str(Config(each["settings"])), duration(each["microseconds"] * 1e-6), each["device"]
            rows.append([*case, *found, "searched" if number in self.searched else "stored"])
        return [*table(rows), *(f"Suspect: {doubt}." for doubt in self.doubts), *lines]


class _WholeOp(Checked):
    def __init__(self, tuned: "Autotuned", inputs: Inputs) -> None:
        super().__init__(device_of(inputs))
        self.tuned, self.inputs, recipe = tuned, sandbox.copy(inputs), tuned.recipe
        named = zip(tuned.input_names, self.inputs)
        self.arrays = {path: array for name, value in named for path, array in runtime.arrays_in(value, name)}
        for name in names_to_zero(recipe.zero, self.arrays):
            runtime.as_tensor(self.arrays[name]).zero_()
        self.reference = functools.partial(recipe.reference, *tuned.picker(recipe.reference)(self.inputs))
        with _with_autograd():
            self.expected = expected_of(self.reference, recipe.criteria)

    def compile(self, candidate: Candidate) -> list[Compilation]:
        if self.device == "cpu":  # there is nothing to assemble
            return []
        return compilations_of(self.tuned.bound(candidate.config), self.inputs, self.device)

    def enter(self, candidate: Candidate) -> Entrant:
        call = functools.partial(self.tuned.bound(candidate.config), *self.inputs)
        entrant = Entrant(
            call, self.expected, sandbox.Snapshot(*self.arrays.values()), first_run(poison=True)
        )
        refuse_circular(self.reference, self.expected, entrant.launches)
        return entrant


@contextlib.contextmanager
def _with_autograd() -> Iterator[None]:
    """Inside a custom op torch turns autograd off, but the reference of a backward function may use it."""
    keys, excluding = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        excluding(keys.AutogradFunctionality, False),
        excluding(keys.ADInplaceOrView, False),
    ):
        yield


class Autotuned(Tuned):
    """What `tw.autotune` makes of a function. `tunings` are the searches that it has made in this process."""

    def __init__(
        self, function: Callable[..., Any], key: Any, path: Path, missing: Missing, recipe: Recipe
    ) -> None:
        super().__init__(function, recipe.space, key, path)
        self.key, self.missing, self.recipe = key, missing, recipe
        self.tunings: list[Tuning] = []
        self._used: dict[str, Use] = {}
        plain(list(self.choices.values()))  # raises now, and not after a search, for what cannot be stored
        for name in set(recipe.zero) - set(self.input_names):
            raise ValueError(
                f"zero has {name!r}, which is none of the inputs: {', '.join(self.input_names)}."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        return Autotuned, (self.function, self.key, self.store, self.missing, self.recipe)

    def _current(self) -> tuple[str, list[Entry]]:
        """The digest of the source as it is now, and the entries that were tuned for it."""
        reach = reach_of(self.function, self.key, plain(list(self.choices.items())))
        self._bindings, source = reach.bindings, reach.digest
        self._used = {text: use for text, use in self._used.items() if use.entry["source"] == source}
        entries = [entry for entry in self.entries() if entry["source"] == source]
        return source, [*entries, *(use.entry for use in self._used.values())]

    def current_uses(self) -> list[Use]:
        """The entries that it has used in this process and that still hold, which an export ships."""
        self._current()
        return list(self._used.values())

    def _choose(self, case: Case, inputs: Inputs) -> tuple[Settings, bool]:
        missing = _checked_missing(os.environ.get("TILEWORKBENCH_AUTOTUNE") or self.missing)
        source, entries = self._current()
        entry, near = tunings.exact(entries, case), tunings.nearest(entries, case)
        if entry is None and missing != "tune":
            entry = near if missing == "nearest" else None
            if entry is None:
                raise self._not_tuned(case, bool(entries), f"missing={missing!r} forbids tuning")
        elif entry is None:
            is_capturing = case["device"] != tunings.INTERPRETER and torch.cuda.is_current_stream_capturing()
            # Such as those of tw.verify, which tries many sizes that nobody wants tuned.
            is_our_run = runtime.current_scope().hidden and not runtime.observers(ToBeTimed)
            if near and (is_capturing or is_our_run):
                return self.settings_of(near), False
            if is_capturing:
                raise self._not_tuned(
                    case, bool(entries), "a CUDA graph is being captured: call it once before"
                )
            entry = self._search(case, inputs, source)
            if doubts := "; ".join(entry.get("doubts", ())):
                warnings.warn(
                    f"{self.name} was tuned on inputs where its check is suspect: {doubts}.", stacklevel=4
                )
        self._keep(Use(entry, hollow(inputs), device_of(inputs)), save=entry not in entries)
        return self.settings_of(entry), True

    def _not_tuned(self, case: Case, has_entries: bool, why: str) -> NotTuned:
        stale = " Its entries there are for an older source." if self.entries() and not has_entries else ""
        return NotTuned(
            f"{self.store} has no settings of {self.name} for {tunings.describe(case)}, and {why}.{stale}"
        )

    def _keep(self, use: Use, *, save: bool) -> None:
        self._used[tunings.case_text(use.entry)] = use
        if save:
            try:
                store.save(self.store, use.entry)
            except OSError as error:
                warnings.warn(f"The settings of {self.name} hold only in this process: {error}", stacklevel=5)

    def _search(self, case: Case, inputs: Inputs, source: str) -> Entry:
        with contextlib.nullcontext() if runtime.observers(ToBeTimed) else _searching:
            self.tunings.append(tuning := self._tuning(inputs))
        if tuning.interrupted:
            raise KeyboardInterrupt  # the best of half a search is not worth committing
        if (winner := tuning.winner) is None:
            reasons = "\n".join(
                line for line in tuning.details() if line.startswith(("Skipped", "The kernel"))
            )
            raise NotTuned(f"No candidate of {self.name} is right for {tunings.describe(case)}.\n{reasons}")
        settings = {name: plain(value) for name, value in winner.config.items()}
        entry = Entry(**case, source=source, settings=settings, microseconds=round(winner.seconds * 1e6, 1))
        if winner.doubts:
            entry["doubts"] = list(winner.doubts)
        return entry

    @reported
    def _tuning(self, inputs: Inputs) -> Tuning:
        where = self.recipe.where
        if where is not None:
            named = dict(zip(self.input_names, inputs))
            where = functools.partial(
                where, **{n: named[n] for n in required_parameters(where) if n in named}
            )
        space = Space(self.recipe.space, where)
        space.first()  # raises if there is none
        trials = default_trials(space.size) if self.recipe.trials is None else self.recipe.trials
        return _WholeOp(self, inputs).tune(self.function.__name__, space, trials, **self.recipe.options)

    def _look_up_or_search(self, example: Any, source: str, known: Sequence[Entry]) -> tuple[Use, bool]:
        """The entry for an example, and whether it is new. This may run on another machine."""
        given = example() if callable(example) else example
        inputs = self.inputs(tuple(given) if isinstance(given, tuple | list) else (given,), {})
        case = self.case(inputs)
        stored = tunings.exact(known, case)
        return Use(
            stored or self._search(case, inputs, source), hollow(inputs), device_of(inputs)
        ), not stored

    @reported
    def tune(
        self, examples: Iterable[Any], *, executor: Executor | None = None, again: bool = False
    ) -> Autotuning:
        """Tunes for each example that the store lacks, or with `again` for all, whatever `missing` says.

        An example is a tuple of inputs, or a function of no arguments that makes one. With an `executor`,
        such as Dask's `client.get_executor()`, each is a job of its own, and a function makes its inputs
        where that runs. Entries are stored as they arrive. An example that fails does not stop the others.
        """
        source, known = self._current()
        known = [] if again else known
        jobs = [functools.partial(self._look_up_or_search, example, source, known) for example in examples]
        result = Autotuning(self.function.__name__)
        with contextlib.closing(remote.outcomes(jobs, executor)) as outcomes:
            for number, outcome in outcomes:
                if isinstance(outcome, str):
                    result.outcomes[number] = outcome
                    continue
                use, is_new = outcome
                self._keep(use, save=is_new)
                self._hits.clear()
                known.append(use.entry)
                result.outcomes[number] = use.entry
                result.searched |= {number} if is_new else set()
        return result


def _checked_missing(missing: Any) -> Missing:
    if missing not in ("tune", "nearest", "error"):
        raise ValueError(
            f'missing= and TILEWORKBENCH_AUTOTUNE take "tune", "nearest" or "error", not {missing!r}.'
        )
    return missing


def autotune(
    space: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    reference: Callable[..., Any],
    key: Callable[..., Any] | None = None,
    store: str | os.PathLike[str] = "tunings.json",
    missing: Missing = "tune",
    where: Callable[..., Any] | None = None,
    trials: int | None = None,
    zero: str | Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    compare: Callable[[Any, Any], Any] | None = None,
    timeout: float | None = None,
    guard: bool = True,
    flush_l2: bool = True,
    quiet: bool = False,
) -> Callable[[Callable[..., Any]], Autotuned]:
    """Decorates a function that launches kernels, so that it finds and remembers its fastest right settings.

    The parameters that `space` names are the settings, and callers give only the others, the inputs.
    `reference` and `key` are functions of the inputs that they name. Calls with the same key, dtypes and GPU
    share their settings; the default key is every shape, and every other input but floats.

    Settings are kept in the JSON file `store`, beside the function's own file. For a call that it lacks,
    `missing` says whether to "tune", take the "nearest" entry, or raise an "error"; the environment variable
    TILEWORKBENCH_AUTOTUNE overrides that. A search tries `trials` candidates, by default a fifth of a large
    space, among those that `where` allows: a function of the settings and inputs that it names. The other
    arguments are those of `tw.tune`.

    >>> @ct.kernel
    ... def double(x, out, TILE: ct.Constant[int]):
    ...     ct.store(out, (ct.bid(0),), 2 * ct.load(x, (ct.bid(0),), (TILE,)))
    >>> @tw.autotune({"TILE": [24, 32]}, key=lambda x: tw.bucket(len(x)), reference=lambda x: 2 * x)
    ... def twice(x, TILE):
    ...     out = torch.empty_like(x)
    ...     ct.launch(None, (ct.cdiv(len(x), TILE),), double, (x, out, TILE))
    ...     return out
    >>> twice
    <autotuned twice(x)>
    """
    if callable(space) or not callable(reference):
        raise TypeError("Write @tw.autotune(space, reference=function), where the function takes the inputs.")
    options = {"timeout": timeout, "guard": guard, "flush_l2": flush_l2, "quiet": quiet}
    recipe = Recipe(
        space, reference, where, trials, zero_items(zero), Criteria(rtol, atol, partial, compare), options
    )

    def decorate(function: Callable[..., Any]) -> Autotuned:
        home = Path(getattr(function, "__globals__", {}).get("__file__") or "notebook").absolute().parent
        return Autotuned(function, key, home / Path(store).expanduser(), _checked_missing(missing), recipe)

    return decorate
