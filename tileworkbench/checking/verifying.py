"""`tw.verify`: one call that tries to break a whole op."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import torch

from tileworkbench import runtime
from tileworkbench.checking.outputs import dtype_name
from tileworkbench.checking.references import Criteria
from tileworkbench.checking.variation import dimensions, plan, values
from tileworkbench.checking.variation.cases import Case, case_table
from tileworkbench.checking.variation.inputs import Inputs, parameter_names
from tileworkbench.checking.variation.shrinking import shrunk
from tileworkbench.checking.variation.variants import AS_GIVEN, Maker, Variant
from tileworkbench.checking.variation.verifier import Verifier
from tileworkbench.display.figures import add_heading
from tileworkbench.display.results import Shown, reported
from tileworkbench.display.text import counted
from tileworkbench.runtime.progress import Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PRINTED_ELEMENTS = 40

Names = Iterable[int | str]


@dataclass(repr=False, eq=False)
class Verification(Shown):
    """The result of `tw.verify`. `cases` ends at the first that failed, and `smallest` is that one shrunk."""

    kind: ClassVar[str] = "Verify"

    function: Callable[..., Any]
    reference: Callable[..., Any]
    inputs: tuple[Any, ...]
    options: dict[str, Any]
    """The keyword arguments that were given."""
    cases: list[Case] = field(default_factory=list)
    smallest: Case | None = None
    kernels: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.smallest is None

    @property
    def judged(self) -> bool:
        return True

    @property
    def doubts(self) -> list[str]:
        doubts = [doubt for case in self.cases for doubt in case.doubts]
        skipped = sum(bool(case.skipped) for case in self.cases)
        doubts += ["it launched no kernel"] * (not self.kernels)
        doubts += ["the reference is the function itself"] * (self.reference is self.function)
        doubts += [f"{skipped} of its {len(self.cases)} cases were skipped"] * (
            3 * skipped > 2 * len(self.cases)
        )
        return list(dict.fromkeys(doubts))

    @property
    def headline(self) -> str:
        name = getattr(self.function, "__name__", "").replace("<lambda>", "") or "The function"
        if self.smallest:
            kind = self.smallest.kind
            return f"{name} failed verification ({kind}): {self.smallest.problem}"
        return (
            f"{name} is suspect: {'; '.join(self.doubts)}" if self.doubts else f"{name} passed verification"
        )

    def details(self) -> list[str]:
        tried = [case for case in self.cases if not case.skipped]
        good, bad = ([case.kind for case in tried if case.passed == passed] for passed in (True, False))
        kinds = ", ".join(kind + " (not all)" * (kind in bad) for kind in dict.fromkeys(good))
        lines = [f"{counted(len(good), 'case')} passed: {kinds}."] * bool(kinds)
        if odd := [case for case in self.cases if case.result != "ok"]:
            lines += case_table(odd)
        if case := self._explained():
            lines += ["", *self._described(case)]
        return [*lines, *self.notes]

    def _explained(self) -> Case | None:
        return self.smallest or next((case for case in self.cases if case.doubts), None)

    def _described(self, case: Case) -> Iterator[str]:
        if case is self.smallest:
            yield f"The smallest case that fails (.smallest.args): {case.description or case.kind}"
            inputs = Inputs(case.args or (), parameter_names(self.function))
            for leaf, name in enumerate(inputs.names):
                yield _shown(name, inputs.tensors.get(leaf, inputs.leaves[leaf]))
            for name, (ours, theirs) in case.values.items():
                if ours.numel() <= MOST_PRINTED_ELEMENTS:
                    yield from (_shown(name, ours), _shown("the reference's", theirs))
        yield from () if case.check is None else case.check.details()
        yield from map(str, case.findings)

    def figure(self) -> "Figure | None":
        """The error map of the case that first failed, which shows a pattern better than the smallest."""
        case = self.cases[-1] if self.smallest else self._explained()
        if case is None or case.check is None or case.check.status == "passed":
            return None
        if (figure := case.check.figure()) is not None:
            add_heading(figure, f"{case.kind} {case.description}")
        return figure

    def records(self) -> list[dict[str, Any]]:
        return [case.record() for case in self.cases]


def _shown(name: str, value: Any) -> str:
    if not runtime.is_array(value):
        return f"  {name} = {value!r}"
    tensor = runtime.as_tensor(value)
    strides = f", strides {tensor.stride()}" * (not tensor.is_contiguous())
    text = f"  {name}: {dtype_name(tensor.dtype)} {tuple(tensor.shape)}{strides}"
    return f"{text} = {_numbers(tensor.tolist())}" if tensor.numel() <= MOST_PRINTED_ELEMENTS else text


def _numbers(nested: Any) -> str:
    if isinstance(nested, list):
        return f"[{', '.join(map(_numbers, nested))}]"
    return f"{nested:.6g}" if isinstance(nested, float) else str(nested)


@reported
def verify(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: Sequence[Any],
    *,
    rtol: float | None = None,
    atol: float | None = None,
    partial: bool = False,
    compare: Callable[[Any, Any], Any] | None = None,
    keep: Collection[int] = (),
    fixed: Names = (),
    overwrites: Names = (),
    waive: Collection[int] = (),
    debug: bool = True,
    gradients: bool = True,
    seed: int = 0,
    quiet: bool = False,
) -> Verification:
    """Tries to break a function that launches kernels, and shrinks the first failure to a small case.

    `function(*inputs)` is held against `reference(*inputs)` on copies of the inputs, and then on other seeds,
    sizes, magnitudes, layouts and the opposite order of blocks. `torch.empty` gives poison, the debugger
    checks each launch, and inputs that need gradients have them compared. Outside a notebook a failure is
    printed.

    - `rtol`, `atol`, `partial`, `compare`: as for `tw.check`.
    - `keep`: sizes that must not change, such as a head's width.
    - `fixed`: inputs, by name or position, whose values must not change.
    - `overwrites`: inputs that the function may spoil, such as scratch space.
    - `waive`: lines whose findings do not count. `debug=False` turns the debugger off.
    - `gradients=False` leaves gradients unchecked, `seed` picks other values, and `quiet` prints nothing.

    >>> import torch
    >>> from tileworkbench import kernels
    >>> tw.verify(kernels.softmax, lambda x: x.softmax(-1), (torch.randn(4, 20),)).passed
    True
    """
    if isinstance(function, runtime.Kernel) or not callable(function) or not callable(reference):
        raise TypeError(
            "Call tw.verify(function, reference, inputs) with two functions of the inputs. To verify a "
            "kernel, write a function that allocates its output, launches it and returns the output."
        )
    if not isinstance(inputs, tuple | list):
        raise TypeError(f"The inputs must be a tuple, such as (x,), not {type(inputs).__name__}.")
    given = locals()
    defaults = inspect.unwrap(verify).__kwdefaults__
    options = {name: given[name] for name, default in defaults.items() if given[name] != default}
    flat = Inputs(inputs, parameter_names(function))
    if not flat.tensors:
        raise ValueError(
            "The inputs hold no array, so there is nothing to vary: pass the op's tensors in them."
        )
    result = Verification(function, reference, tuple(inputs), options)
    with runtime.guarded(), torch.enable_grad():
        verifier = Verifier(
            function,
            reference,
            Maker(flat, _leaves(flat, fixed, "fixed")),
            Criteria(rtol, atol, partial, compare),
            waive=waive if debug else None,
            overwrites=_leaves(flat, overwrites, "overwrites"),
            gradients=gradients,
        )
        _search(result, verifier, [keep] if isinstance(keep, int) else keep, seed, quiet)
    if not (result.passed or quiet or _in_notebook()):
        print(result.summary)
    return result


def _search(result: Verification, verifier: Verifier, keep: Collection[int], seed: int, quiet: bool) -> None:
    """Fills in the result: the cases up to the first that fails, and that one shrunk."""
    maker, inputs = verifier.maker, verifier.inputs
    with Progress(quiet=quiet) as progress:
        progress.show(0, 1, AS_GIVEN)
        variant = Variant(AS_GIVEN)
        result.cases.append(verifier.run(variant))
        # An accumulator's zeros are part of the call. The reference cannot judge the axes of an output.
        maker.fixed |= {leaf for leaf in verifier.written if values.is_constant(inputs.tensors[leaf])}
        maker.indices_may_repeat = not verifier.scatters
        found = dimensions.discovered(
            inputs, keep, lambda each: verifier.accepts(plan.probe(each)), split=not verifier.written
        )
        variants = list(plan.everything(maker, found, seed)) if result.cases[0].passed else []
        for done, variant in enumerate(variants, 1):
            progress.show(done, len(variants) + 1, f"{variant.kind}: {variant.description}")
            result.cases.append(verifier.run(variant))
            if not result.cases[-1].passed:
                break
        if not result.cases[-1].passed:
            progress.show(1, 1, "shrinking the case that failed")
            result.smallest = shrunk(variant, result.cases[-1], found, verifier.run)
    result.kernels = list(verifier.kernels)
    if verifier.sampled:
        result.notes.append(
            "These inputs are large, so the debugger saw only some blocks; verify small ones too."
        )


def _leaves(inputs: Inputs, names: Names, option: str) -> set[int]:
    """The leaves of the arguments that have these names or positions."""
    chosen: set[int] = set()
    for wanted in [names] if isinstance(names, int | str) else names:
        places = enumerate(zip(inputs.positions, inputs.names))
        found = {
            leaf for leaf, (position, name) in places if wanted in (position, name, name.partition("[")[0])
        }
        if not found:
            raise ValueError(f"`{option}` names {wanted!r}, but the inputs are {', '.join(inputs.names)}.")
        chosen |= found
    return chosen


def _in_notebook() -> bool:
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None
