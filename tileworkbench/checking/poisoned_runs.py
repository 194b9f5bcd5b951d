"""Runs one launch with poison in its outputs, and records the evidence for its check."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from tileworkbench import runtime
from tileworkbench.checking.effects import effects_of
from tileworkbench.checking.evidence import Evidence
from tileworkbench.checking.writers import names_of
from tileworkbench.runtime import sandbox


def require_kernel(kernel: Any, caller: str) -> None:
    if not isinstance(kernel, runtime.Kernel):
        raise TypeError(f"{caller} needs a function decorated with @ct.kernel, not {type(kernel).__name__}.")


@contextlib.contextmanager
def poisoned_outputs(launch: runtime.Launch, partial: bool) -> Iterator[Evidence]:
    """Surrounds a run of `launch`, after poisoning the arrays that it writes and never reads.

    Afterwards, elements that a kernel may leave alone, as a scatter does, get back their values.
    """
    effects, evidence = effects_of(launch), Evidence(alone=True)
    names = [name for name in effects.written if not names_of(launch.arrays[name], launch, effects.read)]
    spared = [name for name in names if partial or name in effects.steered]
    evidence.before(launch)
    effects.before.update(zip(spared, sandbox.copy([launch.tensors[name] for name in spared])))
    for name in names:
        sandbox.poison(launch.tensors[name])
    with sandbox.isolated():
        yield evidence
    for name in names:
        tensor = launch.tensors[name]
        if name in spared:
            tensor.data.copy_(torch.where(sandbox.is_poison(tensor), effects.before[name], tensor))
        else:
            effects.before.pop(name, None)
    evidence.after(launch)
