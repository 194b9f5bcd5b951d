"""A launch may repeat another only if they share a signature and every parameter that is not varying."""

import concurrent.futures
import dataclasses
import itertools
import struct

import numpy as np
import pytest
import torch

import tileworkbench.tile as ct
from tileworkbench import runtime
from tileworkbench.runtime import history, launch_cache, scopes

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


class Packer:
    """Stands for a call to the driver, and holds the facts of the launch that it was made for."""

    grid = (1,)

    def __init__(self, args):
        self.facts = facts(args)[0]

    def pack(self, *values):
        self.packed = values


def keeping(*cases, function=kernel.function):
    fresh = ct.kernel(function)
    for args in cases:
        launch_cache.keep(runtime.prepare(fresh, (1,), args), Packer(args), int, "scope", False)
    (cache,) = fresh.launch_caches
    return lambda args, scope="scope", dependent=False: cache.find(args, scope, dependent)


def structure(value):
    return runtime.arguments.map_leaves(value, type)


def test_a_launch_is_repeated_exactly_when_binding_would_agree():
    known = [facts(args) for args in CASES]
    for first, (fixed, _) in zip(CASES, known):
        find = keeping(first)
        for second, (other, varying) in zip(CASES, known):
            ready = find(second)
            assert bool(ready) == (other == fixed and structure(first) == structure(second))
            assert not ready or ready.call.packed == ready.trace.varying == varying


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_each_of_several_layouts_finds_its_own_launch(mode):
    cases = [(array, 1) for array in ARRAYS if isinstance(array, torch.Tensor)]
    find = keeping(*cases)
    with mode():
        for args in itertools.chain(*itertools.product(cases, cases)):
            assert find(args).call.facts == facts(args)[0]


def test_counts_scopes_and_threads_are_told_apart():
    find = keeping((BASE, 1))
    assert find([BASE, 1]).call.facts == facts((BASE, 1))[0]
    assert not any([find((BASE,)), find((BASE, 1, 2)), find((BASE.clone().resize_(16), 1))])
    assert not any([find((BASE, 1), scope="other"), find((BASE, 1), dependent=True)])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        assert pool.submit(find, (BASE, 1)).result() is None


def test_tensors_that_cannot_be_passed_are_left_to_the_thorough_path():
    pair = torch.zeros(64, dtype=torch.complex64)
    find, freed = keeping((pair.imag, 1)), pair.clone().imag
    freed.untyped_storage().resize_(0)
    assert find((pair.imag, 1))
    assert not any(find((bad, 1)) for bad in (pair.conj().imag, BASE.to_sparse(), freed))
    assert not keeping((BASE[16:32], 1))((torch._to_functional_tensor(BASE.clone()[16:32]), 1))


def test_scalars_are_packed_again_after_a_refusal_or_a_change_of_sign():
    def pack(address, count, zero):
        packed[:] = count, str(zero)
        struct.pack("i", count)

    find, packed = keeping(((BASE, 1, 0.0), 1)), []
    find(((BASE, 1, 0.0), 1)).call.pack = pack
    assert find(((BASE, 1, -0.0), 1)) and packed == [1, "-0.0"]
    assert find(((BASE, 1, 2.0), 1)) and not find(((BASE, 2**31, 2.0), 1))
    assert find(((BASE, 1, 2.0), 1)) and packed == [1, "2.0"]


def test_a_repeat_traces_its_own_memory_and_advances_only_what_it_writes():
    def copy(pair, constant: ct.Constant):
        ct.store(pair[1], (0,), ct.load(pair[0], (0,), (64,)))

    find = keeping(((BASE, BASE.clone()), 1), function=copy)
    for _ in range(3):
        x, out = torch.zeros(64), torch.zeros(64)
        traced = find(((x, out), 1)).trace.recall()
        assert traced.tensors["pair[1]"].is_set_to(out) and (x._version, out._version) == (0, 1)
        del x, out, traced


class Driver(Packer):
    """Accepts every launch, so that CPU tensors take the quick path."""

    stream = config = function = table = 0

    def submit(self, *launch):
        return (0,)


def test_repeats_enter_the_history_once_each_and_again_after_it_has_forgotten_them():
    def launch(x, *numbers):
        for number in numbers:
            ct.launch(None, (1,), fresh, ((x, number), 1))
        return [each.args[0][1] for each in runtime.launches_of(x)]

    fresh, x, other, most = ct.kernel(kernel.function), BASE.clone(), BASE.clone(), history.MOST_PER_ARRAY
    first = runtime.prepare(fresh, (1,), ((x, 0), 1))
    launch_cache.keep(first, Driver(first.args), int, scopes.OUTERMOST.token, False)
    assert launch(x, 1, 2, *[3] * 2 * most, 1) == [2, 3, 1]
    assert launch(other, *range(2 * most)) == list(range(most, 2 * most)) and launch(x) == [2, 3, 1]
    assert launch(x.view(-1), 4) == [2, 3, 1, 4], "a view of the same memory shares its log"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(history, "_latest", lambda traces: ())
        history._prune()
    assert launch(x) == [] and launch(x, 4) == [4] and launch(x, 5) == [4, 5]
