"""Random kernels with their arguments. Each block keeps to its own rows, so none races with another."""

import random
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from functools import lru_cache

import torch
from hypothesis import strategies as st

from .expressions import COMPARISONS, FLOATS, SIGNED, UNSIGNED, Expressions, Helper, Variable

GRID = (3,)
PRELUDE = """\
def clamp(x):
    return ct.where(abs(x) < 100, x, 7)
"""
_OUTPUTS, _GAP = 8, 256
_ZEROS = "padding_mode=ct.PaddingMode.ZERO"


@dataclass(frozen=True)
class Size:
    """The choices that decide how long a kernel takes to compile."""

    tiles: tuple[tuple[int, int], ...]
    dtypes: tuple[int, ...]
    """How many there are besides int32."""
    helpers: tuple[int, ...]
    statements: tuple[int, ...]
    nested_statements: tuple[int, ...]
    unrolled: tuple[int, ...]


SMALL = Size(
    ((4, 8), (4, 8), (8, 16), (16, 16), (2, 128)), (0, 1), (0, 0, 0, 1), (1, 2, 2), (1, 1, 2), (2, 3)
)
LARGE = Size(
    tiles=((4, 8), (4, 8), (16, 16), (8, 64), (32, 32), (2, 256)),
    dtypes=(0, 1, 2, 2),
    helpers=(0, 1, 2),
    statements=(1, 3, 4, 5, 6),
    nested_statements=(1, 2, 3),
    unrolled=(3, 17, 17, 20, 36),
)


@dataclass(frozen=True, repr=False)
class Program:
    source: str
    """Defines `kernel`, given `ct`."""
    dtypes: tuple[str, ...]
    tile: tuple[int, int]
    shape: tuple[int, int]
    """Of the arrays of data."""
    n: int
    """Small enough to be a trip count."""
    m: int
    layout: str

    def __repr__(self):
        return f'Program("""\\\n{self.source}""", *{astuple(self)[1:]})'

    def arguments(self, device="cpu"):
        """`memory`, the bytes that hold all the arrays and the gaps between them; for each dtype two arrays
        of data and one for results; then two integers."""
        memory, places = _initial(self.dtypes, self.tile, self.shape, self.layout)
        memory = memory.to(device, copy=True)
        return (memory, *(memory.view(dtype).as_strided(*place) for dtype, *place in places), self.n, self.m)


