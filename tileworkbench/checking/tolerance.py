"""How far a right result may be from its reference, given the dtypes and what the kernel computes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import ml_dtypes
import torch

from tileworkbench.analysis.outline import Reduction, is_arithmetic
from tileworkbench.checking.effects import Effects
from tileworkbench.checking.outputs import dtype_name
from tileworkbench.ir import Function, Op, Trait, Value, ops, types
from tileworkbench.ir.numerics import stored_dtype

WIDE_ROUNDINGS = 32
"""The allowance, in units of float32's or float64's epsilon, for a chain of ops and library functions."""
NARROW_ROUNDINGS = 4
"""The same for a narrower type, where a user can afford only a few roundings."""

_HALVES = {types.f16: torch.float16, types.bf16: torch.bfloat16}


@dataclass(frozen=True)
class Tolerance:
    """An element is right when `|actual - reference| <= rtol * |reference| + stol * scale + atol`.

    `scale` is the size of the values around it, which bounds what cancellation can leave behind.
    """

    rtol: float
    stol: float
    atol: float
    reason: str
    given: bool = False
    epsilon: float = 0
    """That of the coarser of the result's and the reference's types."""
    fair: float = 0
    """The relative error that is allowed without any of the kernel's own roundings to narrow types."""
    factor: float = 0
    """How far from 1 rounding can move a factor that all elements share."""
    causes: str = ""
    """The kernel's own roundings that widened the tolerance."""
    narrow_sum: bool = False
    finer_reference: bool = False
    """Whether the reference was computed in a wider type than the result has."""

    def __str__(self) -> str:
        terms = [f"{self.rtol:.2g} × |reference|"] if self.rtol else []
        terms += [f"{self.stol:.2g} × its row's RMS"] if self.stol else []
        terms += [f"{self.atol:.2g}"] if self.given and self.atol else []
        return f"{' + '.join(terms) or 'exact'} ({self.reason})"


def _epsilon(element: types.Scalar) -> float:
    special = {types.tf32: 2.0**-10, types.f8E5M3FNU: 2.0**-3}
    return special.get(element) or float(ml_dtypes.finfo(stored_dtype(element)).eps)


def _name(element: types.Scalar) -> str:
    return "TF32" if element is types.tf32 else stored_dtype(element).name


def _allowance(epsilon: float) -> float:
    return epsilon * (WIDE_ROUNDINGS if epsilon < 1e-6 else NARROW_ROUNDINGS if epsilon < 0.01 else 1)


def _where(op: Op | None) -> str:
    return f" at line {op.loc.line}" if op and op.loc else ""


def _inner_roundings(function: Function) -> list[tuple[float, str]]:
    """The epsilon and the cause of each rounded value that the kernel goes on computing with."""
    exact: set[Value] = set()
    found = []
    for op in function.ops:
        floats = [v for v in op.operands if isinstance(v.type, types.TileType) and v.type.element.is_float]
        if is_arithmetic(op) or op.spec in (ops.ftof, ops.mmaf, ops.mmaf_scaled):
            for value in floats:
                if value not in exact:
                    cause = (
                        f"{_name(value.type.element)} rounding{_where(function.definitions.get(value, op))}"
                    )
                    found.append((_epsilon(value.type.element), cause))
            if op.spec is ops.tanh and op["rounding"] == "approx":
                found.append((2.0**-11, f"approximate tanh{_where(op)}"))
            if op.spec is ops.mmaf and op["lhs"].type.element.bits < 16:
                found.append((2.0**-11, f"float8 products summed with a short mantissa{_where(op)}"))
            if op.spec is ops.mmaf and op["lhs"].type.element is types.tf32:
                found.append((_epsilon(types.tf32), f"TF32 products{_where(op)}"))
            if op.spec is ops.ftof and floats[0].type.element.bits < op.result.type.element.bits:
                exact.add(op.result)
        elif op.spec.has(Trait.READS) or (
            op.spec.pure and op.spec is not ops.itof and exact.issuperset(floats)
        ):
            exact.update(op.results)
    return found


