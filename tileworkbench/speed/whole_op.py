"""A host function as the subject of a search, and inputs on which its candidates can be told apart."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking import Criteria, expected_of
from tileworkbench.compiler import Compilation
from tileworkbench.display.text import first_line
from tileworkbench.runtime import sandbox
from tileworkbench.runtime.sandbox.snapshot import storage_span
from tileworkbench.speed.checked_search import Checked
from tileworkbench.speed.entrant import Entrant, first_run, names_to_zero, refuse_circular
from tileworkbench.speed.foresight import compilations_of
from tileworkbench.speed.search import Candidate, device_of
from tileworkbench.standalone.tuned import Inputs, Settings, Tuned


@dataclass(frozen=True)
class Recipe:
    """The arguments of `tw.autotune` that only a search needs."""

    reference: Callable[..., Any]
    trials: int | None
    zero: Sequence[str]
    criteria: Criteria
    options: Mapping[str, Any]


def flat_inputs(tuned: Tuned, recipe: Recipe, inputs: Inputs) -> list[str]:
    """The float arrays that the reference takes and that hold a single value, as those of a warm-up do.

    On these, a candidate that reads the wrong elements still gives the right result.
    """
    arrays = _arrays(tuned, inputs)
    taken = {id(array) for _, array in runtime.arrays_in(tuned.picker(recipe.reference)(inputs))}
    zeroed = names_to_zero(recipe.zero, arrays)
    return [
        name for name, each in arrays.items() if id(each) in taken and name not in zeroed and _is_flat(each)
    ]


class WholeOp(Checked):
    """Runs a function's candidates on copies of `inputs`.

    With `vary`, the copies of flat inputs get random values. Without it, they make every check suspect.
    """

    def __init__(self, tuned: Tuned, recipe: Recipe, inputs: Inputs, *, vary: bool) -> None:
        super().__init__(device_of(inputs))
        self.tuned, self.inputs = tuned, sandbox.copy(inputs)
        self.arrays, flat = _arrays(tuned, self.inputs), flat_inputs(tuned, recipe, self.inputs)
        self._doubts = [] if vary else [f"one value throughout {name}" for name in flat]
        random = torch.Generator(self.device).manual_seed(0)
        for name in flat if vary else ():
            values = _distinct(self.arrays[name])
            # Between 0 and 1, they also serve as variances, probabilities or indices.
            values.copy_(torch.rand(values.shape, generator=random, device=self.device))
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
        entrant.doubts += self._doubts
        return entrant

    def objections_to(self, settings: Settings) -> list[str]:
        """Checks one candidate, and says why it is wrong or suspect. It is right if there is nothing."""
        try:
            self.try_out(candidate := Candidate(settings))
        except Exception as error:
            return [first_line(error)]
        return list(candidate.doubts)


def _arrays(tuned: Tuned, inputs: Inputs) -> dict[str, Any]:
    named = zip(tuned.input_names, inputs)
    arrays = {path: array for name, value in named for path, array in runtime.arrays_in(value, name)}
    for name, array in arrays.items():
        if isinstance(array, torch.Tensor) and not storage_span(array) and array.numel():
            raise ValueError(
                f"{tuned.name} cannot be tuned on {name}, which has no values of its own. For torch.vmap, "
                "tracing or fake tensors, make it an op with tw.torch_op."
            )
    return arrays


def _distinct(array: Any) -> torch.Tensor:
    """A view without the repeats of an expanded axis."""
    tensor = runtime.as_tensor(array).detach()
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def _is_flat(array: Any) -> bool:
    values = _distinct(array)
    if not values.is_floating_point() or values.numel() < 2:
        return False
    bits = values.view(getattr(torch, f"int{8 * values.itemsize}"))
    return bool(bits.min() == bits.max())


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
