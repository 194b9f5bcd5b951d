"""Random kernels with their arguments. Each block keeps to its own four rows, so none races with another."""

from contextlib import contextmanager
from dataclasses import astuple, dataclass

import torch
from hypothesis import strategies as st

from .expressions import COMPARISONS, FLOATS, SHAPES, SIGNED, TILE, UNSIGNED, Expressions, Helper, Variable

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
    """Small enough to be a trip count."""
    m: int
    layout: str

    def __repr__(self):
        return f'Program("""\\\n{self.source}""", *{astuple(self)[1:]})'

    def arguments(self, device="cpu"):
        """For each dtype two arrays of data and one for results; then two integers."""
        generator = torch.Generator().manual_seed(0)
        arrays = []
        for name in self.dtypes:
            for _ in "ab":
                shape = (self.rows, self.columns)
                data = torch.randint(-(2**62), 2**62, shape, generator=generator)
                data >>= torch.randint(0, 2, shape, generator=generator) * 57
                if name in FLOATS:
                    data = torch.randn(shape, generator=generator, dtype=torch.float64) * 20
                arrays.append(self._laid_out(data.to(device, getattr(torch, name))))
            arrays.append(torch.zeros(4 * GRID[0], 8 * _OUTPUTS, dtype=getattr(torch, name), device=device))
        return (*arrays, self.n, self.m)

    def _laid_out(self, data):
        if self.layout == "transposed":
            return data.T.contiguous().T
        if self.layout == "misaligned":
            return data.new_empty(self.rows, self.columns + 3)[:, 1:-2].copy_(data)
        return data


class Statements(Expressions):
    def __init__(self, pick, dtypes):
        super().__init__(pick, dtypes)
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
        forms += (
            [self.branch, self.counted_loop, self.counted_loop, self.while_loop, self.counting_while]
            if depth
            else []
        )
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
        form = self.pick(["0", "{} % ct.cdiv(ARRAY.shape[1], 8)", "{} % ct.num_tiles(ARRAY, 1, (4, 8))"])
        return form.format(self.of("int32", (), 1) if "{}" in form else "").replace("ARRAY", array)

    def positions(self):
        """Distinct places in this block's rows, some of them outside the array."""
        start = f"{self.of('int32', (), 1)} % 7"
        return f"(rows, ct.arange(8, dtype=ct.int32)[None, :] * {self.pick([1, 3])} + {start} - 2)"

    def load(self, depth):
        array, dtype = self.pick(self.arrays)
        variable = Variable(self.fresh("v"), dtype, TILE)
        kind, zeros = (
            self.pick(["plain", "plain", "gather", "transposed"]),
            "padding_mode=ct.PaddingMode.ZERO",
        )
        if kind == "plain":
            text = f"ct.load({array}, (bid, {self.column(array)}), {TILE}, {zeros})"
        elif kind == "transposed":
            text = f"ct.transpose(ct.load({array}, ({self.column(array)}, bid), (8, 4), order='F', {zeros}))"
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
        scalars = [Variable(name, "int32", (), assignable=False) for name in ("n", "bid", "width", "m")]
        self.emit("@ct.kernel")
        with self.suite(f"def kernel({params}, n, m):", *scalars):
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


def program(pick):
    """The program that results from `pick(choices)` making each choice."""
    others = [pick(FLOATS + SIGNED[1:] + UNSIGNED) for _ in range(pick([0, 1, 2, 2]))]
    writer = Statements(pick, tuple(dict.fromkeys(["int32", *others])))
    for _ in range(pick([0, 1, 2])):
        writer.helper()
    writer.kernel()
    return Program(
        source=PRELUDE + "".join(f"{line}\n" for line in writer.lines),
        dtypes=writer.dtypes,
        rows=pick([12, 10]),
        columns=pick([16, 21, 32, 5]),
        n=pick([3, 0, 5, -2]),
        m=pick([1, -7, 2**31 - 1, -(2**31), 2**30]),
        layout=pick(["contiguous", "contiguous", "transposed", "misaligned"]),
    )


@st.composite
def programs(draw):
    return program(lambda choices: choices[draw(st.integers(0, len(choices) - 1))])
