"""Arrays with no axes, such as a loss or a scale, which Tile IR's views do not take as they are."""

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.ir import verify


@ct.kernel
def every_access(x, outs):
    ct.store(outs[0], (), ct.load(x, (), ()) + 1)
    ct.store(outs[1], (), ct.load(x, (), (), order="F", check_bounds=False) + 2, check_bounds=False)
    outs[2].tiled_view(()).store((), x.tiled_view((), traversal_steps=()).load(()) + 3)
    outs[3].tiled_view(()).atomic_store_add((), ct.gather(x, ()) + 4)
    ct.atomic_add(outs[4], (), ct.load(x, (), (), padding_mode=ct.PaddingMode.NAN) + 5)


def arguments(device):
    memory = torch.zeros(10, device=device)
    return memory, (torch.tensor(10.0, device=device), tuple(memory[::2]))


EXPECTED = [11, 0, 12, 0, 13, 0, 14, 0, 15, 0]


@pytest.mark.parametrize("backend", ["cuda", pytest.param("tileiras", marks=pytest.mark.toolchain)])
def test_every_access_is_valid_and_right(backend):
    memory, args = arguments(tw.device())
    with tw.compile_options(backend=backend, fallback=False):
        compilation = tw.compile(every_access, args)
        ct.launch(None, (1,), every_access, args)
    assert memory.tolist() == EXPECTED
    for stage in compilation.stages:
        verify(stage.function)
    assert backend == "cuda" or compilation.cubin


def test_the_debugger_and_the_check_follow_them():
    @ct.kernel
    def total(x, out):
        ct.store(out, (), ct.sum(ct.load(x, (ct.bid(0),), (4,))))

    x, out = torch.arange(8.0), torch.empty(())
    assert [finding.kind for finding in tw.debug(total, (2,), (x, out)).findings] == ["race"]
    ct.launch(None, (1,), total, (x, out))
    assert tw.check(out, x[:4].sum()).status == "passed"


def test_they_have_no_axis_to_count_along():
    @ct.kernel
    def count(x):
        ct.num_tiles(x, 0, ())

    with pytest.raises(ct.TileError, match="Axis 0 is out of range"):
        tw.compile(count, (torch.empty(()),))
