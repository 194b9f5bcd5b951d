"""Assembles a function so that the cubin does not depend on where its source lies.

`tileiras` gets bytecode in which op number n is said to stand on line n of a made-up file. Moving or
re-commenting a kernel leaves those bytes alone, so the cache answers; and each line that the cubin or a
remark names leads back to one op, and from it to today's source.
"""

import itertools
import re
from functools import cached_property, partial

from ... import bytecode, toolchain
from ...ir import Block, Function, Loc, Op, Version
from ...ir.attributes import WARPS
from ...passes import Context, Remark
from ..machine_code import MachineCode
from .faults import find_fault
from .workarounds import with_printf_escaped

_FILE = "kernel".ljust(200, "_")
"""Long, to leave room for the real path in the messages of assertions."""
_FIRST_OP_LINE = 2
_MENTION = re.compile(rf'(?:loc\(\S*?)?"?{_FILE}"?:(\d+)(?::\d+)?\]?\)*:? ?')
_DECLINED = ("Missed", "Failure")


def _numbered(function: Function, version: Version) -> Function:
    lines = itertools.count(_FIRST_OP_LINE)

    def number(block: Block) -> Block:
        numbered = []
        for op in block.ops:
            loc = Loc(_FILE, next(lines), function=function.name)
            regions = tuple(map(number, op.regions))
            numbered.append(Op(op.spec, op.inputs, op.attrs, op.results, regions, loc))
        return Block(block.args, tuple(numbered))

    # Writing the real bytecode has already warned of a hint that this version drops.
    hints = {
        arch: {key: value for key, value in entry.items() if key != WARPS or version >= Version.V13_3}
        for arch, entry in function.hints.items()
    }
    return Function(function.name, number(function.body), hints, Loc(_FILE, 1, function=function.name))


def _origin(function: Function, line: int) -> tuple[Loc | None, Op | None]:
    if 0 <= line - _FIRST_OP_LINE < len(function.ops):
        op = function.ops[line - _FIRST_OP_LINE]
        return op.loc, op
    return None, None


def read_diagnostics(output: str, function: Function) -> tuple[str, Loc | None]:
    """What `tileiras` said about `function` without the made-up places, and the first real one."""
    places = (_origin(function, int(line))[0] for line in _MENTION.findall(output))
    return _MENTION.sub("", output), next(filter(None, places), None)


class TileirasCode(MachineCode):
    """The cubin of `function`. Making one runs `tileiras` unless it is cached, and may raise ToolFailure."""

    def __init__(self, function: Function, context: Context) -> None:
        arch, version = str(context.arch), context.version
        numbered = bytecode.write([with_printf_escaped(_numbered(function, version))], version, arch=arch)
        assembled = toolchain.assemble(numbered, arch, opt_level=context.opt_level)
        super().__init__(assembled, function.name, partial(_origin, function), loc=function.loc)
        self.function = function
        self.fault = find_fault(self.reader.embedded_ptx, self.reader.resources, function, arch)

    @cached_property
    def cubin(self) -> bytes:
        return re.sub(rf"{_FILE}:(\d+)(: [^\0]*)".encode(), self._locate_assertion, super().cubin)

    def _locate_assertion(self, match: re.Match[bytes]) -> bytes:
        """The printf format of an assertion with its real place, padded to the same length."""
        place = str(_origin(self.function, int(match[1]))[0] or self.function.name)
        prefix = place.encode(errors="replace").replace(b"%", b"?")[-len(_FILE) :]
        return (prefix + match[2]).ljust(len(match[0]), b"\0")

    @cached_property
    def remarks(self) -> list[Remark]:
        """The choices of `tileiras`, then where it spills."""
        choices = [
            Remark(
                "declined" if outcome in _DECLINED else "choice",
                _MENTION.sub("", message),
                *self.origin(line),
            )
            for outcome, message, line in toolchain.parse_remarks(self.assembled.remarks)
        ]
        return choices + super().remarks
