"""We read and run what cuTile writes, at every version."""

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import bytecode
from tileworkbench.ir import Version, verify

from .harness import define, interpreted, peer_bytecode

peer = pytest.importorskip("cuda.tile")

SOURCE = """\
def squared(t):
    return t * t

@ct.kernel(occupancy=2)
def kernel(rows, out):
    total = ct.zeros((8,), ct.float32)
    for i in range(len(rows)):
        total += squared(ct.load(rows[i], 0, 8, padding_mode=ct.PaddingMode.ZERO, latency=3))
    ct.store(out, 0, total)
    ct.printf("%d rows\\n", len(rows))
"""


@pytest.mark.parametrize("version", list(map(str, Version)))
def test_cutiles_file_is_read_and_runs(version, capsys):
    kernel, args = define(SOURCE, ct), ([torch.arange(6.0), torch.ones(6)], torch.zeros(6))
    ours = tw.compile(kernel, args, arch="sm_90", bytecode_version=version)
    data = peer_bytecode(peer, define(SOURCE, peer), ours)
    module = bytecode.read(data)
    [function] = module.functions
    verify(function)
    assert sum(leaf.end - leaf.start for field in module.fields for leaf in field.leaves()) == len(data)
    assert list(function.hints.values()) == [{"occupancy": 2}]
    chains = {tuple((loc.function, loc.line) for loc in op.loc.chain()) for op in function.ops if op.loc}
    assert (("kernel", 8),) in chains
    assert interpreted(function, (2,), kernel, args)[1].tolist() == [1, 2, 5, 10, 17, 26]
    assert capsys.readouterr().out == "2 rows\n" * 2
