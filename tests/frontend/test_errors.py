"""What the front end refuses, and how it says so."""

import math

import pytest

import tileworkbench.tile as ct
from tileworkbench import bytecode, helpers, runtime
from tileworkbench.ir.parser import parse_function
from tileworkbench.ir.printer import print_function

PRODUCT = "a = ct.ones((2, 2), ct.float32)\n"


@pytest.mark.parametrize(
    ("body", "name"),
    [
        ("acc = ct.mma(a, a, acc)", "acc"),
        ("out = ct.mma(a, a, never)", "never"),
        ("for k in range(n):\n    acc = ct.mma(a, a, acc)", "acc"),
        ("for k in range(n):\n    acc = a\nprint(ct.mma(a, a, acc))", "acc"),
        ("if n > 0:\n    acc = a\nelse:\n    print(ct.mma(a, a, acc))", "acc"),
        ("if n > 0:\n    acc = a\nprint(ct.mma(a, a, acc))", "acc"),
        ("acc = ct.mma(a, a, sum)", "sum"),
        ("acc = max + a", "max"),
        ("acc = input.astype(ct.int8)", "input"),
    ],
)
def test_undefined_variable_at_its_use(body, name, printed):
    with pytest.raises(ct.TileError, match=f"Undefined variable {name}") as caught:
        printed(PRODUCT + body)
    assert caught.value.loc.source().strip() == body.splitlines()[-1].strip()


def test_a_bad_merge_is_an_error_only_when_read(printed):
    body = "if n > 0:\n    x = 1.0\nelse:\n    x = 1\nprint('fine')\n"
    assert printed(body) == "fine"
    with pytest.raises(ct.TileTypeError, match="float32 scalar on one path and int32 scalar on another"):
        printed(body + "print(x)")


def test_error_shows_line_caret_and_calls(printed):
    with pytest.raises(ct.TileTypeError) as caught:
        printed("def inner(t):\n    return 1 + t.astyp(ct.int8)\nπ = inner(n)")
    lines = str(caught.value).splitlines()
    assert lines[0] == "int32 scalar has no attribute 'astyp'; did you mean astype?"
    assert lines[1].endswith("line 5, in example") and lines[4].endswith("line 4, in inner")
    assert lines[2:4] == ["    π = inner(n)", "        ^^^^^^^^"]
    assert lines[5:] == ["    return 1 + t.astyp(ct.int8)", "               ^^^^^^^"]


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("x = [1, 2]", ct.TileSyntaxError, "use a tuple"),
        ("assert n > 0", ct.TileSyntaxError, "ct.assert_"),
        ("vector[0] = 1", ct.TileTypeError, "ct.store"),
        ("ct.ones((4,), ct.int32)[0:2] = 1", ct.TileTypeError, "ct.insert, or with ct.where"),
        ("ct.ones((4,), ct.int32)[2:]", ct.TileTypeError, "ct.extract"),
        ("ct.ones((4,), ct.int32)[n:]", ct.TileTypeError, "ct.extract"),
        ("vector.tiled_view((2,))[0]", ct.TileTypeError, r"read it with \.load"),
        ("ct.load(vector, (0,))", ct.TileTypeError, "missing a required argument: 'shape'"),
        ("ct.load(vector, (0,), (n,))", ct.TileTypeError, r"ct.Constant\[int\]"),
        ("ct.load(matrix, (0,), (2, 2))", ct.TileTypeError, "one entry per axis"),
        ("if ct.ones((2,), ct.int32):\n    pass", ct.TileTypeError, "ct.where"),
        ("x = 0\nfor i in range(n):\n    x += 0.5", ct.TileTypeError, "changes from one iteration"),
        ("for i in (1, 2):\n    pass", ct.TileTypeError, "static_iter"),
        ("return 1", ct.TileTypeError, "returns nothing"),
        ("ct.static_assert(matrix.ndim == 1, f'rank {matrix.ndim}')", ct.TileStaticAssertionError, "rank 2"),
        ("ct.static_eval(int(n))", ct.TileStaticEvalError, "no value at compile time"),
        ("raise ct.static_exception(KeyError('k'))", ct.StaticException, "KeyError"),
        (
            "ct.reduce(ct.ones((2,), ct.int32), 0, lambda a, b: a if a > b else b, 0)",
            ct.TileSyntaxError,
            "ct.where",
        ),
        ("ct.printf('%f', n)", ct.TileTypeError, "does not print int32"),
    ],
)
def test_refusal_names_the_cause(body, error, message, printed):
    with pytest.raises(error, match=message) as caught:
        printed(body)
    assert caught.value.loc.source().strip() in body


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("def f(k):\n    return f(k + 1)\nf(0)", ct.TileRecursionError, "200 deep"),
        ("def f(k):\n    return f(k - 1) if k > 0 else 0\nf(n)", ct.TileRecursionError, "200 deep"),
        ("def f(k):\n    return k and f(k - 1) + f(k - 1)\nf(60)", ct.TileValueError, "expands to more than"),
        ("for i in ct.static_iter(range(10**12)):\n    pass", ct.TileStaticEvalError, "at most 4,096"),
        ("ct.zeros((1 << 20, 1 << 20), ct.int8)", ct.TileValueError, "over the limit"),
        ("t = ct.arange(1 << 12, dtype=ct.int32)\nt[:, None] + t", ct.TileValueError, "over the limit"),
        ("x = (1,) * 10**10", ct.TileValueError, "over the limit"),
        ("x = 7 ** 10**9", ct.TileValueError, "too large"),
        ("x = (7 ** 60000) ** 60000", ct.TileValueError, "too large"),
        ("x = math.factorial(10**9)", ct.TileValueError, "too large"),
        ("x = f'{1:9999999999}'", ct.TileValueError, "too large"),
        *(
            (
                f"x = {start}\nfor i in ct.static_iter(range(60)):\n    x = {step}",
                ct.TileValueError,
                "too large",
            )
            for start, step in [
                ("(1,)", "x + x"),
                ("(1,)", "(*x, *x)"),
                ("n", "(x, x)"),
                ("n", "{1: x, 2: x}"),
                ("'a'", "f'{x}{x}'"),
                ("f'{n}'", "x + x"),
                ("3", "x * x"),
            ]
        ),
    ],
)
def test_limits(body, error, message, printed):
    with pytest.raises(error, match=message):
        printed(body, math=math)


