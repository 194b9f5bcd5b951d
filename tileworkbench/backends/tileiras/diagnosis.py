"""Explains a failure of `tileiras`: the installation or the kernel, what works, and a reproducer."""

import contextlib
import dataclasses
import shlex
import shutil
from pathlib import Path

from ... import bytecode, toolchain
from ...ir import Block, Function, Version, make_op, ops, verify
from ...ir.errors import TileCompilerExecutionError, TileCompilerTimeoutError, TileError
from ...ir.printer import print_function
from ...passes import Context
from ...toolchain import cache
from ...toolchain.assembler import INPUT
from ...toolchain.tools import INSTALL
from .machine_code import TileirasCode, read_diagnostics

_REPRODUCERS_KEPT = 20


class BrokenInstallation(TileCompilerExecutionError, toolchain.ToolchainMissing):
    """`tileiras` cannot assemble even an empty kernel."""


def check_installation(arch: str, version: Version) -> None:
    """Assembles an empty kernel, and raises with what to do if that fails."""
    assembler = toolchain.find_assembler()
    if version > assembler.newest_version:
        raise BrokenInstallation(
            f"The installed tileiras {assembler.release} cannot read bytecode {version}; "
            f"ask for version {assembler.newest_version}, or run: {INSTALL}"
        )
    empty = Function("empty", Block((), (make_op(ops.return_, ()),)))
    try:
        probe = bytecode.write([empty], version, debug_info="none")
        toolchain.assemble(probe, arch, opt_level=0, debug_info="none", cached=False)
    except toolchain.ToolFailure as failure:
        if failure.status is None:
            raise TileCompilerTimeoutError(
                f"{failure}, even on an empty kernel: raise the limit with ct.compiler_timeout, "
                "and if that does not help, check the installation with `tileworkbench doctor`."
            ) from None
        raise BrokenInstallation(
            f"The installation is broken, not your kernel: {failure} even on an empty kernel for {arch}.\n"
            f"{failure.quoted}"
            f"{assembler.path} needs ptxas and libnvvm of its own release ({assembler.release}) beside it. "
            f"Run: {INSTALL}"
        ) from None


def explain(failure: toolchain.ToolFailure, function: Function, context: Context, tried: str) -> TileError:
    """The error for a failure. `tried` lists earlier retries. Raises if the installation is at fault."""
    check_installation(str(context.arch), context.version)
    verify(function)
    output, loc = read_diagnostics(failure.output, function)
    timed_out = failure.status is None
    # Each retry of a slow kernel may take the whole limit again, so there is only one.
    levels = [level for level in reversed(range(context.opt_level)) if level == 0 or not timed_out]
    working = next((level for level in levels if _assembles(function, context, level)), None)
    if working is not None:
        advice = f"It assembles at a lower optimisation level: use @ct.kernel(opt_level={working})."
    else:
        advice = (
            "It fails at lower optimisation levels too. " * bool(levels) + "Try smaller tiles or fewer hints."
        )
    if timed_out:
        advice += " ct.compiler_timeout(seconds) sets the limit."
    message = (
        f"{failure} on the kernel {function.name} for {context.arch}; the installation itself works.\n"
        f"{dataclasses.replace(failure, output=output).quoted}{tried}{advice}\n"
        f"{save_reproducer(failure, function, context)}"
    )
    error = TileCompilerTimeoutError if timed_out else TileCompilerExecutionError
    return error(message.strip(), loc or function.loc)


def _assembles(function: Function, context: Context, opt_level: int) -> bool:
    try:
        TileirasCode(function, dataclasses.replace(context, opt_level=opt_level))
    except toolchain.ToolFailure:
        return False
    return True


def save_reproducer(failure: toolchain.ToolFailure, function: Function, context: Context) -> str:
    """Saves the bytecode, the IR and the command, and returns a sentence that says where."""
    module = bytecode.write([function], context.version, arch=context.arch)
    root = cache.directory() / "reproducers"
    folder = root / f"{function.name[:60]}-{cache.make_key(module, failure.command)[:10]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / INPUT).write_bytes(module)
        (folder / "kernel.txt").write_text(print_function(function), encoding="utf-8")
        (folder / "output.txt").write_text(f"{failure}\n{failure.output}\n", encoding="utf-8")
        script = (
            f'#!/bin/sh\ncd "$(dirname "$0")"\nunset CUDA_HOME CUDA_PATH\n{shlex.join(failure.command)}\n'
        )
        (folder / "reproduce.sh").write_text(script, encoding="utf-8")
        folder.touch()
    except OSError as error:
        return f"A reproducer could not be saved: {error}"
    with contextlib.suppress(OSError):
        for old in sorted(root.iterdir(), key=lambda path: Path.stat(path).st_mtime)[:-_REPRODUCERS_KEPT]:
            shutil.rmtree(old)
    return f"A reproducer is saved in {folder}"
