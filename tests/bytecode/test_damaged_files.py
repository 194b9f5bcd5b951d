import contextlib
import pickle
import random
import tracemalloc

import pytest

from tileworkbench import bytecode
from tileworkbench.bytecode import BytecodeError, cursor
from tileworkbench.ir import Block, Function, Version, make_op, ops, verify
from tileworkbench.ir.errors import VerificationError
from tileworkbench.ir.nesting import MAX_NESTING, make_room
from tileworkbench.ir.parser import ParseError, parse_function
from tileworkbench.ir.printer import print_function


def refusal(data):
    with pytest.raises(BytecodeError) as caught:
        bytecode.read(data)
    assert f"offset {caught.value.offset}" in str(caught.value)
    return caught.value


@pytest.fixture
def data(tour):
    return bytecode.write(tour(Version.V13_1)[-1:], Version.V13_5)


def find(data, label):
    return next(
        leaf for field in bytecode.read(data).fields for leaf in field.leaves() if leaf.label == label
    )


@pytest.mark.parametrize("foreign", [b"\x7fELF\x02\x01\x01\x00" + bytes(99), b"import torch\n", b"\x89PNG"])
def test_a_foreign_file_is_refused_at_its_start(foreign):
    error = refusal(foreign)
    assert error.offset == 0 and "Not Tile IR" in error.message


def test_every_truncation_is_refused(data):
    for size in range(len(data)):
        error = refusal(data[:size])
        assert error.offset <= size


def test_a_newer_version_is_named(data):
    error = refusal(data[:9] + b"\x09" + data[10:])
    assert error.offset == 8 and "13.9" in error.message
    assert pickle.loads(pickle.dumps(error)).offset == 8


def test_a_bad_field_is_blamed_and_earlier_ones_are_kept(data):
    at = find(data, "operand condition").start
    error = refusal(data[:at] + b"\x7f" + data[at + 1 :])
    assert error.offset == at and "operand condition" in error.message
    assert "constant" in [leaf.value for field in error.fields for leaf in field.leaves()]


def test_a_huge_count_allocates_nothing(data):
    at = find(data, "count of string offsets").start
    tracemalloc.start()
    error = refusal(data[:at] + b"\xff\xff\xff\xff\x7f" + data[at + 5 :])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error.offset == at and peak < 1 << 20


def test_the_number_of_fields_is_limited(data, monkeypatch):
    monkeypatch.setattr(cursor, "MAX_FIELDS", 100)
    assert "Too large" in refusal(data).message


def test_nesting_is_limited():
    block = Block((), (make_op(ops.break_, ()),))
    for _ in range(MAX_NESTING + 1):
        block = Block((), (make_op(ops.loop, (), regions=[block]), make_op(ops.break_, ())))
    function = Function("deep", block)
    make_room(MAX_NESTING + 1)
    assert "nest" in refusal(bytecode.write([function], Version.V13_5)).message
    with pytest.raises(ParseError, match="nest"):
        parse_function(print_function(function))


def check_usable(function):
    """Whatever is accepted prints, reads back the same, and gets a verdict from the verifier."""
    text = print_function(function)
    assert print_function(parse_function(text)) == text
    with contextlib.suppress(VerificationError):
        verify(function)


def test_mutated_bytecode_is_read_or_refused(tour):
    rng = random.Random(1)
    files = [bytecode.write([f], version, arch="sm_100") for version in Version for f in tour(version)]
    code = [find(data, "count of functions").start for data in files]
    read = 0
    for _ in range(600):
        which = rng.randrange(len(files))
        data = bytearray(files[which])
        for _ in range(rng.choice([1, 1, 3])):
            at = rng.choice([rng.randrange(len(data)), code[which] + rng.randrange(100)])
            data[at] = rng.choice([0, 1, 0xFF, data[at] ^ 1, rng.randrange(16), rng.randrange(256)])
        try:
            module = bytecode.read(data)
        except BytecodeError as error:
            assert 0 <= error.offset <= len(data)
            continue
        read += 1
        assert sum(leaf.end - leaf.start for field in module.fields for leaf in field.leaves()) == len(data)
        for function in module.functions:
            check_usable(function)
    assert 50 < read < 550


def test_mutated_text_is_parsed_or_refused(tour_texts):
    rng = random.Random(2)
    words = [
        *" ".join(tour_texts).split(),
        *'%[]{}(),:=<>?"\\\n-x0',
        "",
        "9" * 30,
        "1e999",
        "\u2028",
        "\ud800",
    ]
    parsed = 0
    for _ in range(1000):
        text = rng.choice(tour_texts)
        if rng.random() < 0.5:
            at = rng.randrange(len(text))
            text = text[:at] + rng.choice(words) + text[at + rng.randrange(4) :]
        else:
            own = text.split(" ")
            at = rng.randrange(len(own))
            own[at] = rng.choice([word for word in own if word[:1] == own[at][:1]])
            text = " ".join(own)
        try:
            function = parse_function(text)
        except ParseError as error:
            assert 1 <= error.line <= text.count("\n") + 1 and error.column >= 1
            continue
        parsed += 1
        check_usable(function)
    assert 50 < parsed < 950
