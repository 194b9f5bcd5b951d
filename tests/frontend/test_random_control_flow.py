"""Random nests of branches, loops and jumps give in a kernel what they give in Python."""

import random
import re

import numpy as np
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.ir import verify


def expression(rng):
    x, y = rng.choice("abn"), rng.choice(["a", "b", "n", "1", "3"])
    return rng.choice([x, str(rng.randrange(5)), f"({x} + {y}) % 97", f"({x} * 3 - {y}) % 31"])


def block(rng, depth, in_loop):
    lines = []
    for _ in range(rng.randrange(1, 4)):
        kind = rng.choice(["assign", "if", "if", "for", "while"]) if depth else "assign"
        test = rng.choice([f"{expression(rng)} % 3 == 1", f"{expression(rng)} > {expression(rng)}"])
        if kind == "assign":
            lines.append(f"{rng.choice('ab')} = {expression(rng)}")
            continue
        heading = {
            "if": [f"if {test}:"],
            "for": [f"for i{depth} in range({expression(rng)} % 4):"],
            "while": [f"w{depth} = 0", f"while w{depth} < 3:", f"    w{depth} += 1"],
        }[kind]
        lines += [*heading, *block(rng, depth - 1, in_loop or kind != "if")]
        if kind == "if" and rng.random() < 0.5:
            lines += ["else:", *block(rng, depth - 1, in_loop)]
    if rng.random() < 0.35:
        lines.append(rng.choice([f"return {expression(rng)}", *["break", "continue"] * in_loop]))
    return [f"    {line}" for line in lines]


@pytest.mark.parametrize("inlined", [True, False], ids=["helper", "kernel"])
@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_python(seed, inlined, define):
    body = "\n".join(["    a, b = 1, n", *block(random.Random(seed), 3, False), "    return a * 100 + b"])
    own = re.sub(r"return (.*)", r"ct.scatter(out, n, \1); return", body)
    kernel = "    ct.scatter(out, n, helper(n))" if inlined else own
    namespace = define(f"def helper(n):\n{body}\n@ct.kernel\ndef apply(out):\n    n = ct.bid(0)\n{kernel}\n")
    out = np.zeros(16, np.int32)
    for stage in tw.compile(namespace["apply"], (out,)).stages:
        verify(stage.function)
    ct.launch(None, (16,), namespace["apply"], (out,))
    assert out.tolist() == [namespace["helper"](n) for n in range(16)], body
