"""On random IR: passes keep results, analyses tell the truth, and tokens order every conflict."""

import itertools
import os

import numpy as np
import pytest

from tileworkbench import bytecode, interpreter
from tileworkbench.analysis.divisibility import Divisibility
from tileworkbench.analysis.ranges import Ranges
from tileworkbench.ir import Trait, ops, types, verify
from tileworkbench.ir.semantics import evaluate
from tileworkbench.passes import PIPELINE, Context, pipeline

SEEDS = range(int(os.environ.get("TILEWORKBENCH_RANDOM_PROGRAMS", 13)))
OPTIONAL = [each.name for each in PIPELINE if not each.required]


def lowered(function, disabled=()):
    context = Context()
    for each in pipeline(disabled):
        function = each.run(function, context)
        verify(function)
    return function


def results(program, function, scalars):
    values, memory = program.arguments(scalars)
    interpreter.run(function, (1,), values, memory)
    return [array.tolist() for array in memory.values()]


class Trace:
    """Runs one block, recording integers and memory accesses. A token is the set of accesses before it."""

    def __init__(self, function, values, memory):
        self.cells = {a.ctypes.data + 4 * i: int(n) for a in memory.values() for i, n in enumerate(a)}
        self.values, self.seen, self.accesses = {}, [], []
        with np.errstate(all="ignore"):
            self.block(function.body, [np.array([v], "i8" if i < 3 else "i4") for i, v in enumerate(values)])

    def define(self, values, contents):
        self.values.update(zip(values, contents, strict=True))
        integers = [v for v in values if v.type in (types.tile(types.i8), types.tile(types.i32))]
        self.seen += [(value, self.values[value].item(0)) for value in integers]

    def block(self, block, args):
        self.define(block.args, args)
        for op in block.ops:
            operands = [self.values[value] for value in op.operands]
            if op.spec.has(Trait.TERMINATOR):
                return op.spec, operands
            if op.spec is ops.if_:
                end, operands = self.block(op.regions[not operands[0].item()], [])
                if end is not ops.yield_:
                    return end, operands
            elif op.regions:
                operands = self.loop(op, operands)
            else:
                operands = self.simple(op, operands)
            self.define(op.results, operands)

    def loop(self, op, operands):
        counted = op.spec is not ops.loop
        carried = operands[3 * counted :]
        for i in range(*(x.item() for x in operands[:3])) if counted else itertools.count():
            end, carried = self.block(op.regions[0], [np.array([i], "i4")] * counted + carried)
            if end is ops.break_:
                break
        return carried

    def simple(self, op, operands):
        if op.spec.numpy:
            return [evaluate(op, *operands)]
        if op.spec is ops.get_tile_block_id:
            return [np.array([5], "i4")] * 3
        if op.spec in (ops.make_token, ops.join_tokens):
            return [frozenset().union(*operands)]
        return operands[:1] if op.spec.pure else self.access(op)

    def access(self, op):
        type = (op.get("value") or op.result).type
        start = self.values[op.get("view") or op["pointers"]].item()
        start += sum(self.values[index].item() * 4 * type.size for index in op.get("index", ()))
        cells = range(start, start + 4 * type.size, 4)
        old = np.array([self.cells[cell] for cell in cells], "i4").reshape(1, *type.shape)
        if op.spec.has(Trait.WRITES):
            self.cells.update(zip(cells, self.values[op["value"]].ravel().tolist()))
        before = self.values.get(op["token"], frozenset())
        self.accesses.append((op, set(cells), before))
        return [old, before | {len(self.accesses) - 1}][-len(op.results) :]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_pipeline_keeps_results_with_any_pass_off(random_program, seed):
    program = random_program(seed)
    choices = [], [OPTIONAL[seed % len(OPTIONAL)]], OPTIONAL
    finals = [lowered(program.function, disabled) for disabled in choices]
    assert all(bytecode.write([final], Context().version) for final in finals)
    for scalars in program.inputs:
        expected = results(program, program.function, scalars)
        assert [results(program, final, scalars) for final in finals] == [expected] * len(finals)


@pytest.mark.parametrize("seed", SEEDS)
def test_ranges_and_divisors_hold_for_every_value(random_program, seed):
    program = random_program(seed)
    ranges, divisors = Ranges(program.function), Divisibility(program.function)
    for scalars in program.inputs:
        for value, number in Trace(program.function, *program.arguments(scalars)).seen:
            assert ranges[value].low <= number <= ranges[value].high
            assert number % divisors[value] == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_tokens_order_every_pair_that_needs_it(random_program, seed):
    program = random_program(seed)
    final = lowered(program.function, ["hoist"])
    for scalars in program.inputs:
        accesses = Trace(final, *program.arguments(scalars)).accesses
        for (i, (early, cells, _)), (_, (late, later_cells, before)) in itertools.combinations(
            enumerate(accesses), 2
        ):
            conflict = cells & later_cells and (early.spec.has(Trait.WRITES) or late.spec.has(Trait.WRITES))
            atomics = "weak" not in (early["order"], late["order"])
            if conflict or atomics or early["order"] == "acquire" or late["order"] == "release":
                assert i in before
