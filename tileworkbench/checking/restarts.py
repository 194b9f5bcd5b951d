"""With no record of what an output held, whether launches that update it could have made its values.

They are run again on copies. One that changes its own result cannot have found that result there already.
One that does not must give it from some other start.
"""

from collections.abc import Callable, Iterator, Sequence

import torch

from tileworkbench import runtime
from tileworkbench.checking.effects import arguments_before, described, effects_of
from tileworkbench.checking.objections import Objection
from tileworkbench.checking.writers import Writers, job_of, names_of
from tileworkbench.runtime import Launch, sandbox

MAYBE_RIGHT = "an output that may have been right before the launch"


def about_unknown_start(
    name: str,
    stored: torch.Tensor,
    writers: Writers,
    inputs: Sequence[torch.Tensor],
    is_right: Callable[[torch.Tensor], bool],
) -> Iterator[Objection]:
    """`inputs` are the reference's, of which one may be the copy that was taken before the launch."""
    array, last = described(stored), writers.launches[-1]
    earlier = [each for each in writers.superseded if names_of(array, each, effects_of(each).written)]
    attempts = [each for each in earlier if each.name == last.name or job_of(each) == job_of(last)]
    is_atomic = not names_of(array, last, effects_of(last).reworked)
    if not (attempts or is_atomic):
        return
    if (again := _result([last], stored, stored)) is None:
        if not attempts:
            return
    elif not is_right(again):
        return
    else:
        starts = [each for each in inputs if (each.shape, each.dtype) == (stored.shape, stored.dtype)]
        starts += _fills(stored) if is_atomic else []
        # Atomics may gather a result over several launches, of which each does a job of its own.
        parts = [*{job_of(each): each for each in (*earlier, *writers.launches)}.values()]
        runs = [[last], parts] if is_atomic and len(parts) > 1 else [[last]]
        results = (_result(run, stored, start) for run in runs for start in starts if not is_right(start))
        if any(result is not None and is_right(result) for result in results):
            return
    source = f"what {attempts[-1].name} left there" if attempts else "what it held"
    line = (
        f"{last.name} updates {name}, and nothing shows that its values are not just {source}. "
        "Check it in a cell or with tw.verify, which see the array before the launch."
    )
    yield Objection(MAYBE_RIGHT, line)


def _fills(like: torch.Tensor) -> list[torch.Tensor]:
    """What atomics usually start from: nothing, an extreme, or a value that still shows in the result."""
    limits = torch.finfo(like.dtype) if like.is_floating_point() else torch.iinfo(like.dtype)
    flat = like.flatten().cpu()
    shown = [flat[pick(flat.double())].item() for pick in (torch.argmin, torch.argmax)]
    values = dict.fromkeys([0, limits.min, limits.max, max(limits.min, -1), *shown])
    return [torch.tensor(value, dtype=like.dtype).expand(like.shape) for value in values]


def _result(launches: Sequence[Launch], stored: torch.Tensor, start: torch.Tensor) -> torch.Tensor | None:
    """What the launches make of `start`. None if their inputs are gone, or other values could derail them."""
    for launch in launches:
        effects = effects_of(launch)
        args = arguments_before(launch, set(effects.read) - set(effects.updated))
        if args is None or effects.before.keys() & effects.updated or not _keeps_its_course(launch):
            return None
        *copies, output = sandbox.copy((*args, stored))
        start = output.copy_(start)
        with sandbox.isolated():
            runtime.launch(None, launch.grid, launch.kernel, tuple(copies))
    return start


def _keeps_its_course(launch: Launch) -> bool:
    """Whether what the updated arrays hold can decide no address, branch or loop."""
    effects = effects_of(launch)
    if effects.outline.exact and not effects.follows_data:
        return True
    reads = (access for name in effects.updated for access in effects.accesses(name) if access.reads)
    return not any(effects.function.users.get(access.op.results[0]) for access in reads)
