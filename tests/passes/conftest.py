"""Seeded random IR: integer arithmetic near the edges of its range, loops, branches and memory."""

import random

import numpy as np
import pytest

from tileworkbench.ir import Builder, Function, Value, ops, verify
from tileworkbench.ir.types import Pointer, TensorView, i1, i8, i32, tile, token

INT, BOOL, POINTER = tile(i32), tile(i1), tile(Pointer(i32))
NUMBERS = [0, 1, 1, 2, 3, 4, 7, 8, 16, 48, -1, -5, -16, 2**30, 2**31 - 1, -(2**31)]
PREDICATES = ops.cmpi.attrs[0].choices
SIGNS = ["signed", "signed", "unsigned"]


class Program:
    """`function` takes arrays x, y and z, of which y and z overlap, then a size and any integer."""

    def __init__(self, seed):
        self.random, self.builder = random.Random(seed), Builder()
        params = [Value(POINTER, name) for name in "xyz"] + [Value(INT, "size"), Value(INT, "any")]
        regions = [("x",), ("y", "both"), ("z", "both")]
        self.arrays = [self.emit(ops.known, p, memory=names) for p, names in zip(params, regions)]
        size = self.emit(ops.known, params[3], lower=0, divisor=4)
        values = [size, params[4], self.builder.op(ops.get_tile_block_id, [INT] * 3).results[0]]
        self.statements(values, 14, 0, None)
        for i, value in enumerate(values[-12:]):
            self.emit(ops.store_ptr_tko, self.at(self.arrays[0], self.number(20 + i)), value, type=token)
        self.builder.op(ops.return_, ())
        self.function = Function("random", self.builder.block(params))
        verify(self.function)
        self.inputs = [(0, -1), (4, 3), (12, 2**31 - 1), (2**31 - 4, -(2**31))]

    def arguments(self, scalars):
        data = np.arange(-40, 40, dtype=np.int32) ** 3
        memory = {"x": data[:32], "y": data[32:], "z": data[33:]}
        return [array.ctypes.data for array in memory.values()] + list(scalars), memory

    def emit(self, *args, **fields):
        return self.builder.emit(*args, **fields)

    def number(self, n):
        return self.builder.constant(n, INT)

    def at(self, array, index):
        return self.emit(ops.offset, array, index)

    def pick(self, values):
        choice = self.random.choice
        return self.number(choice(NUMBERS)) if self.random.random() < 0.3 else choice(values[-8:])

    def small(self, values, mask):
        return self.emit(ops.andi, self.pick(values), self.number(mask))

    def compare(self, x, y):
        choice = self.random.choice
        return self.emit(ops.cmpi, x, y, predicate=choice(PREDICATES), signedness=choice(SIGNS), type=BOOL)

    def arithmetic(self, values):
        choice, x, y = self.random.choice, self.pick(values), self.pick(values)
        kind = choice(["plain", "plain", "signed", "divide", "divide", "shift", "unary", "cast", "select"])
        if kind == "plain":
            return self.emit(choice([ops.addi, ops.subi, ops.muli, ops.andi, ops.ori, ops.xori]), x, y)
        if kind == "signed":
            return self.emit(choice([ops.mini, ops.maxi]), x, y, signedness=choice(SIGNS))
        if kind == "divide":
            y = choice(
                [self.number(choice([1, 3, 8, -4, 2**31 - 1])), self.emit(ops.maxi, y, self.number(1))]
            )
            rounding = choice(["zero", "negative_inf", "positive_inf", None, None])
            if rounding:
                return self.emit(ops.divi, x, y, rounding=rounding)
            return self.emit(choice([ops.modi, ops.modi, ops.remi]), x, y)
        if kind == "shift":
            fields = choice([{}, {"signedness": "signed"}, {"signedness": "unsigned"}])
            return self.emit(ops.shri if fields else ops.shli, x, self.small(values, 31), **fields)
        if kind == "unary":
            return self.emit(choice([ops.negi, ops.absi]), x)
        if kind == "cast":
            narrow = self.emit(ops.trunci, x, type=tile(choice([i8, i1])))
            return self.emit(ops.exti, narrow, signedness=choice(SIGNS), type=INT)
        return self.emit(ops.select, self.compare(x, y), self.pick(values), y, type=INT)

    def memory(self, values, counter):
        choice = self.random.choice
        array, kind = choice(self.arrays), choice(["tile"] * 6 + ["load", "store", "atomic"])
        if self.random.random() < 0.1:
            condition = self.compare(self.pick(values), self.pick(values))
            array = self.emit(ops.select, condition, array, choice(self.arrays), type=POINTER)
        index = counter if counter and self.random.random() < 0.8 else self.small(values, 1)
        if kind == "tile":
            shape = (choice([1, 1, 1, 2]),)
            view = self.emit(ops.make_tensor_view, array, (), (), type=TensorView(i32, (20,), (1,)))
            one = tile(i32, (1,))
            if self.random.random() < 0.5:
                part = self.emit(ops.reshape, self.pick(values), type=one)
                whole = self.emit(ops.broadcast, part, type=tile(i32, shape))
                self.emit(ops.array_store, whole, view, [index], dim_map=(0,), type=token)
            else:
                load = self.builder.op(ops.array_load, [one, token], view, [index], dim_map=(0,))
                values.append(self.emit(ops.reshape, load.result, type=INT))
        elif kind == "store":
            self.emit(ops.store_ptr_tko, self.at(array, index), self.pick(values), type=token)
        elif kind == "load":
            values.append(self.builder.op(ops.load_ptr_tko, [INT, token], self.at(array, index)).result)
        else:
            fields = {"order": choice(["relaxed", "acquire", "release"]), "scope": "device", "mode": "xchg"}
            operands = self.at(array, index), self.pick(values)
            values.append(self.builder.op(ops.atomic_rmw_tko, [INT, token], *operands, **fields).result)

    def region(self, args, values, depth, loop, end):
        outer, self.builder = self.builder, Builder()
        values = [*values, *reversed(args)]
        self.statements(values, 4, depth + 1, loop)
        self.builder.op(end, (), [self.pick(values), self.pick(values)])
        block, self.builder = self.builder.block(args), outer
        return block

    def statements(self, values, count, depth, loop):
        choice = self.random.choice
        counter, ends = loop or (None, [])
        for _ in range(count):
            kind = choice(["arithmetic"] * 3 + ["memory"] * 2 + ["if", "for"] * (depth < 3))
            if kind == "arithmetic":
                values.append(self.arithmetic(values))
            elif kind == "memory":
                self.memory(values, counter)
            elif kind == "if":
                operands = [counter or self.pick(values), self.pick(values[:3])]
                condition = self.compare(*self.random.sample(operands, 2))
                exits = ops.yield_, choice([ops.yield_] * 4 + ends)
                regions = [self.region([], values, depth, loop, end) for end in exits]
                values += self.builder.op(ops.if_, [INT, INT], condition, regions=regions).results
            else:
                spec, args = choice([ops.for_, ops.for_, ops.for_break]), [Value(INT) for _ in range(3)]
                inner = args[0], [ops.continue_] + [ops.break_] * (spec is ops.for_break)
                upper = choice([self.small(values, 3), self.number(3), self.number(4)])
                bounds = self.small(values, choice([0, 1])), upper, self.number(choice([1, 1, 1, 2]))
                initial = [self.pick(values), self.pick(values)]
                body = self.region(args, values, depth, inner, ops.continue_)
                values += self.builder.op(spec, [INT, INT], *bounds, initial, regions=[body]).results


@pytest.fixture
def random_program():
    return Program
