import pytest

from tileworkbench import passes
from tileworkbench.ir.errors import VerificationError
from tileworkbench.ir.parser import parse_function
from tileworkbench.passes import Context, Pass, ops, pipeline, rewrite, rule, types

TEXT = """kernel @k(%out: tile<ptr<f32>>, %x: tile<f32>) {
  %two = constant 2.0 : tile<f32>
  %doubled = mulf %x, %two : tile<f32>
  %square = mulf %doubled, %doubled : tile<f32>
  %0 = store_ptr_tko %out, %square : token
  return
}"""


@rule(ops.mulf)
def double_by_adding(op, rewriter):
    """x * 2 is x + x"""
    x, y = op.operands
    if rewriter.number(y) != 2:
        return rewriter.decline("The factor is not 2")
    return rewriter.emit(ops.addf, x, x)


def run(extra):
    function = parse_function(TEXT)
    for each in pipeline(extra=extra):
        function = each.run(function, Context())
    return function


def test_a_new_op_is_stamped_and_all_others_keep_their_identity():
    before, remarks = parse_function(TEXT), []
    after = rewrite(before, [double_by_adding], remarks)
    old, new = before.ops[1], after.ops[1]
    assert (new.spec, new.rule, new.parents) == (ops.addf, "double-by-adding", (old,))
    assert (new.loc, new.results) == (old.loc, old.results)
    assert [op for op in after.ops if op not in before.ops] == [new]
    assert remarks == [
        ("applied", "x * 2 is x + x", old.loc, new),
        ("declined", "The factor is not 2", before.ops[2].loc, before.ops[2]),
    ]


def test_what_a_declining_rule_emitted_is_dropped():
    @rule(ops.mulf)
    def hesitate(op, rewriter):
        rewriter.emit(ops.negf, op.operands[0])

    function = parse_function(TEXT)
    assert rewrite(function, [hesitate]) is function


def test_own_passes_take_their_places_in_the_order_given():
    def count_ops(function, context):
        """Counts ops."""
        return function

    late = Pass.from_rules("late", "Runs late.", double_by_adding, after="hoist")
    steps = pipeline(["fma"], [late, double_by_adding, count_ops])
    names = [each.name for each in steps]
    assert names[2:6] == ["dead-code", "double-by-adding", "count-ops", "count-loops"]
    assert names[names.index("hoist") + 1] == "late"
    assert steps[4].purpose == "Counts ops."
    assert ops.addf in [op.spec for op in run([double_by_adding]).ops]


def test_a_pass_that_breaks_the_ir_is_named_with_the_line():
    @rule(ops.mulf)
    def to_integer(op, rewriter):
        return rewriter.constant(1, types.tile(types.i32))

    with pytest.raises(VerificationError, match="'to-integer' broke the IR: store_ptr_tko needs") as caught:
        run([to_integer])
    assert caught.value.loc.line == 5


def test_wrong_return_values_are_explained():
    with pytest.raises(VerificationError, match="must return None, or a value for each of the 1 results"):
        run([rule(ops.mulf)(lambda op, rewriter: 2.0)])
    with pytest.raises(TypeError, match="must return a Function, but returned None"):
        run([lambda function, context: None])
    with pytest.raises(TypeError, match="which ops the rule is for"):
        rule(lambda op, rewriter: None)


@pytest.mark.parametrize(
    "arguments, error, message",
    [
        ({"disabled": ["fmas"]}, ValueError, "no pass named 'fmas': choose from materialize, fold"),
        ({"disabled": "tokens"}, ValueError, "'tokens' cannot be switched off"),
        ({"extra": [passes.PIPELINE[0]]}, ValueError, "Two passes are named"),
        ({"extra": ["fma"]}, TypeError, "An extra pass is a Pass, a rule or a function"),
    ],
)
def test_bad_choices_of_passes(arguments, error, message):
    with pytest.raises(error, match=message):
        pipeline(**arguments)
