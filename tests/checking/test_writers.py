"""From a wrong element to its block and store, and elements that no block wrote."""

import contextlib

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import checking
from tileworkbench.checking import writers


@pytest.fixture(params=["script", "cell"], autouse=True)
def setting(request):
    with checking.observe_checks(lambda check: None) if request.param == "cell" else contextlib.nullcontext():
        yield


@ct.kernel
def transpose_with_a_bad_block(x, out):
    i, j = ct.bid(0), ct.bid(1)
    tile = ct.load(x, (i, j), (16, 32))
    if i == 2 and j == 1:
        ct.store(out, (i, j), tile + 1, order=(1, 0))
    else:
        ct.store(out, (i, j), tile, order=(1, 0))


@ct.kernel
def copy_tiles(x, out, first, count):
    for i in range(first + ct.bid(0), first + count, ct.num_blocks(0)):
        ct.store(out, (i,), ct.load(x, (i,), (16,)))


@ct.kernel
def mark(places, out):
    ct.scatter(out, ct.load(places, (0,), (4,)), 7.0)


def test_a_wrong_element_leads_to_its_block_and_store(randn):
    x, out = randn(60, 90), randn(90, 60)
    ct.launch(None, (4, 3), transpose_with_a_bad_block, (x, out))
    check = tw.check(out, x.T)
    assert "out[32:64, 32:48]" in check.summary and "tile + 1" in check.summary
    assert {element.origin.block for element in check.outputs[0].elements} == {(2, 1)}
    picture = check.outputs[0].picture
    assert (list(picture.row_lines), list(picture.column_lines)) == ([0, 32, 64], [0, 16, 32, 48])
    assert tw.check(out.T[32:], x[32:]).outputs[0].elements[0].origin.block == (2, 1)


def test_a_scatter_leads_to_its_block_too(kernels, randn):
    x, out = randn(100), randn(100)
    ct.launch(None, (7,), kernels.scatter_double, (x, out, 16))
    expected = 2 * x
    expected[70] += 1
    origin = tw.check(out, expected).outputs[0].elements[0].origin
    assert origin.block == (4,) and "ct.scatter" in origin.loc.source()


@pytest.mark.parametrize("kind", ["store", "scatter", "large scatter"])
def test_stale_memory_with_the_right_values_fails(kernels, randn, kind, monkeypatch):
    monkeypatch.setattr(writers, "MOST_TRACED_ELEMENTS", 0 if kind == "large scatter" else 10**6)
    x, out = randn(100), randn(100)
    kernel, args = (
        (kernels.add, (x, x, out, 16)) if kind == "store" else (kernels.scatter_double, (x, out, 16))
    )
    ct.launch(None, (7,), kernel, args)
    assert tw.check(out, 2 * x).outputs[0].unwritten == 0
    ct.launch(None, (100 // 16,), kernel, args)
    check = tw.check(out, 2 * x)
    assert check.headline == "Check failed: elements that no block wrote"
    assert (check.outputs[0].wrong, check.outputs[0].unwritten) == (0, 4) and "out[96:100]" in check.summary
    assert tw.check(out, 2 * x, partial=True).passed


def test_temporary_arguments_still_explain(kernels, randn):
    x = randn(10, 10)
    out = 2 * x
    ct.launch(None, (6,), kernels.add, (x.clone().view(-1), x.view(-1), out.view(-1), 16))
    assert tw.check(out, 2 * x).outputs[0].unwritten == 4


def test_launches_may_each_write_a_part(randn):
    x, out = randn(160), randn(160)
    ct.launch(None, (2,), copy_tiles, (x, out, 0, 5))
    assert tw.check(out, x).outputs[0].unwritten == 80
    ct.launch(None, (2,), copy_tiles, (x, out, 5, 5))
    check = tw.check(out, x)
    assert check.passed and len(check.launches) == 2


def test_leaving_elements_alone_on_purpose_passes(kernels, randn, device):
    x = randn(64)
    zeros = torch.zeros_like(x)
    ct.launch(None, (1,), copy_tiles, (x, zeros, 0, 2))
    check = tw.check(zeros, torch.cat([x[:32], 0 * x[32:]]))
    assert check.passed and "No block wrote 32 elements" in check.summary

    places = torch.tensor([1, 5, 6, 9], dtype=torch.int32, device=device)
    out = x.clone()
    ct.launch(None, (1,), mark, (places, out))
    assert tw.check(out, x.index_fill(0, places.long(), 7.0)).passed

    out = x.clone()
    ct.launch(None, (2,), kernels.increment, (out, 16))
    assert tw.check(out, torch.cat([x[:32] + 1, x[32:]])).passed


def test_memory_that_a_freed_output_used_is_not_blamed_on_its_launch(kernels, randn):
    x = randn(4096)
    ct.launch(None, (1,), kernels.add, (x, x, torch.empty_like(x), 16))
    check = tw.check(x + 2 * x, 3 * x)
    assert check.passed and check.outputs[0].unwritten is None


def test_the_error_map_of_noise_is_small(randn):
    x = randn(1024, 1024)
    check = tw.check(x * (1 + 1e-6 * randn(1024, 1024) ** 3), x)
    assert len(check.html()) < 40_000
