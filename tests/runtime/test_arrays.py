"""Arrays whose memory does not hold what they seem to, or must not be written, are refused."""

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import runtime


@ct.kernel
def copy(x, out):
    ct.store(out, (0,), ct.load(x, (0,), (4,)))


class Exported:
    def __init__(self, array):
        self.array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, *, max_version):
        return self.array.__dlpack__(max_version=max_version)


class Unversioned(Exported):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def frozen():
    return np.frombuffer(np.arange(4.0).tobytes())


def test_the_negative_bit():
    z, out = torch.tensor([1j, 2j, 3j, 4j], device=tw.device()), torch.zeros(4, device=tw.device())
    ct.launch(None, (1,), copy, (z.imag, out))
    with pytest.raises(ValueError, match="'x' of copy.*resolve_neg"):
        ct.launch(None, (1,), copy, (z.conj().imag, out))


@pytest.mark.parametrize(("start", "bytes_left"), [(0, 0), (4, 0), (0, 8)])
def test_a_tensor_whose_storage_was_freed_or_shrunk(start, bytes_left):
    x = torch.ones(8, device=tw.device())[start:][:4]
    x.untyped_storage().resize_(bytes_left)
    with pytest.raises(ValueError, match="'x' of copy has elements but no memory"):
        ct.launch(None, (1,), copy, (x, torch.zeros(4, device=tw.device())))


@pytest.mark.parametrize("wrap", [Exported, Unversioned])
def test_dlpack_with_and_without_a_version(wrap):
    out = np.zeros(8)
    ct.launch(None, (1,), copy, (Exported(frozen()), wrap(out[::2])))
    assert out.tolist() == [0, 0, 1, 0, 2, 0, 3, 0]
    assert runtime.as_tensor(wrap(out[2::2])).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("out", "reason"),
    [
        (Exported(frozen()), "is read-only, but the kernel writes"),
        (Unversioned(frozen()), "refuses to be exported"),
        (Exported(np.zeros(4)[::-1]), "has a negative stride"),
    ],
)
def test_dlpack_that_cannot_be_written(out, reason):
    with pytest.raises(ValueError, match=f"'out' of copy {reason}"):
        ct.launch(None, (1,), copy, (np.ones(4), out))
    assert out.array[0] == 0


def test_a_generic_stream_of_the_cpu():
    for stream in (torch.Stream("cpu"), torch.cpu.Stream()):
        ct.launch(stream, (1,), copy, (torch.ones(4), out := torch.zeros(4)))
        assert out.all()
