"""Varied inputs keep what an op may rely on."""

import pytest
import torch

from tileworkbench.checking.variation import values

GIVEN = torch.randn(12, 12, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("given", "holds"),
    [
        (GIVEN.abs() + 0.5, lambda x: (x >= 0.5).all()),
        (GIVEN.tril(), lambda x: torch.equal(x, x.tril())),
        (GIVEN.masked_fill(GIVEN < -1, -torch.inf), lambda x: torch.equal(x.isinf(), GIVEN < -1)),
        (GIVEN.softmax(1), lambda x: torch.allclose(x.sum(1), torch.ones(12))),
        (GIVEN.sort().values, lambda x: torch.equal(x, x.sort().values)),
        ((GIVEN > 0).float(), lambda x: x.unique().tolist() == [0, 1]),
        (GIVEN.argsort(), lambda x: torch.equal(x.sort().values, torch.arange(12).expand(12, 12))),
        (GIVEN.to(torch.float8_e4m3fn), lambda x: x.float().isfinite().all()),
    ],
    ids=["positive", "triangle", "-inf", "probabilities", "sorted", "mask", "permutations", "float8"],
)
def test_a_new_seed(given, holds):
    fresh = values.reseeded(given, given, torch.Generator().manual_seed(1))
    assert fresh.dtype == given.dtype and not torch.equal(fresh.float(), given.float()) and holds(fresh)


@pytest.mark.parametrize(
    ("given", "length", "sizes", "expected"),
    [
        ([9, -1, 3, 9], 4, {10: 7}, [2, -1, 3, 2]),
        ([90, 3, 3], 3, {10: 7}, [90, 3, 3]),
        ([10, 7, 7, 1], 4, {10: 6}, [3, 1, 1, 1]),
        ([2, 0, 3, 1], 3, {4: 3}, [1, 0, 2]),
        ([2, 0, 3, 1], 5, {4: 5}, [2, 0, 4, 1, 3]),
        ([9, 2, 5], 3, {10: 7}, [2, 0, 1]),
        ([9, 2, 5], 3, {10: 2}, None),
        ([0, 4, 6, 10], 4, {10: 5}, [0, 2, 3, 5]),
        ([0, 4, 6, 10], 3, {4: 3}, [0, 4, 10]),
    ],
    ids=["labels", "unrelated", "lengths", "permutation", "grown", "distinct", "no room", "offsets", "fewer"],
)
def test_indices_at_a_new_size(given, length, sizes, expected):
    result = values.resized(torch.tensor(given), [length], sizes)
    assert (None if result is None else result.tolist()) == expected
