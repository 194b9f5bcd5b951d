"""Random kernels with their arguments. Each block keeps to its own four rows, so none races with another."""

from contextlib import contextmanager
from dataclasses import dataclass

import torch
from hypothesis import strategies as st

from .expressions import FLOATS, SHAPES, SIGNED, TILE, UNSIGNED, Expressions, Helper, Variable

GRID = (3,)
PRELUDE = """\
def clamp(x):
    return ct.where(abs(x) < 100, x, 7)
"""
_OUTPUTS = 8


@dataclass(frozen=True, repr=False)
class Program:
    source: str
    """Defines `kernel`, given `ct`."""
    dtypes: tuple[str, ...]
    rows: int
    columns: int
    n: int

    def __repr__(self):
        return f'Program("""\\\n{self.source}""", {self.dtypes}, {self.rows}, {self.columns}, {self.n})'

    def arguments(self, device="cpu"):
        """For each dtype two arrays of data and one for results; then an integer."""
        generator = torch.Generator().manual_seed(0)
        arrays = []
        for name in self.dtypes:
            for _ in "ab":
                shape = (self.rows, self.columns)
                data = torch.randint(-(2**62), 2**62, shape, generator=generator)
                data >>= torch.randint(0, 2, shape, generator=generator) * 57
                if name in FLOATS:
                    data = torch.randn(shape, generator=generator, dtype=torch.float64) * 20
                arrays.append(data.to(getattr(torch, name)))
            arrays.append(torch.zeros(4 * GRID[0], 8 * _OUTPUTS, dtype=getattr(torch, name)))
        return (*(array.to(device) for array in arrays), self.n)


class Statements(Expressions):
    def __init__(self, draw, dtypes):
        super().__init__(draw, dtypes)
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

    def statements(self, depth, counts=(1, 2, 3)):
        forms = [self.assign, self.assign, self.define]
        forms += [self.load, self.store, self.store, self.alias, self.atomic] if self.arrays else []
        forms += [self.branch, self.counted_loop, self.counted_loop, self.while_loop] if depth else []
        forms += [self.leave] if self.in_loop else []
        for _ in range(self.pick(counts)):
            self.pick(forms)(depth - 1)

    def variable(self):
        return Variable(self.fresh("v"), self.pick(self.dtypes), self.pick([TILE, (), *SHAPES]))

    def define(self, depth):
        variable = self.variable()
        self.emit(f"{variable.name} = {self.of(variable.dtype, variable.shape, 2)}")
        self.variables.append(variable)

    def assign(self, depth):
        name, dtype, shape, _ = self.pick([v for v in self.variables if v.assignable])
        self.emit(f"{name} {self.pick(['+=', '=', '-='])} {self.of(dtype, shape, 2)}")

    def branch(self, depth):
        splits = [f"{v.name} {sign} n" for v in self.variables if v.name[0] == "i" for sign in ("<", ">=")]
        condition = self.pick(splits) if splits and self.pick([False, True]) else self.condition((), 1)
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
        bounds = self.pick(["2", "n", "{} % 4", "-3, n, 2", "{} % 3, 4", "0, 12, 4", "0"])
        bounds = bounds.format(self.of("int32", (), 1)) if "{}" in bounds else bounds
        with self.suite(f"for {counter.name} in range({bounds}):", counter, in_loop=True):
            self.statements(depth)

    def while_loop(self, depth):
        counter = Variable(self.fresh("w"), "int32", (), assignable=False)
        self.emit(f"{counter.name} = {self.of('int32', (), 1)} % 4")
        with self.suite(f"while {counter.name} > 0:", counter, in_loop=True):
            self.emit(f"{counter.name} -= 1")
            self.statements(depth)

    def column(self, array):
        """A tile index that is at least partly inside the array."""
        form = self.pick(["0", "{} % ct.cdiv(ARRAY.shape[1], 8)", "{} % ct.num_tiles(ARRAY, 1, (4, 8))"])
        return form.format(self.of("int32", (), 1) if "{}" in form else "").replace("ARRAY", array)

    def positions(self):
        """Distinct places in this block's rows, some of them outside the array."""
        start = f"{self.of('int32', (), 1)} % 7"
        return f"(rows, ct.arange(8, dtype=ct.int32)[None, :] * {self.pick([1, 3])} + {start} - 2)"

    def load(self, depth):
        array, dtype = self.pick(self.arrays)
        variable = Variable(self.fresh("v"), dtype, TILE)
        if self.pick([True, True, False]):
            text = f"ct.load({array}, (bid, {self.column(array)}), {TILE}, padding_mode=ct.PaddingMode.ZERO)"
        else:
            text = f"ct.gather({array}, {self.positions()}, padding_value=5)"
        self.emit(f"{variable.name} = {text}")
        self.variables.append(variable)
        if self.indent > 1:
            name, to, shape, _ = self.pick([v for v in self.variables if v.assignable])
            self.emit(f"{name} += {self.converted(self.resized(variable.name, TILE, shape), dtype, to)}")

    def store(self, depth):
        array, dtype = self.pick(self.arrays)
        if self.pick([True, True, False]):
            self.emit(f"ct.store({array}, (bid, {self.column(array)}), {self.of(dtype, TILE, 1)})")
        else:
            self.emit(f"ct.scatter({array}, {self.positions()}, {self.of(dtype, TILE, 1)})")

    def atomic(self, depth):
        array, _ = self.pick([entry for entry in self.arrays if entry[1] == "int32"])
        name = self.pick(["add", "max", "xor", "xchg"])
        self.emit(f"ct.atomic_{name}({array}, {self.positions()}, {self.of('int32', TILE, 1)})")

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
        scalars = [Variable(name, "int32", (), assignable=False) for name in ("n", "bid", "width")]
        self.emit("@ct.kernel")
        with self.suite(f"def kernel({params}, n):", *scalars):
            self.emit("bid, width = ct.bid(0), a_int32.shape[1]")
            self.emit("rows = bid * 4 + ct.arange(4, dtype=ct.int32)[:, None]")
            for dtype in self.dtypes:
                self.emit(
                    f"x_{dtype} = ct.load(a_{dtype}, (bid, 0), {TILE}, padding_mode=ct.PaddingMode.ZERO)"
                )
                self.variables.append(Variable(f"x_{dtype}", dtype, TILE))
            self.emit("s = bid - n")
            self.variables.append(Variable("s", "int32", ()))
            self.statements(2, (1, 3, 4, 5, 6))
            if self.pick([False, False, False, True]):
                with self.suite(f"if {self.condition((), 0)}:"):
                    self.emit("return")
            for slot, (name, dtype, shape, _) in enumerate(self.variables[len(scalars) :][:_OUTPUTS]):
                self.emit(f"ct.store(out_{dtype}, (bid, {slot}), {self.resized(name, shape, TILE)})")


@st.composite
def programs(draw):
    others = st.lists(st.sampled_from(FLOATS + SIGNED[1:] + UNSIGNED), max_size=2, unique=True)
    dtypes = ("int32", *draw(others))
    writer = Statements(draw, dtypes)
    for _ in range(writer.pick([0, 1, 2])):
        writer.helper()
    writer.kernel()
    source = PRELUDE + "".join(f"{line}\n" for line in writer.lines)
    return Program(
        source, dtypes, writer.pick([12, 10]), writer.pick([16, 21, 32, 5]), writer.pick([3, 0, 5, -2])
    )