@lru_cache(maxsize=256)
def _initial(dtypes, tile, shape, layout):
    """The memory before a launch, and each array's dtype, shape, strides and offset in it."""
    rows, columns = shape
    strides = {"contiguous": (columns, 1), "transposed": (1, rows), "misaligned": (columns + 3, 1)}[layout]
    results = (tile[0] * GRID[0], tile[1] * _OUTPUTS), (tile[1] * _OUTPUTS, 1), 0
    places, end = [], _GAP
    for dtype in (getattr(torch, name) for name in dtypes):
        for sizes, steps, skew in *[(shape, strides, layout == "misaligned")] * 2, results:
            places.append((dtype, sizes, steps, end // dtype.itemsize + skew))
            end += (sizes[0] * (sizes[1] + 3) * dtype.itemsize // _GAP + 2) * _GAP
    memory, generator = torch.full((end,), 0x5A, dtype=torch.uint8), torch.Generator().manual_seed(0)
    for i, (dtype, *place) in enumerate(places):
        data = torch.randint(-(2**62), 2**62, shape, generator=generator)
        data >>= torch.randint(0, 2, shape, generator=generator) * 57
        if dtype.is_floating_point:  # one in eight is a zero, of either sign
            data = torch.randn(shape, generator=generator, dtype=torch.float64) * 20 * (data & 7 > 0)
        memory.view(dtype).as_strided(*place).copy_((data if i % 3 < 2 else torch.tensor(0)).to(dtype))
    return memory, places


class Statements(Expressions):
    def __init__(self, pick, dtypes, size):
        super().__init__(pick, dtypes, pick(size.tiles))
        self.size = size
        self.lines = []
        self.indent = 0
        self.count = 0
        self.arrays = []
        self.in_loop = False

    def emit(self, line):
        self.lines.append("    " * self.indent + line)

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    @contextmanager
    def suite(self, heading, *variables, in_loop=None):
        outer = self.variables, self.arrays, self.in_loop
        self.variables, self.arrays = [*self.variables, *variables], list(self.arrays)
        self.in_loop = self.in_loop if in_loop is None else in_loop
        self.emit(heading)
        self.indent += 1
        yield
        self.indent -= 1
        self.variables, self.arrays, self.in_loop = outer

    def statements(self, depth, counts=None):
        forms = [self.assign, self.assign, self.define]
        forms += [self.load, self.store, self.store, self.alias, self.atomic] if self.arrays else []
        forms += (
            [self.branch, self.counted_loop, self.counted_loop, self.while_loop, self.counting_while]
            if depth
            else []
        )
        forms += [self.leave] if self.in_loop else []
        forms += [self.unrolled_loop] if depth and self.arrays and self.pick([False, True]) else []
        for _ in range(self.pick(counts or self.size.nested_statements)):
            self.pick(forms)(depth - 1)

    def variable(self):
        return Variable(self.fresh("v"), self.pick(self.dtypes), self.pick([self.tile, (), *self.shapes]))

    def define(self, depth):
        variable = self.variable()
        self.emit(f"{variable.name} = {self.of(variable.dtype, variable.shape, 2)}")
        self.variables.append(variable)

    def assign(self, depth):
        name, dtype, shape, _ = self.pick([v for v in self.variables if v.assignable])
        self.emit(f"{name} {self.pick(['+=', '=', '-='])} {self.of(dtype, shape, 2)}")

    def branch(self, depth):
        counters = [v.name for v in self.variables if v.name[0] == "i"]
        if counters and self.pick([False, True]):
            bound = self.pick(["n", "1", "m"] if self.arrays else ["n", "1"])
            condition = f"{self.pick(counters)} {self.pick(COMPARISONS)} {bound}"
        else:
            condition = self.condition((), 1)
        with self.suite(f"if {condition}:"):
            self.statements(depth)
        if self.pick([False, True]):
            with self.suite("else:"):
                self.statements(depth)

    def leave(self, depth):
        with self.suite(f"if {self.condition((), 1)}:"):
            self.emit(self.pick(["break", "continue"]))

    def counted_loop(self, depth):
        counter = Variable(self.fresh("i"), "int32", (), assignable=False)
        bounds = self.pick(
            ["2", "n", "{} % 4", "-3, n, 2", "{} % 3, 4", "0, 12, 4", "0"] + ["m - 3, m"] * bool(self.arrays)
        )
        bounds = bounds.format(self.of("int32", (), 1)) if "{}" in bounds else bounds
        with self.suite(f"for {counter.name} in range({bounds}):", counter, in_loop=True):
            self.statements(depth)

    def unrolled_loop(self, depth):
        """Many accesses in a row, with little between them."""
        (array, dtype), step, count = self.pick(self.arrays), self.fresh("u"), self.pick(self.size.unrolled)
        total = Variable(self.fresh("v"), dtype, self.tile)
        self.emit(f"{total.name} = {self.of(dtype, self.tile, 0)}")
        self.variables.append(total)
        with self.suite(f"for {step} in ct.static_iter(range({count})):", in_loop=False):
            column = f"{step} % ct.cdiv({array}.shape[1], {self.tile[1]})"
            self.emit(f"{total.name} {self.pick(['+=', '-='])} {self.tile_at(array, column)}")
            if self.pick([False, True]):
                target = self.pick([name for name, its in self.arrays if its == dtype])
                column = f"({step} + 1) % ct.cdiv({target}.shape[1], {self.tile[1]})"
                self.emit(f"ct.store({target}, (bid, {column}), {total.name})")
        self.pick([self.store, self.atomic, self.assign])(0)

    def while_loop(self, depth):
        counter = Variable(self.fresh("w"), "int32", (), assignable=False)
        self.emit(f"{counter.name} = {self.of('int32', (), 1)} % 4")
        with self.suite(f"while {counter.name} > 0:", counter, in_loop=True):
            self.emit(f"{counter.name} -= 1")
            self.statements(depth)

    def counting_while(self, depth):
        counter = Variable(self.fresh("w"), "int32", (), assignable=False)
        varying = "bid + n" if self.arrays else "n + 1"
        self.emit(f"{counter.name} = {self.pick(['0', 'n - 4', varying])}")
        with self.suite(f"while {counter.name} < {self.pick(['n', '3', varying])}:", counter, in_loop=False):
            self.statements(depth)
            self.emit(f"{counter.name} += {self.pick([1, 2, 3])}")
        self.emit(f"s += {counter.name}" if self.arrays else "pass")

    def column(self, array):
        """A tile index that is at least partly inside the array."""
        count = self.pick(
            [None, f"ct.cdiv({array}.shape[1], {self.tile[1]})", f"ct.num_tiles({array}, 1, {self.tile})"]
        )
        return f"{self.of('int32', (), 1)} % {count}" if count else "0"

    def tile_at(self, array, column):
        """A load. Both back ends pad one that has no padding mode with zero, as the interpreter does."""
        load = f"ct.load({array}, (bid, {column}), {self.tile}"
        kind = self.pick(["padded", "masked", "bare"])
        if kind == "masked":
            inside = f"(rows < {array}.shape[0]) & (columns + ({column}) * {self.tile[1]} < {array}.shape[1])"
            return f"ct.where({inside}, {load}), 3)"
        return f"{load}, {_ZEROS})" if kind == "padded" else f"{load})"

    def positions(self):
        """Distinct places in this block's rows, some of them outside the array."""
        start = f"{self.of('int32', (), 1)} % 7"
        return f"(rows, columns * {self.pick([1, 3])} + {start} - 2)"

    def load(self, depth):
        array, dtype = self.pick(self.arrays)
        variable = Variable(self.fresh("v"), dtype, self.tile)
        kind = self.pick(["plain", "plain", "gather", "transposed"])
        if kind == "plain":
            text = self.tile_at(array, self.column(array))
        elif kind == "transposed":
            index = f"({self.column(array)}, bid)"
            text = f"ct.transpose(ct.load({array}, {index}, {self.tile[::-1]}, order='F', {_ZEROS}))"
        else:
            text = f"ct.gather({array}, {self.positions()}, padding_value=5)"
        self.emit(f"{variable.name} = {text}")
        self.variables.append(variable)
        if self.indent > 1:
            name, to, shape, _ = self.pick([v for v in self.variables if v.assignable])
            self.emit(f"{name} += {self.converted(self.resized(variable.name, self.tile, shape), dtype, to)}")

    def store(self, depth):
        array, dtype = self.pick(self.arrays)
        if self.pick([True, True, False]):
            self.emit(f"ct.store({array}, (bid, {self.column(array)}), {self.of(dtype, self.tile, 1)})")
        else:
            self.emit(f"ct.scatter({array}, {self.positions()}, {self.of(dtype, self.tile, 1)})")

    def atomic(self, depth):
        array, _ = self.pick([entry for entry in self.arrays if entry[1] == "int32"])
        name = self.pick(["add", "max", "xor", "xchg"])
        self.emit(f"ct.atomic_{name}({array}, {self.positions()}, {self.of('int32', self.tile, 1)})")

    def alias(self, depth):
        array, dtype = self.pick(self.arrays)
        if self.pick([True, False]):
            other = self.pick([name for name, its in self.arrays if its == dtype])
            text = f"{array} if {self.condition((), 0)} else {other}"
        else:
            start = self.pick(["0", f"{array}.shape[1] // 2", f"n % {array}.shape[1]"])
            text = f"{array}.slice(1, {start}, {array}.shape[1])"
        self.arrays.append((self.fresh("view"), dtype))
        self.emit(f"{self.arrays[-1][0]} = {text}")

    def helper(self):
        params = (Variable("n", "int32", (), assignable=False), self.variable())
        helper = Helper(self.fresh("helper"), params, self.variable())
        with self.suite(f"def {helper.name}({', '.join(p.name for p in params)}):", *params):
            self.emit("n = n % 5")
            self.statements(1, (0, 1, 2))
            if self.pick([False, True]):
                with self.suite(f"if {self.condition((), 0)}:"):
                    self.emit(f"return {self.of(helper.result.dtype, helper.result.shape, 1)}")
            self.emit(f"return {self.of(helper.result.dtype, helper.result.shape, 2)}")
        self.helpers.append(helper)

    def kernel(self):
        self.arrays = [(f"{stem}_{dtype}", dtype) for dtype in self.dtypes for stem in "ab"]
        params = ", ".join(f"{stem}_{dtype}" for dtype in self.dtypes for stem in ("a", "b", "out"))
        scalars = [Variable(name, "int32", (), assignable=False) for name in ("n", "bid", "width", "m")]
        self.emit("@ct.kernel")
        with self.suite(f"def kernel(memory, {params}, n, m):", *scalars):
            self.emit("bid, width = ct.bid(0), a_int32.shape[1]")
            self.emit(f"rows = bid * {self.tile[0]} + ct.arange({self.tile[0]}, dtype=ct.int32)[:, None]")
            self.emit(f"columns = ct.arange({self.tile[1]}, dtype=ct.int32)[None, :]")
            for dtype in self.dtypes:
                self.emit(f"x_{dtype} = {self.tile_at(f'a_{dtype}', '0')}")
                self.variables.append(Variable(f"x_{dtype}", dtype, self.tile))
            self.emit("s = bid - n")
            self.variables.append(Variable("s", "int32", ()))
            self.statements(2, self.size.statements)
            if self.pick([False, False, False, True]):
                with self.suite(f"if {self.condition((), 0)}:"):
                    self.emit("return")
            for slot, (name, dtype, shape, _) in enumerate(self.variables[len(scalars) :][:_OUTPUTS]):
                self.emit(f"ct.store(out_{dtype}, (bid, {slot}), {self.resized(name, shape, self.tile)})")


def program(pick, size):
    """The program that results from `pick(choices)` making each choice."""
    others = [pick(FLOATS + SIGNED[1:] + UNSIGNED) for _ in range(pick(size.dtypes))]
    writer = Statements(pick, tuple(dict.fromkeys(["int32", *others])), size)
    for _ in range(pick(size.helpers)):
        writer.helper()
    writer.kernel()
    rows, columns = writer.tile
    return Program(
        source=PRELUDE + "".join(f"{line}\n" for line in writer.lines),
        dtypes=writer.dtypes,
        tile=writer.tile,
        shape=(
            pick([3 * rows, 3 * rows - 1]),
            pick([2 * columns, 2 * columns + 5, 4 * columns, columns - 3]),
        ),
        n=pick([3, 0, 5, -2]),
        m=pick([1, -7, 2**31 - 1, -(2**31), 2**30]),
        layout=pick(["contiguous", "contiguous", "transposed", "misaligned"]),
    )


@st.composite
def programs(draw):
    return program(lambda choices: choices[draw(st.integers(0, len(choices) - 1))], LARGE)


def seeded(seed, size=LARGE):
    return program(random.Random(seed).choice, size)
