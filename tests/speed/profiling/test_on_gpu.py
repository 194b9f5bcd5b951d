"""CUPTI itself. test_recorded.py covers what is made of its samples."""

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("profiler")]  # a GPU has only one


@ct.kernel
def brighten(x, exponent, N: ct.Constant[int]):
    tile = ct.load(x, (ct.bid(0),), (N,)).astype(ct.float32)
    for _ in range(16):  # enough to outweigh the load while other tests share the GPU
        tile = ct.pow(tile, exponent)
    ct.store(x, (ct.bid(0),), tile.astype(x.dtype))


@pytest.mark.parametrize("backend", ["cuda", "tileiras"])
def test_samples_and_counters_of_a_kernel_that_works_in_place(backend):
    x = torch.full((1 << 25,), 0.5, dtype=torch.float16, device="cuda")
    with tw.compile_options(backend=backend):
        profile = tw.profile(brighten, (len(x) // 1024,), (x, 2.2, 1024), counters=True)
    assert (x == 0.5).all() and profile.seconds > 0
    if notes := profile.launches[0].notes:
        assert "No sample fell" not in notes[0]
        pytest.skip(notes[0])
    assert "ct.pow" in max(profile.records(), key=lambda record: record["share"])["source"]
    assert sum(record["us"] for record in profile.records("instruction")) == pytest.approx(
        profile.seconds * 1e6
    )
    assert profile.counters["l2_bytes"] >= 2 * x.nbytes and profile.counters["tensor_cores"] < 0.1