def _summing_error(reduction: Reduction) -> float:
    """Errors of rounding to nearest grow as a square root; a tensor core truncates, so its own add up."""
    epsilon = _epsilon(reduction.element)
    if reduction.element.bits < 32:
        return min(epsilon * math.sqrt(reduction.steps), 0.25)
    return epsilon * (4 * math.sqrt(reduction.length) + reduction.steps / 2)


def _reference_dtype(reference: torch.Tensor, runs: Sequence[Effects]) -> torch.dtype:
    """The dtype that the reference was computed in, where that was an input's and it was widened after."""
    if reference.element_size() > 2:
        read = {access.element for run in runs for access in run.outline.accesses if access.reads}
        for element, dtype in _HALVES.items():
            if element in read and torch.equal(reference.to(dtype).to(reference.dtype), reference):
                return dtype
    return reference.dtype


def tolerance_for(
    actual: torch.Tensor, reference: torch.Tensor, runs: Sequence[Effects], *, traced: bool, has_float64: bool
) -> Tolerance:
    """The default tolerance for `actual`. It is `traced` if `runs` wrote it, rather than just came before."""
    if not actual.is_floating_point():
        return Tolerance(0, 0, 0, f"{dtype_name(actual.dtype)} result")
    dtypes = (
        [actual.dtype, _reference_dtype(reference, runs)] if reference.is_floating_point() else [actual.dtype]
    )
    coarsest = max(dtypes, key=lambda dtype: torch.finfo(dtype).eps)
    info = torch.finfo(coarsest)
    reasons = [f"{dtype_name(coarsest)} {'result' if coarsest == actual.dtype else 'reference'}"]
    rtol = stol = _allowance(info.eps)
    fair = _allowance(min(info.eps, torch.finfo(torch.float32).eps))
    # A last rounding errs both ways, but one in the middle, as of a divisor, is shared by many elements.
    factor = max(fair, info.eps / (8 if traced and has_float64 else 2 if info.bits > 8 else 4))
    causes = []
    if traced and info.bits < 32:
        # One last rounding is relative. More is needed only for a reference that rounds along the way.
        rtol = min(rtol, 2 * info.eps)
        if has_float64 or dtypes[-1] == torch.float64:
            stol = _allowance(torch.finfo(torch.float32).eps)
        elif all(run.outline.matrix_flops and not run.outline.vector_flops for run in runs):
            stol = min(stol, info.eps * (1.5 if reference.is_cuda else 0.5))  # cuBLAS rounds partial sums
    roundings = [rounding for run in runs for rounding in _inner_roundings(run.function)]
    epsilon, cause = max(roundings, key=lambda rounding: rounding[0], default=(0, ""))
    if _allowance(epsilon) > stol:
        rtol, stol = max(rtol, _allowance(epsilon)), _allowance(epsilon)
        reasons += [cause] if epsilon > 1e-6 or info.bits > 32 else []
    if epsilon > fair:
        factor = max(factor, _allowance(epsilon) / (1 if epsilon < 1e-6 else 4))
        causes.append(cause)
    reductions = [reduction for run in runs for reduction in run.reductions() if reduction.length > 1]
    if reductions:
        worst = max(reductions, key=_summing_error)
        rtol, stol = rtol + _summing_error(worst), stol + _summing_error(worst)
        reasons.append(f"sums of up to {worst.length:,} terms in {_name(worst.element)}")
    narrow = [each for each in reductions if each.element.bits < 32]
    causes += reasons[-1:] if narrow else []
    fair += max((_summing_error(each) for each in reductions if each not in narrow), default=0)
    factor = max(factor, fair) + max(map(_summing_error, narrow), default=0)
    subnormal = info.smallest_normal * (1 if info.smallest_normal < 1e-30 else 2 * info.eps)
    reason = "; ".join(reasons)
    finer = dtypes[-1].itemsize > coarsest.itemsize
    return Tolerance(
        rtol,
        stol,
        subnormal,
        reason,
        False,
        info.eps,
        fair,
        factor,
        " and ".join(causes),
        bool(narrow),
        finer,
    )
