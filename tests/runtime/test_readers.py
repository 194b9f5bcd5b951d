"""Two launches may share a key only if they share a signature and every parameter that is not varying."""

import dataclasses
import itertools

import numpy as np
import torch

import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.runtime.readers import make_reader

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
VALUES = [*ARRAYS, 1, 2, 1.0, True, (), (1, BASE), (2, BASE), (1, (BASE,)), Pair(NUMPY, 1), Pair(NUMPY, 1.0)]
CONSTANTS = [1, 2, True, 1.0, 0.0, -0.0, np.float32(0), np.float32(-0.0), "1", None, ct.int8, (1,), (True,)]
CASES = [(value, 1) for value in VALUES] + [(1, constant) for constant in CONSTANTS]


def facts(args):
    bound = runtime.bind(kernel, args)
    slots = bound.slots(None)
    fixed = [slot.code if slot.varying else slot for slot in slots]
    return (bound.parameters, fixed), tuple(slot.value for slot in slots if slot.varying)


def test_keys_agree_with_binding():
    readers = [make_reader(args, kernel.annotations) for args in CASES]
    for (read, first), second in itertools.product(zip(readers, CASES), CASES):
        reading, (fixed, varying) = read(second, "scope", False), facts(second)
        shared = reading is not None and reading[0] == read(first, "scope", False)[0]
        same_types = reading is not None
        assert shared == (same_types and fixed == facts(first)[0])
        assert same_types or second is not first
        assert reading is None or reading[1] == varying


def test_a_reader_refuses_other_counts_and_takes_a_list():
    read = make_reader((BASE, 1), kernel.annotations)
    assert read((BASE,), "scope", False) is None and read((BASE, 1, 2), "scope", False) is None
    assert read([BASE, 1], "scope", False)[0] == read((BASE, 1), "scope", False)[0]
    assert read((BASE, 1), "scope", True)[0] != read((BASE, 1), "scope", False)[0]
