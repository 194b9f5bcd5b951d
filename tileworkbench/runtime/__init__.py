"""From Python arguments to a running kernel, on the GPU or on the interpreter."""

from .arguments import bind
from .copies import copy_arguments
from .devices import device
from .faults import KernelFault, KernelTimeout
from .host import host_arguments
from .kernel import Kernel
from .launcher import checked_grid, compile, launch
from .records import Launch, recent_launches
from .scopes import compile_options, guarded, observe
from .streams import stream_handle

__all__ = [
    "Kernel",
    "KernelFault",
    "KernelTimeout",
    "Launch",
    "bind",
    "checked_grid",
    "compile",
    "compile_options",
    "copy_arguments",
    "device",
    "guarded",
    "host_arguments",
    "launch",
    "observe",
    "recent_launches",
    "stream_handle",
]
