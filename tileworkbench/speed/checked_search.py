"""A search in which every candidate is checked, as by `tw.tune` and `tw.autotune`, and its result."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tileworkbench.display.results import Shown
from tileworkbench.display.text import counted, duration, first_line, table
from tileworkbench.display.tuning_map import tuning_map
from tileworkbench.speed.entrant import Entrant, accumulation_advice
from tileworkbench.speed.guide import Guide
from tileworkbench.speed.search import FINALISTS, Candidate, Subject, every, ranked, search
from tileworkbench.speed.space import Config, Space
from tileworkbench.speed.timer import Call, describe_method
from tileworkbench.speed.timings import sample_fields

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = 5
"""How many of the fastest candidates the summary lists."""


class WrongResult(Exception):
    """A candidate whose output differs from the reference."""


@dataclass(repr=False, eq=False)
class Tuning(Shown):
    """A search in a space of `size` candidates. From `tw.tune`, `code` is the winner's launch, to paste."""

    kind = "Tuning"

    name: str
    device: str
    candidates: list[Candidate]
    interrupted: bool
    method: str
    code: str = ""
    size: int = 0
    notes: list[str] = field(default_factory=list)

    @property
    def ranked(self) -> list[Candidate]:
        """The right candidates, fastest first. Suspect ones come last."""
        return ranked(self.candidates)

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
    def passed(self) -> bool:
        """Whether some candidate is right."""
        return self.winner is not None

    @property
    def judged(self) -> bool:
        return True

    @property
    def doubts(self) -> list[str]:
        return list(self.winner.doubts) if self.winner else []

    @property
    def headline(self) -> str:
        outcomes = {
            "interrupted": self.interrupted,
            "no candidate is right": not self.winner,
            "the winner is suspect": self.doubts,
        }
        return f"Tuning of {self.name}" + next((f": {text}" for text, holds in outcomes.items() if holds), "")

    def details(self) -> list[str]:
        ranked, failures = self.ranked, self.failures
        untried = len(self.candidates) - len(ranked) - len(failures)
        tally = counted(len(self.candidates), "candidate")
        tally += f" of {self.size:,}" if self.size > len(self.candidates) else ""
        tally += f": {len(ranked)} right, {len(failures)} skipped"
        lines = [tally + (f", {untried} not tried." if untried else ".")]
        if self.device == "cpu":
            lines.append("Interpreter time, on the CPU: this ranking says nothing about a GPU.")
        rows = [["fastest", "median", "quartiles"]]
        for candidate in ranked[:SHOWN]:
            assert candidate.samples
            spread = f"{duration(candidate.samples.low)} to {duration(candidate.samples.high)}"
            rows.append([str(candidate.config), duration(candidate.seconds), spread])
        lines += table(rows)
        lines += [f"Suspect {each.config}: {_reason(each)}" for each in ranked if each.doubts][:SHOWN]
        lines += [f"Skipped {candidate.config}: {_reason(candidate)}" for candidate in failures[: 4 * SHOWN]]
        if len(failures) > 4 * SHOWN:
            lines.append(f"... and {len(failures) - 4 * SHOWN} more, in .failures.")
        lines += self.notes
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
        if not self.winner:
            return None
        shown = "suspect" if self.doubts else "ok"
        cells = [(c.config, c.seconds if _status(c) == shown else _status(c)) for c in self.candidates]
        return tuning_map(cells, self.device == "cpu", self.method)


def _status(candidate: Candidate) -> str:
    if candidate.error:
        return "wrong" if isinstance(candidate.error, WrongResult) else "failed"
    return "not tried" if not candidate.samples else "suspect" if candidate.doubts else "ok"


def _reason(candidate: Candidate) -> str:
    if isinstance(candidate.error, WrongResult):
        return f"wrong result: {candidate.error}"
    return first_line(candidate.error) if candidate.error else "; ".join(candidate.doubts)


class Checked(Subject):
    """A subject whose candidates must match a reference, in their first run and in every timed one."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._entrants: dict[Candidate, Entrant] = {}
        """Only of the candidates that are being timed, since each holds copies of the arrays."""
        self._accumulated: list[str] = []

    @abstractmethod
    def enter(self, candidate: Candidate) -> Entrant: ...

    def try_out(self, candidate: Candidate) -> None:
        entrant = self.enter(candidate)
        if entrant.check is None:
            raise WrongResult("it neither returns a result nor launches a kernel that writes one")
        if entrant.check.passed and entrant.problem:
            raise WrongResult(entrant.problem)
        if not entrant.check.passed:
            self._accumulated = entrant.accumulated
            raise WrongResult(entrant.check.details()[0])
        candidate.doubts, self._entrants[candidate] = entrant.doubts, entrant

    def timed(self, candidate: Candidate) -> Call:
        if candidate not in self._entrants:
            self.try_out(candidate)
        return self._entrants[candidate].timed()

    def confirm(self, candidate: Candidate) -> None:
        if problem := self._entrants.pop(candidate).problem:
            raise WrongResult(problem)

    def tune(self, name: str, space: Space, trials: int | None, **options: Any) -> Tuning:
        """Searches `space`, all of it if `trials` is None. `options` go to `search`."""
        propose = every(list(space)) if trials is None else Guide(space, trials)
        candidates, interrupted = search(self, propose, min(trials or space.size, space.size), **options)
        result = Tuning(name, self.device, candidates, interrupted, "", size=space.size)
        if (winner := result.winner) and winner.samples:
            rounds, flush_l2 = len(winner.samples.times), options.get("flush_l2", True)
            result.method = describe_method(self.device, rounds, flush_l2=flush_l2)
            if len(result.ranked) > FINALISTS:
                result.method += f" All but the fastest {FINALISTS} were timed briefly, one by one."
        else:
            result.notes += accumulation_advice(self._accumulated)
        return result
