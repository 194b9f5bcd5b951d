"""From Python arguments to a running kernel, on the GPU or on the interpreter."""

from . import sandbox
from .arguments import arrays_in, bind
from .arrays import is_array
from .devices import device
from .grids import checked_grid
from .history import Trace, launches_of, times_made
from .host import host_arguments
from .kernel import Kernel
from .launcher import compile, launch, prepare
from .records import Launch
from .sandbox import KernelFault, KernelTimeout, guarded
from .scopes import Observer, compile_options, current_scope, hidden, observe, observers
from .streams import stream_handle
from .tensors import as_tensor, overlap, same_bits, span

__all__ = [
    "Kernel",
    "KernelFault",
    "KernelTimeout",
    "Launch",
    "Observer",
    "Trace",
    "arrays_in",
    "as_tensor",
    "bind",
    "checked_grid",
    "compile",
    "compile_options",
    "current_scope",
    "device",
    "guarded",
    "hidden",
    "host_arguments",
    "is_array",
    "launch",
    "launches_of",
    "times_made",
    "observe",
    "observers",
    "overlap",
    "prepare",
    "same_bits",
    "sandbox",
    "span",
    "stream_handle",
]