def chain(arms):
    body = "".join(f"elif a == {i}:\n    a = {2 * i}\n" for i in range(arms))
    return f"a = n * 100\nif a < 0:\n    a = 0\n{body}print(a)"


def test_a_long_elif_chain_runs_and_reads_back(printed):
    launches = []
    with runtime.observe(launches.append):
        assert printed(chain(400)) == "600"
    [function] = bytecode.read(launches[0].compilation.bytecode).functions
    assert parse_function(print_function(function)).name == function.name


def test_branches_nested_past_the_limit_are_refused(printed):
    with pytest.raises(ct.TileRecursionError, match="more than 500 deep"):
        printed(chain(520))


def test_recursion_within_the_limit(printed):
    assert printed("def f(k):\n    return f(k - 1) + n if k else 0\nprint(f(190))") == "570"


@pytest.mark.parametrize(
    ("body", "ending"),
    [
        ("ct.load(vector, (0,), (8,)).sum()", "'sum'; use ct.sum(tile)"),
        ("n.to(ct.float32)", "'to'; use .astype(dtype)"),
        ("matrix.size(0)", "'size'; use .shape"),
        ("ct.sigmoid(n)", "has no attribute 'sigmoid'"),
    ],
)
def test_a_habit_from_torch_gets_advice_that_fits(printed, body, ending):
    with pytest.raises(ct.TileTypeError) as raised:
        printed(body)
    assert raised.value.message.endswith(ending)


def test_a_function_of_nvidias_package_is_named_as_such(printed):
    theirs = pytest.importorskip("cuda.tile")
    with pytest.raises(ct.TileTypeError, match="This exp is from NVIDIA's cuda.tile") as raised:
        printed("theirs.exp(1.0)", theirs=theirs)
    assert raised.value.loc.source().strip() == "theirs.exp(1.0)"


@pytest.mark.parametrize("name", helpers.__all__)
def test_a_helper_that_is_looked_for_in_ct_is_pointed_to(name, printed):
    with pytest.raises(ct.TileTypeError, match=f"use helpers.{name}, after"):
        printed(f"ct.{name}(n)")
