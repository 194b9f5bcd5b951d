import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct


@ct.kernel
def turn(x, out, SQUARED: ct.Constant[bool]):
    tile = ct.load(x, (0, 0), (64, 64))
    ct.store(out, (0, 0), tile @ tile if SQUARED else tile.transpose())


@pytest.mark.toolchain
@pytest.mark.parametrize(
    ("kernel", "width", "squared", "options", "backend", "reason"),
    [
        (turn, 64, False, {}, "cuda", "no matrix product"),
        (turn, 64, True, {}, "tileiras", "multiplies matrices"),
        (turn, 65, False, {}, "tileiras", "not aligned"),
        (turn, 66, False, {}, "cuda", "no matrix product"),
        (turn.replace_hints(occupancy=2), 64, False, {}, "tileiras", "has hints"),
        (turn, 64, False, {"planning": False}, "tileiras", "planning is off"),
        (turn, 64, True, {"arch": "sm_75"}, "cuda", "no target sm_75"),
    ],
)
def test_the_default_back_end_and_its_reason(kernel, width, squared, options, backend, reason):
    x = torch.empty(64, width, dtype=torch.float16, device="meta")
    compilation = tw.compile(kernel, (x, x, squared), **options)
    assert compilation.backend == backend and reason in compilation.choice.message


@pytest.mark.toolchain
@pytest.mark.parametrize(("works", "backend"), [(False, "tileiras"), (True, "cuda")])
def test_a_spin_lock_goes_to_tileiras_but_a_queue_of_work_does_not(works, backend):
    @ct.kernel
    def take(counter, x, WORKS: ct.Constant[bool]):
        taken = 0
        while taken < 8:
            taken = ct.atomic_add(counter, 0, 1)
            if WORKS:
                ct.store(x, taken, ct.zeros((64,), x.dtype))

    args = torch.zeros(1, dtype=torch.int32), torch.zeros(576), works
    assert tw.compile(take, args).backend == backend
