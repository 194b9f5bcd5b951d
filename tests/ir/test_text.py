import pytest

from tileworkbench.ir import Block, Builder, Function, Value, ops, types
from tileworkbench.ir.parser import ParseError, parse_function
from tileworkbench.ir.printer import Names, print_function, print_lines

INDEX = types.tile(types.i32)


def chain(*names):
    builder = Builder()
    value = first = Value(INDEX, "n")
    for name in names:
        value = builder.emit(ops.negi, value, type=Value(INDEX, name))
    builder.op(ops.return_, ())
    return Function("k", builder.block([first]))


def labels(function, names=None):
    return [line.text.partition(" = ")[0].strip() for line in print_lines(function, names)[1:-2]]


def test_names_are_kept_and_made_unique():
    function = chain("n", None, "größe", "गति", "n", "x.shape[0]", "0", 'a "b"\n')
    expected = ["%n.1", "%1", "%größe", "%गति", "%n.2", '%"x.shape[0]"', "%0", r'%"a \"b\"\n"']
    assert labels(function) == expected
    assert print_function(parse_function(print_function(function))) == print_function(function)


def test_shared_names_outlive_a_removed_op():
    function, names = chain(None, None), Names()
    first, second, end = function.ops
    shorter = Function("k", Block(function.params, (second.rewire({first.result: function.params[0]}), end)))
    assert (labels(function, names), labels(shorter, names), labels(shorter)) == (
        ["%0", "%1"],
        ["%1"],
        ["%0"],
    )


def test_each_op_has_one_line():
    function = parse_function("""
        kernel @k(%c: tile<i1>) {  // A comment.
          if %c { yield } else { yield }
          return
        }""")
    assert tuple(line.op for line in print_lines(function) if line.op) == function.ops
    assert [op.loc.line for op in function.ops] == [3, 3, 3, 4]


def test_a_constant_is_rounded_to_its_type():
    function = parse_function("kernel @k() {\n%a = constant 0.1 : tile<f16>\n%b = constant 255 : tile<i8>\n}")
    assert [op["value"] for op in function.ops] == [0.0999755859375, -1]


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("%a = addi %n, %m : tile<i32>", 15, "%m is not defined"),
        ("%n = negi %n : tile<i32>", 1, "%n is already defined"),
        ("%a = plus %n, %n : tile<i32>", 6, "'plus' is not an op"),
        ("%a = addi %n : tile<i32>", 1, "addi needs its rhs"),
        ("%a = negi %n : tile<4xi33>", 23, "'i33' is not an element type"),
        ("%a = negi %n, overflow=maybe : tile<i32>", 24, "'maybe' is not one of none"),
        ("%a = negi %n, speed=1 : tile<i32>", 15, "no optional operand or attribute 'speed'"),
        ("%a = constant 0.5 : tile<i32>", 1, "0.5 is not a value of this type"),
        ("%a = negi %n", 1, "1 results, but 0 types"),
    ],
)
def test_errors_give_line_and_column(line, column, message):
    with pytest.raises(ParseError, match=f"line 2, column {column}: .*{message}") as caught:
        parse_function(f"kernel @k(%n: tile<i32>) {{\n{line}\nreturn\n}}")
    assert (caught.value.line, caught.value.column) == (2, column)
