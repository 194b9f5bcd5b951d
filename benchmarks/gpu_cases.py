"""What a benchmark case is, and how its result is judged. The cases themselves are in `gpu_sets/`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from side_by_side import OURS, Hints, load

import tileworkbench.tile as ct

BF16, FP16, FP32, FP8 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn

Shape = tuple[int, ...]
Inputs = Callable[[], Sequence[Any]]
"""Makes a case's inputs on torch's default device."""


def norm_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The error's norm, as a share of the 2% of the result's that is allowed. bfloat16 rounds to 0.3%."""
    wide = torch.complex64 if actual.is_complex() else FP32
    return float((actual.to(wide) - expected.to(wide)).norm() / expected.to(wide).norm()) / 2e-2


def worst_error(actual: torch.Tensor, expected: torch.Tensor) -> float:
    """The worst element's error, as a share of what is allowed: two roundings, or one step of a byte."""
    if not actual.is_floating_point():
        allowed = 1 if actual.dtype in (torch.int8, torch.uint8) else 0.5
        return float((actual.double() - expected.double()).abs().max()) / allowed
    allowed = max(2 * torch.finfo(actual.dtype).eps, 1e-4)
    size = expected.float().abs()
    return float(((actual.float() - expected.float()).abs() / (size + size.mean())).max()) / allowed


def tensors(result: Any) -> Sequence[torch.Tensor]:
    return result if isinstance(result, tuple) else (result,)


def every_byte(inputs: Sequence[Any], outputs: Sequence[torch.Tensor]) -> int:
    return sum(x.nbytes for x in (*inputs, *outputs) if isinstance(x, torch.Tensor))


@dataclass(frozen=True, kw_only=True)
class Case:
    name: str
    path: Path
    function: str | Callable[..., Any]
    """The name of a host function of the module at `path`, or a function of that module and the inputs."""
    inputs: Inputs
    reference: Callable[..., Any] | None = None
    """Gives the right result for the inputs. If there is none, cuTile's result is taken."""
    error: Callable[[torch.Tensor, torch.Tensor], float] = norm_error
    eager: Callable[..., Any] | None = None
    """What a user of torch would run instead."""
    moved: Callable[[Sequence[Any], Sequence[torch.Tensor]], int] | None = None
    """For a case that memory bounds, the bytes that must move, given its inputs and outputs."""
    small_inputs: Inputs | None = None
    """Inputs for the interpreter. A case that has them also runs on the "meta" device."""
    launches_only: bool = False
    """Whether to time the kernels alone, without the torch code between them."""
    awkward: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    hints: Sequence[Hints] = ()
    """The sets of hints that cuTile is also tried with, the usual best first."""

    def make_inputs(self, device: str) -> Sequence[Any]:
        """Seeded inputs: small ones for "cpu", and those that are timed for "cuda" and "meta"."""
        torch.manual_seed(0)
        with torch.device(device):
            return self.small_inputs() if device == "cpu" and self.small_inputs else self.inputs()

    def run(self, module: Any, inputs: Sequence[Any]) -> Any:
        if callable(self.function):
            return self.function(module, *inputs)
        return getattr(module, self.function)(*inputs, **self.options)

    def launches(self, device: str = "meta") -> list[tuple[ct.kernel, tuple[int, ...], tuple[Any, ...]]]:
        """The kernel, grid and arguments of each launch, with nothing run."""
        with mock.patch.object(ct, "launch") as launch:
            self.run(load(self.path, OURS), self.make_inputs(device))
        return [(call.args[2], call.args[1], call.args[3]) for call in launch.call_args_list]

    def share_of_tolerance(self, actual: Any, expected: Any) -> float:
        """At most 1 if `actual` is right. NaN, which is not, if it holds one."""
        pairs = zip(tensors(actual), tensors(expected), strict=True)
        return float(torch.tensor([self.error(*pair) for pair in pairs]).max())


def normal(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    """Random data. On the "meta" device none is drawn, which saves torch a second of imports."""
    data = torch.empty(shape, dtype=FP32 if dtype is FP8 else dtype)
    return (data if data.is_meta else data.normal_()).to(dtype)


def positive(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    data = normal(dtype, *shape)
    return data if data.is_meta else data.abs_()


def integers(dtype: torch.dtype, low: int, high: int, *shape: int) -> torch.Tensor:
    data = torch.empty(shape, dtype=dtype)
    return data if data.is_meta else data.random_(low, high)


def normals(dtype: torch.dtype, *shapes: Shape) -> Inputs:
    return lambda: [normal(dtype, *shape) for shape in shapes]


def case_name(what: str, dtype: torch.dtype, shape: Sequence[int]) -> str:
    return f"{what}, {'×'.join(map(str, shape))} {str(dtype).removeprefix('torch.')}"


def everyday_case(
    host: Callable[..., Any],
    eager: Callable[..., Any],
    size: int,
    inputs: Callable[[int], Sequence[Any]],
    *,
    small: int | None = None,
    awkward: bool = False,
    moved: Callable[[Sequence[Any], Sequence[torch.Tensor]], int] | None = every_byte,
) -> Case:
    """A host function beside its equal in torch, which in float32 is also the reference.

    `inputs(size)` are timed, and `inputs(small)` interpreted. An awkward case has odd or misaligned rows.
    """

    def reference(*given: Any) -> Any:
        return eager(*(x.float() if torch.is_tensor(x) and x.is_floating_point() else x for x in given))

    with torch.device("meta"):
        first = inputs(size)[0]
    return Case(
        name=case_name(host.__name__, first.dtype, first.shape),
        path=Path(inspect.getfile(host)),
        function=host.__name__,
        inputs=functools.partial(inputs, size),
        small_inputs=functools.partial(inputs, small or 32 + size % 16),
        reference=reference,
        error=worst_error,
        eager=eager,
        moved=moved,
        awkward=awkward,
    )
