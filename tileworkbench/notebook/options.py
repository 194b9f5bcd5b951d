"""The flags on a `%%tile` line."""

from __future__ import annotations

import argparse
import difflib
import math
import shlex
from dataclasses import dataclass
from typing import NoReturn


class FlagError(ValueError):
    """A `%%tile` line that cannot be understood."""


@dataclass(frozen=True)
class Options:
    """How a cell runs. Each field is set by the flag of the same name."""

    debug: bool = False
    blocks: int | None = None
    strict: bool = False
    expect_failure: bool = False
    profile: bool = False
    counters: bool = False
    advice: bool = False
    timing: bool = True
    planning: bool = True
    emulate_cuda: bool = False
    guard: bool = True
    timeout: float | None = None
    arch: str | None = None
    bytecode_version: str | None = None
    backend: str | None = None
    fast_math: bool | None = None

    @staticmethod
    def parse(line: str) -> Options:
        """Read flags such as `--debug --timeout 30`, or raise a `FlagError` of one sentence."""
        try:
            words = shlex.split(line, comments=True)
        except ValueError:
            raise FlagError("The %%tile line has a quote or a backslash left open; close it.") from None
        parsed, unknown = _PARSER.parse_known_args(words)
        if unknown:
            raise FlagError(_explain_unknown(unknown[0]))
        if parsed.blocks is not None and not parsed.debug:
            raise FlagError("--blocks chooses what --debug checks, so add --debug.")
        if parsed.timeout is not None and not parsed.guard:
            raise FlagError("--timeout is the guard's time limit, so drop it or --no-guard.")
        parsed.profile |= parsed.counters or parsed.advice
        return Options(**vars(parsed))


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise FlagError(f"On the %%tile line, {message.removeprefix('argument ')}.")


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"give a positive number of seconds, not {text!r}")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"give a positive whole number, not {text!r}")
    return int(text)


_PARSER = _Parser(prog="%%tile", add_help=False, allow_abbrev=False, usage=argparse.SUPPRESS)
_add = _PARSER.add_argument
_FLAGS = [
    _add("--debug", action="store_true", help="run tw.debug before each launch; a finding fails the cell"),
    _add("--blocks", type=_count, metavar="N", help="with --debug, check N blocks spread over the grid"),
    _add("--strict", action="store_true", help="a suspect result fails the cell too"),
    _add("--expect-failure", action="store_true", help="show a failure on purpose; fail if there is none"),
    _add("--profile", action="store_true", help="show where the time goes, by line, and why"),
    _add("--counters", action="store_true", help="profile, and read traffic, occupancy and bank conflicts"),
    _add("--advice", action="store_true", help="profile, and try other tile sizes, hints and options"),
    _add("--no-timing", dest="timing", action="store_false", help="check, but do not time"),
    _add("--no-planning", dest="planning", action="store_false", help="add no hints to the kernel's own"),
    _add("--emulate-cuda", action="store_true", help="give torch a pretend GPU, and use the interpreter"),
    _add("--no-guard", dest="guard", action="store_false", help="do not try new code in a worker first"),
    _add("--timeout", type=_seconds, metavar="SECONDS", help="the time limit for one launch"),
    _add("--arch", metavar="sm_XX", help="the target, where nothing is launched on a GPU"),
    _add("--bytecode-version", metavar="13.X", help="the Tile IR version to write"),
    _add("--backend", metavar="NAME", help="cuda or tileiras; by default the compiler chooses"),
    _add("--fast-math", action="store_const", const=True, help="let the back end cuda approximate"),
]
HELP = _PARSER.format_help()


def _explain_unknown(word: str) -> str:
    names = [flag.option_strings[0] for flag in _FLAGS]
    close = difflib.get_close_matches("--" + word.partition("=")[0].lstrip("-"), names, n=1)
    advice = f"did you mean {close[0]}?" if close else f"its flags are {', '.join(names)}."
    return f"%%tile has no flag {word}; {advice}"
