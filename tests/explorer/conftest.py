import numpy as np
import pytest

import tileworkbench as tw
import tileworkbench.tile as ct


def squared(t):
    return t * t


@ct.kernel
def energy(x, out, steps, TILE: ct.Constant[int]):
    tile = ct.load(x, (ct.bid(0),), (TILE,))
    total = ct.zeros((TILE,), ct.float32)
    for _ in range(steps):
        weight = ct.tanh(tile)
        product = weight * total
        total = product + tile
    kept = squared(total)
    ct.store(out, (ct.bid(0),), kept + kept)


@pytest.fixture(scope="session")
def compile_energy():
    def compile_with(tile=64, **options):
        arrays = np.ones(256, np.float32), np.ones(256, np.float32)
        return tw.compile(energy, (*arrays, 3, tile), **{"arch": "sm_90", "backend": "tileiras", **options})

    return compile_with


@pytest.fixture(scope="session")
def compilation(compile_energy):
    return compile_energy()


@pytest.fixture(scope="session")
def line_of():
    """The selection of the source line that holds some text."""
    return lambda view, text: view.select_line(next(r.line for r in view.sources.rows if text in r.text))
