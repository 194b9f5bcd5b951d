"""From outputs, a reference and evidence to a verdict on each output."""

from collections.abc import Mapping
from typing import Any

import torch

from tileworkbench.checking import comparators
from tileworkbench.checking.call_site import Argument
from tileworkbench.checking.compare import agrees_roughly
from tileworkbench.checking.effects import described, effects_of
from tileworkbench.checking.evidence import Evidence
from tileworkbench.checking.lineage import in_order
from tileworkbench.checking.outputs import outputs_of
from tileworkbench.checking.provenance import Provenance
from tileworkbench.checking.references import Expected, outputs_for
from tileworkbench.checking.result import Check
from tileworkbench.checking.suspicion import Comparison
from tileworkbench.checking.tolerance import tolerance_for
from tileworkbench.checking.tracing import Tracer
from tileworkbench.checking.undefined import about_undefined
from tileworkbench.checking.verdict import Verdict, mismatched_shapes, verdict_on
from tileworkbench.checking.writers import names_of
from tileworkbench.display.text import counted


def _name(label: str, tensor: torch.Tensor, argument: Argument, tracer: Tracer) -> str:
    """The user's key for an output, else the expression for it, else the name that the kernel gives it."""
    if label and not label[0].isdigit():
        return label
    if name := argument.name(label):
        return name
    takers = reversed(tracer.lineage.takers(tensor))
    names = (name for launch in takers for name in names_of(described(tensor), launch, launch.may_write))
    return next(names, f"output {label}" if label else "output")


def trace_all(
    outputs: Mapping[str, torch.Tensor], argument: Argument, tracer: Tracer
) -> dict[str, tuple[str, Provenance]]:
    """The name and the provenance of each output."""
    found = {}
    for label, tensor in outputs.items():
        name = _name(label, tensor, argument, tracer)
        if tensor.is_complex():
            raise TypeError(f"{name} is complex; compare torch.view_as_real of it and of its reference.")
        found[label] = name, tracer.trace(name, tensor, argument.item(label))
    return found


def _comparison(ours: torch.Tensor, key: str, expected: Expected, provenance: Provenance) -> Comparison:
    reference, exact = expected.outputs[key].to(ours.device).reshape(ours.shape), expected.exact.get(key)
    if exact is not None and exact.numel() == 1 == ours.numel():
        exact = exact.reshape(ours.shape)
    if (
        not ours.is_floating_point()
        or reference.dtype == torch.float64
        or not agrees_roughly(reference, exact)
    ):
        exact = None
    stored = provenance.stored
    is_narrower = stored is not None and stored.is_floating_point() and stored.itemsize < ours.itemsize
    default = tolerance_for(
        stored if is_narrower else ours,
        reference,
        [effects_of(launch) for launch in provenance.launches],
        traced=stored is not None,
        has_float64=exact is not None and not expected.exact.rounds,
    )
    exact = None if exact is None else exact.to(ours.device)
    return Comparison(ours, reference, exact, default, expected.criteria.tolerance, expected.exact.rounds)


def judge_all(
    actual: Any,
    outputs: Mapping[str, torch.Tensor],
    expected: Expected,
    traced: Mapping[str, tuple[str, Provenance]],
) -> Check:
    """`outputs` are the tensors in `actual`, which a custom comparison gets in the same arrangement."""
    launches = in_order(each for _, found in traced.values() for each in found.launches)
    theirs = list(expected.outputs)
    if len(outputs) != len(theirs):
        line = f"We have {counted(len(outputs), 'output')}, but the reference has {len(theirs)}."
        return Check(
            [Verdict("outputs", (), "the outputs differ in number", [line], differs=True)], None, launches
        )
    keys = dict(zip(outputs, outputs if set(outputs) == set(theirs) else theirs))
    references = {label: expected.outputs[key] for label, key in keys.items()}
    if any(reference.is_complex() for reference in references.values()):
        raise TypeError("The reference is complex; compare torch.view_as_real of it and of the output.")
    fits = {
        k: t.shape == references[k].shape or t.numel() == references[k].numel() == 1
        for k, t in outputs.items()
    }
    ruling = None
    if expected.criteria.compare and all(fits.values()):
        ruling = comparators.ruling(expected.criteria.compare, actual, outputs, references)
    undefined = {launch: list(about_undefined(launch)) for launch in launches}
    verdicts = []
    for label, (name, provenance) in traced.items():
        if not fits[label]:
            verdicts.append(mismatched_shapes(name, outputs[label], references[label]))
            continue
        provenance.objections += [each for launch in provenance.launches for each in undefined[launch]]
        provenance.objections += ruling.objections if ruling else []
        values = _comparison(outputs[label], keys[label], expected, provenance)
        verdicts.append(verdict_on(name, values, provenance, ruling.accepted[label] if ruling else None))
    direct = all(found.stored is not None and not found.changed_by_torch for _, found in traced.values())
    return Check(
        verdicts, None, launches, direct and not any(effects_of(each).in_backward for each in launches)
    )


def judge(actual: Any, expected: Expected, evidence: Evidence) -> Check:
    """The check of a run that `evidence` recorded, against a reference that was evaluated before it.

    `actual` is what the run returned. None stands for the arrays that its last launch wrote.
    """
    if actual is None and evidence.launches:
        outputs = outputs_for(evidence.launches[-1], expected)
        actual = next(iter(outputs.values())) if len(outputs) == 1 else tuple(outputs.values())
    else:
        outputs = outputs_of(actual, "What the function returns")
    return judge_all(actual, outputs, expected, trace_all(outputs, Argument(), Tracer(evidence, expected)))
