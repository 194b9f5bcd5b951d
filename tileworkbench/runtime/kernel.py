"""The `@ct.kernel` decorator, and the compilations that a kernel keeps."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from ..compiler import Compilation, Options, compile_kernel
from ..language.annotations import parameter_annotations
from ..language.constraints import ParameterConstraint
from ..language.hints import Hint, KernelHints
from ..language.signature import CallingConvention, KernelSignature
from ..locks import ProcessLock


class Kernel:
    """Makes a function a tile kernel, which `ct.launch` runs once for each block of a grid.

    The options are hints: they change speed, never results. Each takes an integer or a `ct.ByTarget`, and
    the planner chooses those left out.

    - `num_ctas`: thread blocks that work on one tile block together; 1, 2, 4, 8 or 16.
    - `occupancy`: blocks that should fit on a multiprocessor at once; 1 to 32.
    - `num_worker_warps`: warps that compute; 4 or 8, and with tileiras 13.5 any power of 2 up to 32.
    - `opt_level`: how hard `tileiras` optimises; 0 to 3.

    >>> @ct.kernel(occupancy=2)
    ... def double(x):
    ...     ct.store(x, (ct.bid(0),), 2 * ct.load(x, (ct.bid(0),), (4,)))
    >>> x = torch.ones(8, device=tw.device())
    >>> ct.launch(None, (2,), double, (x,))
    >>> x.sum().item()
    16.0
    """

    def __new__(cls, function: Callable[..., Any] | None = None, /, **hints: Any) -> Any:
        KernelHints().replace(**hints)
        return functools.partial(cls, **hints) if function is None else super().__new__(cls)

    def __init__(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        num_ctas: Hint = None,
        occupancy: Hint = None,
        opt_level: Hint = 3,
        num_worker_warps: Hint = None,
    ) -> None:
        if not inspect.isfunction(function):
            raise TypeError(
                f"@ct.kernel goes on a Python function, and takes hints by name; got {function!r}."
            )
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.name: str = function.__name__
        self.hints = KernelHints(num_ctas, occupancy, opt_level, num_worker_warps)
        self.parameter_names = tuple(inspect.signature(function).parameters)
        self.annotations = parameter_annotations(function)
        self.launch_caches: list[Any] = []
        """The earlier launches that can be repeated: a `LaunchCache` for each set of argument types."""
        self._compilations: dict[tuple[Any, ...], Compilation] = {}
        self._lock = ProcessLock()
        self._variants: dict[tuple[Any, ...], Kernel] = {}

    @property
    def _pyfunc(self) -> Callable[..., Any]:
        """cuTile's name for `function`, which scripts written for it use."""
        return self.function

    def replace_hints(self, **hints: Hint) -> "Kernel":
        """The same function with these hints changed. Asking again gives that kernel, already compiled.

        >>> @ct.kernel(occupancy=2)
        ... def nothing():
        ...     pass
        >>> nothing.replace_hints(occupancy=4).hints.occupancy
        4
        """
        key = tuple((name, hint if type(hint) is int else repr(hint)) for name, hint in hints.items())
        if key not in self._variants:
            self._variants[key] = Kernel(self.function, **vars(self.hints.replace(**hints)))
        return self._variants[key]

    def specialise(self, parameters: tuple[ParameterConstraint, ...], options: Options) -> Compilation:
        """Compiles, unless that has been done and nothing that the kernel read has changed since."""
        options = options.with_environment()
        key = (parameters, options)
        with self._lock:
            compilation = self._compilations.get(key)
            if compilation is None or not compilation.dependencies.unchanged():
                signature = KernelSignature(parameters, CallingConvention.oldest_for(parameters))
                compilation = compile_kernel(self.function, self.hints, signature, options)
                self._compilations[key] = compilation
            return compilation

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(f"A kernel is not called but launched: ct.launch(None, grid, {self.name}, args).")

    def __getitem__(self, grid: Any) -> NoReturn:
        self()

    def __deepcopy__(self, memo: Any) -> "Kernel":
        return self

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(self.parameter_names)})>"
