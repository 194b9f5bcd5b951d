"""The order of the passes, and the place of a user's own among them."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from ..ir import Function, verify
from ..ir.errors import VerificationError
from ..ir.rewriter import Rule
from . import (
    cleanup,
    count_loops,
    cse,
    dead_code,
    divisibility,
    fma,
    fold,
    hoist,
    legalize,
    lower,
    materialize,
    ranges,
    split_loops,
    static_views,
    tokens,
)
from .base import Context, Pass

PIPELINE: tuple[Pass, ...] = (
    materialize.PASS,
    fold.PASS,
    dead_code.PASS,
    fma.PASS,  # After dead uses of a product are gone, and before cse gives it new ones.
    count_loops.PASS,
    ranges.PASS,  # While % is still one op.
    lower.PASS,
    cse.PASS,
    tokens.PASS,
    hoist.PASS,  # Tokens say which loads may move.
    split_loops.PASS,  # Hoisting puts the bound outside the loop.
    divisibility.PASS,  # Assumptions would hold back hoisting.
    static_views.PASS,
    cleanup.PASS,
    legalize.PASS,
)

OwnPass = Pass | Rule | Callable[[Function, Context], Function]


def pipeline(
    disabled: Iterable[str] = (), extra: Iterable[OwnPass] = (), last: Iterable[Pass] = ()
) -> tuple[Pass, ...]:
    """`PIPELINE` and `last`, with the `extra` passes in their places, less those named in `disabled`."""
    passes = [*PIPELINE, *last]
    own: set[str] = set()
    for each in map(_as_pass, [extra] if isinstance(extra, Pass | Rule) or callable(extra) else extra):
        if any(each.name == other.name for other in passes):
            raise ValueError(f"Two passes are named {each.name!r}: give yours another name")
        place = _find(each.after, passes) + 1
        while place < len(passes) and passes[place].name in own:
            place += 1
        passes.insert(place, _verified(each))
        own.add(each.name)
    names = [disabled] if isinstance(disabled, str) else list(disabled)
    for name in names:
        if passes[_find(name, passes)].required:
            raise ValueError(f"The pass {name!r} cannot be switched off: valid bytecode needs it")
    return tuple(each for each in passes if each.name not in names)


def _find(name: str, passes: list[Pass]) -> int:
    names = [each.name for each in passes]
    if name not in names:
        raise ValueError(f"There is no pass named {name!r}: choose from {', '.join(names)}")
    return names.index(name)


def _as_pass(own: OwnPass) -> Pass:
    if isinstance(own, Pass):
        return own
    if isinstance(own, Rule):
        return Pass.from_rules(own.name, own.purpose, own)
    if not callable(own):
        raise TypeError(f"An extra pass is a Pass, a rule or a function of (function, context), not {own!r}")
    name = getattr(own, "__name__", type(own).__name__).replace("_", "-")
    return Pass(name, (own.__doc__ or name).strip().splitlines()[0], own)


def _verified(own: Pass) -> Pass:
    def run(function: Function, context: Context) -> Function:
        result = own.run(function, context)
        if not isinstance(result, Function):
            raise TypeError(f"The pass {own.name!r} must return a Function, but returned {result!r}")
        try:
            verify(result)
        except VerificationError as error:
            raise VerificationError(
                f"The pass {own.name!r} broke the IR: {error.message}", error.loc
            ) from None
        return result

    return replace(own, run=run)
