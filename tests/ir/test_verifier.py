import pytest

from tileworkbench.ir import Block, Function, verify
from tileworkbench.ir.errors import VerificationError
from tileworkbench.ir.parser import parse_function

HEAD = """kernel @k(%n: tile<i32>, %x: tile<f32>, %h: tile<4x4xf16>, %e: tile<f8E5M2>, %p: tile<ptr<i32>>) {
%v = make_tensor_view %p, [%n], [] : tensor_view<?xi32, strides=[1]>
"""
VIEW = "tensor_view<?xi32, strides=[1]>"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%a = addi %n, %x : tile<i32>", "one type throughout"),
        ("%a = addf %e, %e : tile<f8E5M2>", "tiles of f16 or bf16"),
        ("%a = addf %h, %h, flush_to_zero : tile<4x4xf16>", "f32 to approximate or to flush"),
        ("%a = addf %x, %x, rounding=approx : tile<f32>", "rounding to be one of"),
        ("%a = divi %n, %n, signedness=unsigned, rounding=negative_inf : tile<i32>", "signed operands"),
        ("%a = ftof %x : tile<f32>", "two different types"),
        ("%a = exti %n : tile<i16>", "other element widths"),
        ("%a = constant 0 : tile<3xi32>", "powers of 2"),
        ("%a = constant 0 : tile<8192x4096xi32>", "at most 16,777,216"),
        ("%a = iota : tile<512xi8>", "holds every index"),
        ("%a = reshape %h : tile<8xf16>", "as many elements"),
        ("%a = broadcast %h : tile<8x4xf16>", "stretch only size 1"),
        ("%a = assume %n, div_by(0) : tile<i32>", "a positive divisor"),
        ("%a = assume %n, bounded(0, 4294967295) : tile<i32>", "signed range"),
        ("%a = make_tensor_view %p, [], [] : tensor_view<0xi32, strides=[1]>", "positive constants"),
        (f"%a = make_partition_view %v : partition_view<tile=(4), padding=nan, {VIEW}>", "floats for this"),
        ("%a, %t = load_ptr_tko %p, order=acquire : tile<i32>, token", "a scope unless"),
        ("%a, %t = load_ptr_tko %p, order=release, scope=sys : tile<i32>, token", "or acquire order"),
        ("%a, %t = load_ptr_tko %p, padding=%x : tile<i32>, token", "a value per pointer"),
        ('%t = print_tko [%n], format="%d %d" : token', "a value per conversion"),
        ("for %n, %n, %n, [] (%i: tile<i32>) { break }", "left early"),
        ("for %n, %n, %n, [] (%i: tile<i32>) { return }", "outside a for loop"),
        ("%a = loop %n : tile<i32> (%i: tile<i32>) { continue %x }", r"values of types \(tile<i32>\)"),
        (f"loop %v (%w: {VIEW}) {{ break }}", "tiles and tokens only"),
        ("loop { }", "A region must end"),
        ("continue", "to end its region"),
    ],
)
def test_a_broken_rule_is_reported_at_its_op(line, message):
    with pytest.raises(VerificationError, match=message) as caught:
        verify(parse_function(f"{HEAD}{line}\nreturn\n}}"))
    assert caught.value.loc.line == 3


def test_values_are_defined_once_and_before_use():
    function = parse_function(f"{HEAD}%a = negi %n : tile<i32>\n%b = negi %a : tile<i32>\nreturn\n}}")
    verify(function)
    _, first, second, end = function.ops
    for body, message in [
        ((second, first, end), "defined before it"),
        ((first, first, end), "defined twice"),
    ]:
        with pytest.raises(VerificationError, match=message):
            verify(Function("k", Block(function.params, body)))
