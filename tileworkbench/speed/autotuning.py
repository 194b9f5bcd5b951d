"""`tw.autotune`: a host function that searches its settings once for each key, and stores what it finds."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch

from tileworkbench import runtime
from tileworkbench.checking import Criteria
from tileworkbench.display.results import Shown, observe_results, reported
from tileworkbench.display.text import counted, duration, table
from tileworkbench.locks import ProcessLock
from tileworkbench.speed import remote, store
from tileworkbench.speed.checked_search import Tuning
from tileworkbench.speed.entrant import ToBeTimed, zero_items
from tileworkbench.speed.fingerprint import reach_of
from tileworkbench.speed.foresight import hollow
from tileworkbench.speed.guide import default_trials
from tileworkbench.speed.search import device_of
from tileworkbench.speed.space import Config, Space
from tileworkbench.speed.whole_op import Recipe, WholeOp, flat_inputs
from tileworkbench.standalone import tunings
from tileworkbench.standalone.names import plain
from tileworkbench.standalone.tuned import Inputs, Missing, Settings, Tuned
from tileworkbench.standalone.tunings import Case, Entry, NotTuned

_searching = ProcessLock()
"""Two searches at once would spoil each other's times."""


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
        return [*table(rows), *lines]


class Autotuned(Tuned):
    """What `tw.autotune` makes of a function. `tunings` are the searches that it has made in this process.

    The winner of a search whose check was suspect is not stored. It serves a call only after a check on that
    call's own inputs, and only while that check has the same doubts: otherwise a new search may settle them.
    """

    def __init__(self, recipe: Recipe, *lookup: Any) -> None:
        super().__init__(*lookup)
        self.recipe = recipe
        self.tunings: list[Tuning] = []
        self._digest = ""
        self._used: dict[str, Use] = {}
        self._suspects: dict[str, Entry] = {}
        listed = [sorted(each.items()) for each in self._listed or ()]
        self._plain_space = plain([*self.choices.items(), *listed])  # raises now for what cannot be stored
        for name in set(recipe.zero) - set(self.input_names):
            raise ValueError(
                f"zero has {name!r}, which is none of the inputs: {', '.join(self.input_names)}."
            )

    def __reduce__(self) -> tuple[Any, ...]:
        lookup = self.function, self.store, self.space, self.key, self.where, self.missing
        return Autotuned, (self.recipe, *lookup)

    def _source(self) -> str:
        """The digest of the source as it is now. What was found for another is forgotten."""
        reach = reach_of(self.function, self.key, self._plain_space, *filter(None, [self.where]))
        if reach.digest != self._digest:
            self._digest, self._hits, self._used, self._suspects = reach.digest, {}, {}, {}
        self._bindings = reach.bindings
        return reach.digest

    def entries(self) -> list[Entry]:
        """Those that were tuned for the source as it is now."""
        source = self._source()
        stored = [entry for entry in super().entries() if entry["source"] == source]
        return [*stored, *(use.entry for use in self._used.values())]

    def current_uses(self) -> list[Use]:
        """The entries that it has used in this process and that still hold, which an export ships."""
        self._source()
        return list(self._used.values())

    def unproven(self) -> list[str]:
        """A sentence for each case that it has searched in this process, and found only suspect."""
        self._source()
        return [_unproven(entry) for text, entry in self._suspects.items() if text not in self._used]

    def _choose(self, case: Case, inputs: Inputs) -> tuple[Settings, bool]:
        entries = self.entries()
        allowed = self._allowed(entries, inputs)
        if self._if_missing() != "tune" or tunings.exact(allowed, case):
            entry = self._stored(entries, case, inputs)
        else:
            is_capturing = case["device"] != tunings.INTERPRETER and torch.cuda.is_current_stream_capturing()
            # Such as those of tw.verify, which tries many sizes that nobody wants tuned.
            is_our_run = runtime.current_scope().hidden and not runtime.observers(ToBeTimed)
            if (is_capturing or is_our_run) and (near := tunings.nearest(allowed, case)):
                return self.settings_of(near), False
            if is_capturing:
                raise self._not_tuned(case, "a CUDA graph is being captured: call it once before")
            suspects = self._allowed(list(self._suspects.values()), inputs)
            suspect = (tunings.nearest if is_our_run else tunings.exact)(suspects, case)
            if suspect and self._objections_to(suspect, inputs) == suspect["doubts"]:
                return self.settings_of(suspect), False
            entry = self._search(case, inputs, self._source())
            if "doubts" in entry:
                self._suspects[tunings.case_text(case)] = entry
                consequence = (
                    "Nothing is stored, and until that is settled each call is checked, which is slow."
                )
                warnings.warn(f"{_unproven(entry)} {consequence}", stacklevel=4)
                return self.settings_of(entry), False
        self._keep(Use(entry, hollow(inputs), device_of(inputs)), save=entry not in entries)
        return self.settings_of(entry), True

    def _not_tuned(self, case: Case, why: str) -> NotTuned:
        stale = ["Its entries there are for an older source."] * bool(
            super().entries() and not self.entries()
        )
        return NotTuned(" ".join([str(super()._not_tuned(case, why)), *stale, *self.unproven()]))

    def _keep(self, use: Use, *, save: bool) -> None:
        self._used[tunings.case_text(use.entry)] = use
        if save:
            try:
                store.save(self.store, use.entry)
            except OSError as error:
                warnings.warn(f"The settings of {self.name} hold only in this process: {error}", stacklevel=5)

    def _objections_to(self, entry: Entry, inputs: Inputs) -> list[str]:
        with _alone(), observe_results(None):
            return WholeOp(self, self.recipe, inputs, vary=False).objections_to(self.settings_of(entry))

    def _search(self, case: Case, inputs: Inputs, source: str) -> Entry:
        with _alone():
            self.tunings.append(tuning := self._tuning(inputs))
        if tuning.interrupted:
            raise KeyboardInterrupt  # the best of half a search is not worth committing
        if (winner := tuning.winner) is None:
            reasons = "\n".join(
                line for line in tuning.details() if line.startswith(("Skipped", "The kernel"))
            )
            raise NotTuned(f"No candidate of {self.name} is right for {tunings.describe(case)}.\n{reasons}")
        settings = {name: plain(value) for name, value in winner.config.items()}
        microseconds = round(winner.seconds * 1e6, 1)
        entry = Entry(**case, source=source, settings=settings, microseconds=microseconds)
        if winner.doubts:
            entry["doubts"] = list(winner.doubts)
        return entry

    @reported
    def _tuning(self, inputs: Inputs) -> Tuning:
        space = Space(self.space, functools.partial(self.allows, inputs) if self._asked else self.where)
        space.first()  # raises if there is none
        trials = default_trials(space.size) if self.recipe.trials is None else self.recipe.trials

        def search(*, vary: bool) -> Tuning:
            subject = WholeOp(self, self.recipe, inputs, vary=vary)
            return subject.tune(self.function.__name__, space, trials, **self.recipe.options)

        if flat_inputs(self, self.recipe, inputs):
            with contextlib.suppress(Exception):  # random values may not suit; any other cause shows below
                if (tuning := search(vary=True)).interrupted or tuning.status == "passed":
                    return tuning
        return search(vary=False)

    def _look_up_or_search(self, example: Any, source: str, known: Sequence[Entry]) -> tuple[Use, bool]:
        """The entry for an example, and whether it is new. This may run on another machine."""
        given = example() if callable(example) else example
        inputs = self.inputs(tuple(given) if isinstance(given, tuple | list) else (given,), {})
        case = self.case(inputs)
        stored = tunings.exact(self._allowed(known, inputs), case)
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
        where that runs. Entries are stored as they arrive. An example fails if no candidate is shown to be
        right on it, and that does not stop the others.
        """
        source, known = self._source(), self.entries()
        known = [] if again else known
        jobs = [functools.partial(self._look_up_or_search, example, source, known) for example in examples]
        result = Autotuning(self.function.__name__)
        with contextlib.closing(remote.outcomes(jobs, executor)) as outcomes:
            for number, outcome in outcomes:
                if isinstance(outcome, str):
                    result.outcomes[number] = outcome
                    continue
                use, is_new = outcome
                if "doubts" in use.entry:
                    self._suspects[tunings.case_text(use.entry)] = use.entry
                    result.outcomes[number] = _unproven(use.entry)
                    continue
                self._keep(use, save=is_new)
                self._hits.clear()
                known.append(use.entry)
                result.outcomes[number] = use.entry
                result.searched |= {number} if is_new else set()
        return result


def _alone() -> contextlib.AbstractContextManager[Any]:
    """A search inside another's run has its turn already, even on autograd's thread."""
    return contextlib.nullcontext() if runtime.observers(ToBeTimed) else _searching


def _unproven(entry: Entry) -> str:
    return (
        f"No settings of {entry['function']} were shown to be right for {tunings.describe(entry)}, "
        f"since the check is suspect: {'; '.join(entry['doubts'])}."
    )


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
    arguments are those of `tw.tune`. Only settings whose check passed without a doubt are stored.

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
    recipe = Recipe(reference, trials, zero_items(zero), Criteria(rtol, atol, partial, compare), options)

    def decorate(function: Callable[..., Any]) -> Autotuned:
        home = Path(getattr(function, "__globals__", {}).get("__file__") or "notebook").absolute().parent
        return Autotuned(recipe, function, home / Path(store).expanduser(), space, key, where, missing)

    return decorate
