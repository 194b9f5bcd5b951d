"""Text in, text out. A case in `cases/` names its passes after `RUN:`; `CHECK` lines match IR, then remarks.

A case with `INPUTS:` is also interpreted before its passes, after them, and after each pass of the whole
pipeline. Each `|`-separated entry gives the scalar parameters; pointers get arrays of 256 small numbers.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from filecheck.matcher import Matcher
from filecheck.options import Options

from tileworkbench import bytecode, interpreter
from tileworkbench.ir import Version, verify
from tileworkbench.ir.numerics import stored_dtype
from tileworkbench.ir.parser import parse_function
from tileworkbench.ir.printer import Names, print_function
from tileworkbench.ir.types import Pointer
from tileworkbench.passes import PIPELINE, Context

PASSES = {each.name: each for each in PIPELINE}
CASES = {
    f"{path.stem}: {text.split(chr(10))[0]}": "// " + text
    for path in sorted(Path(__file__).with_name("cases").glob("*.tir"))
    for text in path.read_text().split("// CASE: ")[1:]
}


def directive(text, name, default=""):
    found = re.search(rf"^// {name}:(.*)$", text, re.MULTILINE)
    return found[1].strip() if found else default


def stages(text, names):
    functions = [parse_function(text)]
    context = Context(version=Version.parse(directive(text, "VERSION", "13.5")))
    verify(functions[0])
    for name in names:
        functions.append(PASSES[name].run(functions[-1], context))
        verify(functions[-1])
    return functions, context


def interpret(function, scalars):
    scalars, values, memory = iter(scalars), [], {}
    for i, param in enumerate(function.params):
        if isinstance(param.type.element, Pointer):
            numbers = np.random.default_rng(i).integers(-9, 9, 256)
            memory[param.name] = numbers.astype(stored_dtype(param.type.element.pointee))
            values.append(memory[param.name].ctypes.data)
        else:
            values.append((float if param.type.element.is_float else int)(next(scalars)))
    interpreter.run(function, (1,), values, memory, output=lambda text: None)
    return {name: array.tobytes() for name, array in memory.items()}


@pytest.mark.parametrize("name", CASES)
def test_output(name, tmp_path):
    text = CASES[name]
    functions, context = stages(text, directive(text, "RUN").split())
    remarks = [f"{remark.kind}: {remark.message}" for remark in context.take_remarks()]
    unchanged = ["unchanged"] if functions[-1] is functions[0] else []
    names = Names()
    print_function(functions[0], names)
    output = "\n".join([print_function(functions[-1], names), *unchanged, *remarks, ""])
    (tmp_path / "case").write_text(text)
    (tmp_path / "output").write_text(output)
    options = Options(str(tmp_path / "case"), str(tmp_path / "output"))
    assert Matcher.from_opts(options).run() == 0, output


@pytest.mark.parametrize("name", [name for name, text in CASES.items() if "// INPUTS:" in text])
def test_results_are_kept(name):
    text = CASES[name]
    (before, *_, after), _ = stages(text, directive(text, "RUN").split() * 2)
    whole, context = stages(text, PASSES)
    assert bytecode.write([whole[-1]], context.version, arch="sm_90")
    for inputs in directive(text, "INPUTS").split("|"):
        expected = interpret(before, inputs.split())
        for function in dict.fromkeys([after, *whole]):
            assert interpret(function, inputs.split()) == expected, print_function(function)


def test_every_pass_has_a_case():
    tested = {name for text in CASES.values() for name in directive(text, "RUN").split()}
    assert tested >= set(PASSES) - {"planning"}
