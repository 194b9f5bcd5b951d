"""The Python subset: a kernel's control flow must agree with Python running the same function."""

import contextlib
import dataclasses
import enum
import typing

import numpy as np
import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench import toolchain
from tileworkbench.tile.alias import as_cuda_tile


def early_returns(n):
    if n < 2:
        return -1
    if n % 2 == 0:
        if n > 6:
            return 100
        n += 10
    return n * 2


def return_from_nested_loops(n):
    for i in range(n):
        j = 0
        while j < i:
            if i * j > 10:
                return i * 100 + j
            j += 1
    return -n


def break_and_continue(n):
    total = 0
    for i in range(1, 20, 2):
        if i == n:
            continue
        if i > 2 * n:
            break
        total += i
    return total


def scalar_updated_under_a_branch(n):
    best, seen = 0, False
    for i in range(n):
        if i % 3 == 2:
            best = i
            seen = True
    return best + (100 if seen else 0)


def defined_in_a_while_loop(n):
    while True:
        found = n * n
        if found > 30:
            break
        n += 1
    return found


def both_arms_jump(n):
    count = 0
    while count < 50:
        count += 1
        if count < n:
            continue
        else:
            break
    return count


def short_circuits(n):
    return 1 if n != 0 and 12 // n > 2 or 7 < n <= 9 else 0


def counter_outlives_its_loop(n):
    i = -1
    for i in range(n):  # noqa: B007
        pass
    return i


def swaps_tuples(n):
    pair = (0, 1)
    for _ in range(n):
        first, *rest = pair
        pair = (rest[0], first + rest[0])
    return pair[0] + (1 if n in (2, 5) else 0)


def closures(n):
    def adder(k):
        return lambda x, scale=2: x * scale + k

    add = adder(10) if n % 2 else adder(n)
    late = lambda: n  # noqa: E731
    n += 1
    return add(3) + late()


def keywords(n):
    def pick(*values, **named):
        return values[-1] + named["a"] + named.get("b", 7) + len(named)

    return pick(1, n, **{"a": 2 * n})


@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int = 4

    @property
    def norm(self):
        return abs(self.x) + abs(self.y)

    def __add__(self, other):
        return Point(self.x + other.x, self.y - other.y)


class Pair(typing.NamedTuple):
    low: int
    high: int


class Mode(enum.Enum):
    FAST = 1
    EXACT = 2


def records(n):
    p = Point(n)
    for i in range(n):
        p = dataclasses.replace(p + Point(i, 1), x=i)
    return p.norm + Pair(n, 2).low + (50 if p < Point(3, 0) else Mode(2).value)


def unrolled(n):
    squares = tuple(n * k for k in ct.static_iter(range(5)) if k != 2)
    for value in ct.static_iter(squares):
        n += value
    return n + max(squares)


