"""Random expressions of a given dtype and shape, as source text.

They have one right answer to the bit, so results can be compared exactly: no divisor is zero, no
conversion is out of range, and each product or sum that a compiler may fuse or reorder is exact.
Every list of choices starts with the simplest, which is where hypothesis shrinks to.
"""

import math
from typing import NamedTuple

SIGNED = ("int32", "int8", "int16", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
FLOATS = ("float32", "float16", "bfloat16", "float64")
COMPARISONS = ("<", "<=", "==", "!=", ">", ">=")


class Variable(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    assignable: bool = True


class Helper(NamedTuple):
    name: str
    params: tuple[Variable, ...]
    result: Variable


class Expressions:
    def __init__(self, pick, dtypes, tile):
        self.pick = pick
        self.dtypes = dtypes
        self.tile = rows, columns = tile
        self.shapes = (
            (),
            self.tile,
            (rows, 1),
            (1, columns),
            (columns,),
            (columns, rows),
            (2, rows // 2, columns),
        )
        self.variables: list[Variable] = []
        self.helpers: list[Helper] = []

    def literal(self, dtype):
        if dtype in FLOATS:
            return self.pick(["1.0", "0.0", "0.5", "(-2.0)", "3", "(-0.25)", "(-0.0)", "96.0"])
        return self.pick(
            ["1", "0", "2", "3", "7", "16", "127", *(["(-1)", "(-8)"] if dtype in SIGNED else [])]
        )

    def of(self, dtype, shape, depth):
        forms = [self.leaf]
        if depth:
            arithmetic = self.floating if dtype in FLOATS else self.integer
            forms += [arithmetic] * 4 + [self.select, self.cast, self.reshaped, self.reduced, self.call]
        return self.pick(forms)(dtype, shape, depth - 1)

    def leaf(self, dtype, shape, depth=0):
        exact = [v for v in self.variables if (v.dtype, v.shape) == (dtype, shape)]
        kind = self.pick(["exact"] * 4 + ["any"] * 4 + ["constant"])
        if kind == "constant":
            return f"ct.full({shape}, {self.literal(dtype)}, ct.{dtype})"
        variable = self.pick(exact if exact and kind == "exact" else self.variables)
        return self.converted(self.resized(variable.name, variable.shape, shape), variable.dtype, dtype)

    def resized(self, text, old, new):
        """Any shape from any other, through a flat tile."""
        if old == new:
            return text
        have, want = math.prod(old), math.prod(new)
        if have == 1:
            return f"ct.broadcast_to(ct.reshape({text}, {(1,) * len(new)}), {new})"
        if have > want:
            part = self.pick(range(have // want))
            text = f"ct.extract(ct.reshape({text}, ({have},)), ({part},), ({want},))"
        elif have < want:
            text = f"ct.broadcast_to(ct.reshape({text}, (1, {have})), ({want // have}, {have}))"
        return f"ct.reshape({text}, {new})"

    def converted(self, text, old, new):
        if old == new:
            return text
        if old in FLOATS and new not in FLOATS:
            text = f"ct.astype(clamp({text}), ct.int32)"
        elif old not in FLOATS and new in ("float16", "bfloat16"):
            text = f"ct.astype({text}, ct.int16)"  # Wider integers may be rounded twice.
        elif old == "float64" and new != "float32":
            text = f"ct.astype({text}, ct.float32)"
        return f"ct.astype({text}, ct.{new})"

    def operand(self, dtype, shape, depth):
        """Something that broadcasts to `shape`."""
        kind = self.pick(["literal", "same", "same", "scalar", "row"])
        if kind == "literal":
            return self.literal(dtype)
        return self.of(dtype, {"same": shape, "scalar": (), "row": shape[-1:]}[kind], depth)

    def small(self, dtype, shape, depth):
        """Whole numbers from 0 to 7, whose products any float holds, and whose sums float32 does."""
        return f"ct.astype({self.of('int32', shape, depth)} & 7, ct.{dtype})"

    def integer(self, dtype, shape, depth):
        x = self.of(dtype, shape, depth)
        operator = self.pick(
            ["+", "-", "*", "//", "%", "//", "%", "&", "|", "^", "<<", ">>", "cdiv", "f", "u"]
        )
        if operator == "u":
            return f"{self.pick(['~', 'abs', '-'] if dtype in SIGNED else ['~'])}({x})"
        if operator in ("//", "%", "cdiv"):
            divisors = ["3", "4", "16", "1", "(({} & 7) + 1)", "(({} & 7) + 1)"]
            y = self.pick(divisors + (["(-4)", "(-2 - ({} & 3))"] if dtype in SIGNED else []))
            y = y.format(self.of(dtype, shape, depth)) if "{}" in y else y
            return f"ct.cdiv({x}, {y})" if operator == "cdiv" else f"({x} {operator} {y})"
        y = self.operand(dtype, shape, depth)
        if operator == "f":
            return f"ct.{self.pick(['minimum', 'maximum'])}({x}, {y})"
        return f"({x} {operator} ({y} & 7))" if operator in ("<<", ">>") else f"({x} {operator} {y})"

    def floating(self, dtype, shape, depth):
        forms = [
            "({x} + {y})",
            "({x} - {y})",
            "({p} * {q} + {y})",
            "({x} + {p} * {q})",
            "({p} * {q} - {y})",
            "({x} - {p} * {q})",
            "ct.maximum({x} * {y}, -64.0)",
            "ct.minimum({x}, {y})",
            "({x} / ({p} + 1))",
            "(clamp({x}) % ({p} - 3.5))",
            "ct.sqrt(abs({x}))",
            "ct.floor({x})",
            "ct.ceil({x})",
            "(-{x})",
        ]
        form = self.pick(forms)
        makers = {"x": self.of, "y": self.operand, "p": self.small, "q": self.small}
        return form.format(
            **{k: make(dtype, shape, depth) for k, make in makers.items() if f"{{{k}}}" in form}
        )

    def condition(self, shape, depth):
        kind = self.pick(["compare"] * 3 + ["parity", "&", "|"] if depth > 0 else ["compare", "parity"])
        if kind == "parity":
            return f"({self.of('int32', shape, depth)} % 2 == 0)"
        if kind != "compare":
            return f"({self.condition(shape, depth - 1)} {kind} {self.condition(shape, depth - 1)})"
        dtype = self.pick(self.dtypes)
        return (
            f"({self.of(dtype, shape, depth)} {self.pick(COMPARISONS)} {self.operand(dtype, shape, depth)})"
        )

    def select(self, dtype, shape, depth):
        x, y = self.of(dtype, shape, depth), self.of(dtype, shape, depth)
        if self.pick([False, False, True]):
            return f"({x} if {self.condition((), depth)} else {y})"
        return f"ct.where({self.condition(shape, depth)}, {x}, {y})"

    def cast(self, dtype, shape, depth):
        source = self.pick([*self.dtypes, "bool_"])
        if source == "bool_":
            return f"ct.astype({self.condition(shape, depth)}, ct.{dtype})"
        return self.converted(self.of(source, shape, depth), source, dtype)

    def reshaped(self, dtype, shape, depth):
        kind = self.pick(["resize", "arange", "permute", "cat"])
        if kind == "arange":
            counts = f"(ct.arange({self.tile[1]}, dtype=ct.{dtype}) + {self.of(dtype, (), depth)})"
            return self.resized(counts, self.tile[1:], shape)
        if kind == "permute" and len(shape) > 1:
            return f"ct.permute({self.of(dtype, shape[::-1], depth)}, {tuple(range(len(shape)))[::-1]})"
        if kind == "cat" and shape and shape[0] > 1:
            half = (shape[0] // 2, *shape[1:])
            return f"ct.cat(({self.of(dtype, half, depth)}, {self.of(dtype, half, depth)}), 0)"
        source = self.pick(self.shapes)
        return self.resized(self.of(dtype, source, depth), source, shape)

    def reduced(self, dtype, shape, depth):
        name = self.pick(["sum", "max", "min", "cumsum", "argmax", "mma"])
        axis, (rows, columns) = self.pick([0, 1]), self.tile
        if name == "mma":
            x, y = self.small("float16", self.tile, depth), self.small("float16", self.tile[::-1], depth)
            product = f"ct.mma({x}, {y}, {self.small('float32', (rows, rows), 0)})"
            return self.converted(self.resized(product, (rows, rows), shape), "float32", dtype)
        if name == "argmax":
            found = f"ct.argmax({self.of('int32', self.tile, depth)}, {axis})"
            return self.converted(self.resized(found, (self.tile[1 - axis],), shape), "int32", dtype)
        if dtype in ("float16", "bfloat16") and "sum" in name and rows * columns > 32:
            return self.converted(self.reduced("float32", shape, depth), "float32", dtype)
        x = (self.small if dtype in FLOATS and "sum" in name else self.of)(dtype, self.tile, depth)
        if name == "cumsum":
            return self.resized(
                f"ct.cumsum({x}, {axis}, reverse={self.pick([False, True])})", self.tile, shape
            )
        if not shape:
            return f"ct.{name}({x})"
        kept = (1, columns) if axis == 0 else (rows, 1)
        return self.resized(f"ct.{name}({x}, {axis}, keepdims=True)", kept, shape)

    def call(self, dtype, shape, depth):
        if not self.helpers:
            return self.leaf(dtype, shape)
        name, params, result = self.pick(self.helpers)
        text = f"{name}({', '.join(self.of(p.dtype, p.shape, depth) for p in params)})"
        return self.converted(self.resized(text, result.shape, shape), result.dtype, dtype)
