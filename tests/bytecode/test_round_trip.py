import dataclasses
import math
import re

import pytest

from tileworkbench import bytecode, toolchain
from tileworkbench.ir import Block, Loc, Op, Version, ops, verify
from tileworkbench.ir.errors import TileInternalError
from tileworkbench.ir.parser import parse_function
from tileworkbench.ir.printer import print_function, print_lines
from tileworkbench.toolchain import process

every_version = pytest.mark.parametrize("version", Version, ids=str)


def structure(function):
    """A function's ops, with values replaced by their order of appearance."""
    numbers = {param: i for i, param in enumerate(function.params)}
    return [
        (
            op.spec,
            repr({name: value for name, value in op.attrs.items() if name != "hints"}),
            [(numbers.setdefault(value, len(numbers)), value.type) for value in op.operands + op.results],
        )
        for op in function.ops
    ]


def test_the_tour_is_valid_and_has_every_op(tour):
    for function in tour(Version.V13_5):
        verify(function)
    used = {op.spec for function in tour(Version.V13_5) for op in function.ops}
    assert set(ops.BY_OPCODE.values()) - used == {ops.get_global}


def test_the_tour_prints_as_it_was_written(tour_texts):
    assert [print_function(parse_function(text)) for text in tour_texts] == tour_texts


@every_version
def test_reading_gives_back_what_was_written(tour, version):
    module = bytecode.read(bytecode.write(tour(version), version, arch="sm_100"))
    assert module.version is version
    for written, read in zip(tour(version), module.functions, strict=True):
        verify(read)
        assert read.name == written.name
        assert list(read.hints.values()) == list(written.hints.values())
        for op, origin in bytecode.pair_ops(written, read).items():
            assert op.loc.line == origin.loc.line
            assert list((op.get("hints") or {}).values()) == list((origin.get("hints") or {}).values())
        if version > Version.V13_1 or not any(op.spec is ops.print_tko for op in written.ops):
            assert structure(read) == structure(written)


@every_version
def test_every_byte_is_in_exactly_one_field(tour, version):
    data = bytecode.write(tour(version), version, arch="sm_100")

    def check(fields, start, end):
        assert [field.start for field in fields] == [start, *(field.end for field in fields[:-1])]
        assert fields[-1].end == end
        for field in fields:
            assert field.label and field.start < field.end
            if field.children:
                check(field.children, field.start, field.end)

    check(bytecode.read(data).fields, 0, len(data))


def test_an_ops_fields_say_what_its_line_says(tour):
    data = bytecode.write(tour(Version.V13_1)[:1], Version.V13_5)
    module = bytecode.read(data)
    [(text, op)] = [line for line in print_lines(module.functions[0]) if "sqrt %6" in line.text]
    leaves = [leaf for field in module.fields for leaf in field.leaves() if leaf.op is op]
    assert text == "  %7 = sqrt %6, flush_to_zero, rounding=approx : tile<f32>"
    assert [(leaf.label, leaf.value) for leaf in leaves] == [
        ("opcode", "sqrt"),
        ("result type", "tile<f32>"),
        ("flags", "flush_to_zero"),
        ("rounding", "approx"),
        ("operand source", "%6"),
    ]
    assert data[leaves[0].start] == ops.sqrt.opcode


def test_the_sign_of_zero_and_of_nan_survive():
    text = "kernel @k() {\n%a = constant [0.0, -0.0, nan, 0xfff8000000000000] : tile<4xf16>\nreturn\n}"
    [function] = bytecode.read(bytecode.write([parse_function(text)], Version.V13_5)).functions
    assert [math.copysign(1, number) for number in function.ops[0]["value"]] == [1, -1, 1, -1]


def with_calls(depth):
    function = parse_function("kernel @k() {\n%t = make_token : token\nreturn\n}")
    loc = Loc("a dir/größe.py", 7, 4, function="k")
    for line in range(1, depth + 1):
        loc = Loc("helpers.py", line, 8, function=f"helper{line % 2}", caller=loc)
    body = tuple(Op(op.spec, op.inputs, op.attrs, op.results, loc=loc) for op in function.ops)
    return dataclasses.replace(function, body=Block((), body), loc=Loc("a dir/größe.py", 5, function="k"))


@pytest.mark.parametrize("depth", [0, 3, 2000])
def test_call_chains_survive(depth):
    function = with_calls(depth)
    [read] = bytecode.read(bytecode.write([function], Version.V13_5)).functions
    assert read.loc == function.loc
    assert [loc[:-1] for loc in read.ops[0].loc.chain()] == [loc[:-1] for loc in function.ops[0].loc.chain()]


def test_without_debug_info_no_source_is_named():
    data = bytecode.write([with_calls(2)], Version.V13_5, debug_info="none")
    assert b"helpers" not in data
    assert {op.loc for op in bytecode.read(data).functions[0].ops} == {None}


def test_a_surface_op_is_refused():
    function = parse_function("kernel @k(%n: tile<i32>) {\n%m = modi %n, %n : tile<i32>\nreturn\n}")
    with pytest.raises(TileInternalError, match="modi has no bytecode"):
        bytecode.write([function], Version.V13_5)


@pytest.mark.toolchain
@every_version
def test_nvidias_tools_accept_the_tour(tour, version, tmp_path):
    functions = [*tour(version), with_calls(3)]
    data = bytecode.write(functions, version, arch="sm_100")
    (tmp_path / "tour").write_bytes(data)
    text = process.run([toolchain.find_program("tileirdisasm"), "-g", str(tmp_path / "tour")])
    assert re.findall(r"entry @(\w+)", text) == [function.name for function in functions]
    for expected in (
        "<i1: [true, false, false, true]>",
        "<tf32: [1.500000e+00, 0x7FC00]>",
        "identities=[0xFFF0000000000000 : f64]",
        "div_by<4, every 4 along 0>",
        "bounded<-5, ?>",
        "allow_tma = false",
        "occupancy = 2",
        "callsite(",
    ):
        assert expected in text
    assert toolchain.assemble(data, "sm_100", cached=False).cubin.startswith(b"\x7fELF")
