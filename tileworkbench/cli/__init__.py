"""The `tileworkbench` command."""

import argparse
import difflib
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from . import doctor, export, run, tutorials

_FLAGS = {
    "run": ["--no-planning", "--emulate-cuda"],
    "tutorials": ["--no-open"],
    "export": ["--output", "--only", "--arch", "--force"],
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tileworkbench", description="A workbench for tile GPU kernels.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    script = commands.add_parser("run", help="run a cuTile script, with cuda.tile meaning our language")
    script.add_argument("--no-planning", action="store_true", help="leave hints that the script omits unset")
    script.add_argument(
        "--emulate-cuda", action="store_true", help="give torch a pretend GPU; kernels run on the interpreter"
    )
    script.add_argument("script", type=Path, metavar="SCRIPT")
    script.add_argument(
        "args", nargs=argparse.REMAINDER, metavar="ARGS", help="passed to the script"
    ).required = False

    package = commands.add_parser("export", help="make a package of a notebook's kernels and host functions")
    package.add_argument(
        "notebook", type=Path, metavar="NOTEBOOK", help="a notebook or a script, which is run"
    )
    package.add_argument("-o", "--output", type=Path, metavar="FOLDER", help="which also names the package")
    package.add_argument(
        "--only", nargs="+", default=(), metavar="NAME", help="default: all that launch kernels"
    )
    package.add_argument("--arch", nargs="+", default=(), help="default: that of the GPU, or else sm_90")
    package.add_argument("--force", action="store_true", help="write over an earlier export")

    commands.add_parser(
        "doctor", help="check the driver, the GPU, the toolchain and the JupyterLab extension"
    )

    course = commands.add_parser("tutorials", help="copy the tutorials out and open them in JupyterLab")
    course.add_argument(
        "folder", nargs="?", type=Path, default=Path("tile-tutorials"), help="default: %(default)s"
    )
    course.add_argument("--no-open", action="store_true", help="only copy them")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, unknown = parser.parse_known_args(argv)
    for word in unknown:
        if close := difflib.get_close_matches(word, _FLAGS.get(options.command, ()), n=1, cutoff=0.8):
            parser.exit(2, f"tileworkbench {options.command} has no flag {word}; did you mean {close[0]}?\n")
    if options.command == "tutorials":
        return tutorials.main(options.folder, open_lab=not options.no_open, lab_options=unknown)
    if unknown:
        advices = {"run": "a script's own go after its name", "export": "see --help"}
        advice = advices.get(options.command, "it takes none")
        parser.exit(2, f"tileworkbench {options.command} has no flag {unknown[0]}; {advice}.\n")
    if options.command == "run":
        return run.main(
            options.script, options.args, planning=not options.no_planning, emulate_cuda=options.emulate_cuda
        )
    if options.command == "export":
        return export.main(options.notebook, options.output, options.only, options.arch, options.force)
    return doctor.main()
