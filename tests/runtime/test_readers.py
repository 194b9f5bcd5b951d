"""A launch may repeat another only if they share a signature and every parameter that is not varying."""

import concurrent.futures
import dataclasses
import itertools

import numpy as np
import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.runtime.readers import Reader

BASE, NUMPY = torch.zeros(64), np.zeros(64, "f4")


@dataclasses.dataclass(frozen=True)
class Pair:
    first: object
    second: object


@ct.kernel
def kernel(value, constant: ct.Constant):
    pass


ARRAYS = [
    BASE[:16],
    BASE[16:32],
    BASE[1:17],
    BASE[:32:2],
    BASE[:17],
    BASE[:16].int(),
    NUMPY[:16],
    NUMPY[1:17],
]
ARRAYS += [BASE.as_strided((1, 16), (stride, 1)) for stride in (16, 17)] + [BASE[:0], BASE[:0:2], BASE[0]]
VALUES = [*ARRAYS, 1, 2, 1.0, True, (), (1, BASE), (2, BASE), (1, (BASE,)), Pair(NUMPY, 1), Pair(NUMPY, 1.0)]
VALUES += [[BASE], [BASE, BASE[:16]], [BASE, BASE[16:32]], [BASE, BASE[1:17]], ([NUMPY], 1, BASE)]
CONSTANTS = [1, 2, True, 1.0, 0.0, -0.0, np.float32(0), np.float32(-0.0), "1", None, ct.int8, (1,), (True,)]
CASES = [(value, 1) for value in VALUES] + [(1, constant) for constant in CONSTANTS]


def facts(args):
    bound = runtime.bind(kernel, args)
    slots, listed = bound.slots(), [array for argument in bound.lists for array in argument.arrays]
    fixed = [slot.code if slot.varying else slot for slot in slots]
    fixed += [(array.address % 16, array.shape, array.strides) for array in listed]
    varying = [slot.value for slot in slots if slot.varying] + [array.address for array in listed]
    return (bound.parameters, fixed), tuple(varying)


def keeping(*cases):
    """A reader whose prepared launches are the facts of `cases`, and the values that it packs."""
    reader, packed = Reader(cases[0], kernel.annotations), []
    for args in cases:
        reader.keep(args, "scope", False, lambda *values: packed.append(values), facts(args)[0])
    return reader, packed


def fill(reader, args, scope="scope", dependent=False):
    try:
        return reader.fill(args, scope, dependent)
    except KeyError:
        return "new"


def test_a_launch_is_repeated_exactly_when_binding_would_agree():
    for first in CASES:
        reader, packed = keeping(first)
        assert fill(reader, first) not in (None, "new")
        for second in CASES:
            if (found := fill(reader, second)) is not None:
                assert (found != "new") == (facts(second)[0] == facts(first)[0])
                assert found == "new" or packed[-1] == found[1] == facts(second)[1]


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_each_of_several_layouts_finds_its_own_launch(mode):
    cases = [(array, 1) for array in ARRAYS if isinstance(array, torch.Tensor)]
    reader, _ = keeping(*cases)
    with mode():
        for args in itertools.chain(*itertools.product(cases, cases)):
            assert fill(reader, args)[0] == facts(args)[0]


def test_counts_scopes_and_threads_are_told_apart():
    reader, _ = keeping((BASE, 1))
    assert fill(reader, (BASE,)) is None and fill(reader, (BASE, 1, 2)) is None
    assert fill(reader, [BASE, 1])[0] == facts((BASE, 1))[0]
    assert fill(reader, (BASE, 1), scope="other") == fill(reader, (BASE, 1), dependent=True) == "new"
    assert fill(reader, (BASE.clone().resize_(16), 1)) == "new"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(fill, reader, (BASE, 1)).result() == "new"


def test_another_tensor_at_the_same_address_is_the_one_remembered():
    reader, _ = keeping(((BASE, 1), 1))
    for tensor, scalar in [(BASE, 1), (BASE, 1), (BASE, 2), (BASE.view(-1), 2)]:
        _, _, ((reference, held_scalar), _), (base,) = fill(reader, ((tensor, scalar), 1))
        assert reference() is tensor and held_scalar == scalar and (base and base()) is tensor._base
