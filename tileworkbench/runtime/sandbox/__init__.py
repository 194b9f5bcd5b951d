"""The one way to copy, poison, run and restore, in this process or in the worker."""

from .copies import copy
from .faults import KernelFault, KernelTimeout
from .guard import guarded
from .poisoning import is_poison, poison, poisoned_allocations
from .replay import Replay
from .runs import isolated, run
from .snapshot import Snapshot
from .undo import changes_of, eagerly, undoing
from .worker_client import Unavailable, study_in_worker, warm_up

__all__ = [
    "KernelFault",
    "KernelTimeout",
    "Replay",
    "Snapshot",
    "Unavailable",
    "changes_of",
    "copy",
    "eagerly",
    "guarded",
    "is_poison",
    "isolated",
    "poison",
    "poisoned_allocations",
    "run",
    "study_in_worker",
    "undoing",
    "warm_up",
]
