"""Declares a function of the language once: its signature, its manual and its meaning."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from ..values import Tile

Function = Callable[..., Any]
_SAMPLES = {"vector": "the int32 array [0, 1, ..., 9]", "matrix": "the 4x4 int32 array of 0 to 15"}


class HostCallError(RuntimeError):
    """A function that only a kernel may call was called from ordinary Python."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}() can only be called inside a kernel; run one with ct.launch")
        self.name = name


def builtin(implementation: Function, *, pure: bool = False, name: str = "", doc: str = "") -> Function:
    """The public function whose calls the front end hands to `implementation(cx, ...)`.

    A `pure` one also runs as plain Python, on numbers, or on tiles inside `static_eval`.
    """
    name = name or implementation.__name__.removesuffix("_")

    def public(*args: Any, **kwargs: Any) -> Any:
        if not pure:
            raise HostCallError(name)
        return implementation(next((x.cx for x in args if isinstance(x, Tile)), None), *args, **kwargs)

    parameters = list(inspect.signature(implementation).parameters.values())[1:]
    public.__name__ = public.__qualname__ = name
    public.__module__ = "tileworkbench.tile"
    public.__doc__ = _manual(doc or implementation.__doc__ or "")
    vars(public).update(
        implementation=implementation,
        __signature__=inspect.Signature([p.replace(annotation=p.empty) for p in parameters]),
    )
    return public


pure_builtin = functools.partial(builtin, pure=True)


def method(owner: type, **options: Any) -> Callable[[Function], Function]:
    """Declares a method of `owner`. The value it is called on follows `cx`."""

    def declare(implementation: Function) -> Function:
        public = builtin(implementation, **options)
        setattr(owner, public.__name__, public)
        return public

    return declare


def _manual(doc: str) -> str:
    text, prompt, example = inspect.cleandoc(doc).partition(">>>")
    if not prompt:
        return text
    given = " and ".join(f"`{name}` is {what}" for name, what in _SAMPLES.items() if name in example)
    return f"{text.rstrip()}\n\nIn a kernel{', where ' + given if given else ''}:\n\n{prompt}{example}"
