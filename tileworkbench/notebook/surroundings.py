"""What holds while a cell's code runs, and again while it is timed."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tileworkbench import runtime
from tileworkbench.runtime.emulation import emulated_cuda
from tileworkbench.tile.alias import as_cuda_tile

from .options import FlagError, Options


@contextmanager
def surroundings(options: Options) -> Iterator[None]:
    """The compiler's options from the flags, our language as `cuda.tile`, and an empty command line."""
    planning = None if options.planning else False
    with ExitStack() as stack:
        try:
            stack.enter_context(
                runtime.compile_options(
                    options.arch,
                    options.bytecode_version,
                    planning,
                    backend=options.backend,
                    fast_math=options.fast_math,
                )
            )
        except ValueError as error:
            raise FlagError(str(error)) from None
        stack.enter_context(as_cuda_tile())
        stack.enter_context(emulated_cuda(enabled=options.emulate_cuda))
        # A pasted script that parses its arguments must not see the Jupyter kernel's.
        stack.callback(setattr, sys, "argv", sys.argv)
        sys.argv = ["%%tile"]
        yield
