"""The verdicts on right kernels that others wrote: cuTile's samples, whose paths are the arguments.

Each runs as a cell, with `tw.check` and its default tolerance in place of `torch.testing.assert_close`.
The samples need a GPU.
"""

import ast
import contextlib
import io
import sys
from pathlib import Path

import tileworkbench as tw


def with_checks(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "torch.testing.assert_close":
            node.func, node.args, node.keywords = ast.parse("tw.check", mode="eval").body, node.args[:2], []
            if "torch.complex" in source:
                real = ast.parse("torch.view_as_real", mode="eval").body
                node.args = [ast.Call(real, [arg], []) for arg in node.args]
    return "import sys; sys.argv.append('--correctness-check')\n" + ast.unparse(tree)


def main():
    for path in map(Path, sys.argv[1:]):
        sys.path.append(str(path.parent))
        with contextlib.redirect_stdout(io.StringIO()):
            report = tw.run_cell(with_checks(path.read_text()), "--no-timing --no-guard")
        print(f"{path.name}: {', '.join(runs.shown.status for runs in report.checks)}", report.error or "")
        for runs in report.checks:
            if runs.shown.status != "passed":
                print(runs.shown)
        sys.stdout.flush()


if __name__ == "__main__":
    main()