FUNCTIONS = [
    early_returns,
    return_from_nested_loops,
    break_and_continue,
    scalar_updated_under_a_branch,
    defined_in_a_while_loop,
    both_arms_jump,
    short_circuits,
    counter_outlives_its_loop,
    swaps_tuples,
    closures,
    keywords,
    records,
    unrolled,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_agrees_with_python(function, launch):
    @ct.kernel
    def apply(out):
        ct.scatter(out, ct.bid(0), function(ct.bid(0)))

    assert launch(apply, 12) == [function(n) for n in range(12)]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def launch(request):
    def run(kernel, blocks):
        out = torch.zeros(blocks, dtype=torch.int32, device=request.param)
        ct.launch(None, (blocks,), kernel, (out,))
        return out.tolist()

    return run


def test_kernel_returns_from_a_loop(launch):
    @ct.kernel
    def search(out):
        for i in range(4):
            if i == ct.bid(0):
                return
            ct.scatter(out, ct.bid(0), i + 1)
        ct.scatter(out, ct.bid(0), -1)

    assert launch(search, 6) == [0, 1, 2, 3, -1, -1]


def test_context_manager_closes_on_every_way_out(printed):
    @contextlib.contextmanager
    def section(name):
        print("open", name)
        yield name * 2
        print("close", name)

    body = """
        for i in range(n):
            with section(i) as doubled:
                if i == 0:
                    continue
                if i == 2:
                    break
                print(doubled)
    """
    assert printed(body, section=section).splitlines() == [
        *("open 0", "close 0", "open 1", "2", "close 1", "open 2", "close 2")
    ]


def test_arrays_are_chosen_at_run_time(printed):
    body = """
        rows = matrix.slice(0, 2, 4) if n > 2 else matrix
        print(ct.load(rows, (0, 0), (1, 4)), rows.shape)
    """
    assert printed(body) == "[[8, 9, 10, 11]] (2, 4)"


def test_static_eval_computes_with_tiles(printed):
    assert (
        printed("t = ct.ones((2,), ct.int32)\nprint(ct.static_eval(sum(t * k for k in range(4))))")
        == "[6, 6]"
    )


def test_strings(printed):
    body = """print(f"{n:03d}|{n / 2:<5.1f}|100%", (n, "a"), ", ".join(("x", str(n))), Point(n), sep=" ; ")"""
    assert printed(body, Point=Point) == "003|1.5  |100% ; (3, 'a') ; x, 3 ; Point(x=3, y=4)"


def test_postponed_annotations_change_nothing(define):
    namespace = define("""
        from __future__ import annotations

        def make():
            Size = ct.Constant[int]

            @ct.kernel
            def fill(out, size: Size):
                ct.store(out, (0,), ct.ones((size,), out.dtype))

            return fill
    """)
    out = np.zeros(6, np.int32)
    ct.launch(None, (1,), namespace["make"](), (out, 4))
    assert out.tolist() == [1, 1, 1, 1, 0, 0]


def test_source_as_people_write_it(define):
    source = (
        "if True:\n\t@ct.kernel\n\tdef größe(aus):\n# left of the indentation\n\t\t'''Two\nlines.'''\n"
        "\t\tπ = double(3)\n\t\tct.scatter(aus, 0, π)\n"
        "half, double = (lambda x: x // 2), (lambda x: x * 2)\n"
    )
    out = np.zeros(1, np.int32)
    ct.launch(None, (1,), define(source)["größe"], (out,))
    assert out[0] == 6


def test_a_constant_that_a_loop_leaves_unchanged_stays_constant(printed):
    assert (
        printed("shape = (2,)\nfor i in range(n):\n    shape = (2,)\nprint(ct.ones(shape, ct.int8))")
        == "[1, 1]"
    )


def test_typed_constants_act_as_numbers_at_compile_time(printed):
    assert printed("k = ct.int8(2)\nprint(ct.static_eval(({2: 'two'}[k], len(range(k)), k.dtype.name)))") == (
        "('two', 2, 'int8')"
    )


def test_public_names_import_from_cutiles_private_modules():
    with as_cuda_tile():
        from cuda.tile._numeric_semantics import RoundingMode
    assert RoundingMode is ct.RoundingMode


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("print(n * Size.TWO, -Size.ONE, n > Size.TWO, max(n, Size.TWO), (5, 6)[Size.ONE])", "6 -1 1 3 6"),
        ("print(ct.full((Size.TWO,), Size.ONE, dtype=ct.int32))", "[1, 1]"),
        ("print(ct.float32(Size.TWO), (7,) * Size.TWO, (4, 5, 6)[Size.ONE :])", "2.0 (7, 7) (5, 6)"),
        ("s = Size.ONE\nfor i in range(Size.TWO):\n    s += n\nprint(s)", "7"),
        ("print((Size.ONE if n > 5 else Size.TWO) + 1)", "3"),
        ("s = Size.ONE\nif n > 5:\n    s = Size.ONE\nprint(s.name)", "ONE"),
    ],
)
def test_members_of_an_int_enum_act_as_numbers(printed, body, text):
    assert printed(body, Size=enum.IntEnum("Size", "ONE TWO")) == text


def test_is_refuses_a_member_that_depends_on_the_path(printed):
    with pytest.raises(ct.TileTypeError, match="use =="):
        printed("s = Size.ONE if n > 1 else 1\nprint(s is Size.ONE)", Size=enum.IntEnum("Size", "ONE TWO"))


def test_an_empty_subscript_changes_nothing(printed):
    assert printed("print(ct.load(vector, (0,), (2,))[()])") == "[0, 1]"


def test_private_names_that_programs_import():
    with as_cuda_tile():
        from cuda.tile._bytecode.version import BytecodeVersion
        from cuda.tile._cext import default_tile_context
        from cuda.tile._compile import _get_max_supported_bytecode_version
        from cuda.tile._execution import TileDispatcher
    assert TileDispatcher is ct.kernel
    assert _get_max_supported_bytecode_version("") >= BytecodeVersion.V_13_1
    config = default_tile_context.config
    usual, config.compiler_timeout_sec = config.compiler_timeout_sec, 7
    assert toolchain.time_limit() == 7
    config._limit.close()
    assert config.compiler_timeout_sec == usual
