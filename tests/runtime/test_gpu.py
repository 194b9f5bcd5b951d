"""Launching on a GPU: the repeated-launch path, streams, graphs, threads and other array libraries."""

import concurrent.futures
import ctypes
import io
import subprocess
import sys

import numpy as np
import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import backends, runtime
from tileworkbench.runtime import gpu, launcher
from tileworkbench.toolchain import nvrtc

pytestmark = pytest.mark.gpu
OFFSET = 0


@ct.kernel
def scale(x, out, factor, TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (TILE,)) * factor + OFFSET)


@ct.kernel
def total(arrays, out):
    result = ct.zeros((16,), out.dtype)
    for i in range(len(arrays)):
        result += ct.load(arrays[i], (0,), (16,))
    ct.store(out, (0,), result)


def ramp(n=256):
    return torch.arange(n, dtype=torch.float32, device="cuda")


@pytest.fixture
def thorough(monkeypatch):
    """Records the launches that miss the repeated-launch path."""
    calls, original = [], launcher._launch_thoroughly
    monkeypatch.setattr(launcher, "_launch_thoroughly", lambda *args: (calls.append(1), original(*args)))
    return calls


def test_a_repeated_launch_takes_new_arrays_scalars_grids_and_streams(thorough):
    kernel, side = ct.kernel(scale.function), torch.cuda.Stream()
    runtime.stream_handle(side)  # the first stream of a type takes the thorough path
    for factor, blocks, stream in [(2.0, 4, None), (3.0, 4, None), (4.0, 2, side), (5.0, 3, 0)]:
        x, out = ramp() + factor, torch.zeros(256, device="cuda")
        torch.cuda.synchronize()
        ct.launch(stream, (blocks,), kernel, (x, out, factor, 64))
        torch.cuda.synchronize()
        assert torch.equal(out[: blocks * 64], x[: blocks * 64] * factor) and not out[blocks * 64 :].any()
    assert len(thorough) == 1
    last = runtime.launches_of(out)[-1]
    assert last.grid == (3,) and last.args[1].is_set_to(out)
    assert last.values == [x.data_ptr(), 256, 1, out.data_ptr(), 256, 1, 5.0]


def test_a_repeated_launch_notices_alignment_types_and_globals(monkeypatch):
    x, out = ramp(257), torch.zeros(256, device="cuda")
    for source, factor in [(x[:256], 2.0), (x[1:], 2.0), (x[1:], 3), (x[1:], True), (x[1:], np.float32(4))]:
        ct.launch(None, (4,), scale, (source, out, factor, 64))
        assert torch.equal(out, source * float(factor))
    monkeypatch.setitem(globals(), "OFFSET", 7)
    ct.launch(None, (4,), scale, (x[1:], out, 2.0, 64))
    assert torch.equal(out, x[1:] * 2 + 7)


def test_bad_launches_are_refused_after_good_ones():
    x, out = ramp(), ramp()
    ct.launch(None, (4,), scale, (x, out, 2, 64))
    with pytest.raises(TypeError, match="must hold integers"):
        ct.launch(None, (4.0,), scale, (x, out, 2, 64))
    with pytest.raises(OverflowError, match="ScalarInt64"):
        ct.launch(None, (4,), scale, (x, out, 2**31, 64))
    with pytest.raises(ValueError, match="'x' is on cpu but 'out' is on cuda:0"):
        ct.launch(None, (4,), scale, (x.cpu(), out, 2, 64))
    with pytest.raises(TypeError, match="remove 1"):
        ct.launch(None, (4,), scale, (x, out, 2, 64, 1))
    ct.launch(None, (0,), scale, (x, out, 9, 64))
    assert torch.equal(out, x * 2)


def test_tuples_and_signed_zero_constants_repeat(thorough):
    @ct.kernel
    def divide(pair, by: ct.Constant[float]):
        ct.store(pair[1], (0,), (ct.load(pair[0], (0,), (16,)) + pair[2]) / by)

    x, out = ramp(16), ramp(16)
    for addend, by, expected in [(1, 0.0, "inf"), (1, -0.0, "-inf"), (-99, -0.0, "inf")]:
        ct.launch(None, (1,), divide, ((x, out, addend), by))
        assert out.tolist() == [float(expected)] * 16
    assert len(thorough) == 2


def test_lists_are_sent_again_for_each_launch(thorough):
    kernel, launches = ct.kernel(total.function), []
    for step, count in enumerate((1, 3, 3, 300, 3)):
        arrays, out = [ramp(16) + i + step for i in range(count)], ramp(16)
        ct.launch(None, (1,), kernel, (arrays, out))
        launches.append((arrays, out))
    assert all(torch.equal(out, sum(arrays)) for arrays, out in launches) and len(thorough) == 3
    with (
        pytest.raises(RuntimeError, match="pass the arrays as a tuple"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        ct.launch(None, (1,), kernel, (arrays, out.zero_()))


def test_graph_capture_of_a_first_launch_on_the_current_stream():
    kernel, x, graph = scale.replace_hints(occupancy=3), torch.ones(64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(2):
            ct.launch(None, (1,), kernel, (x, x, 2.0, 64))
    assert x[0] == 1
    graph.replay()
    graph.replay()
    assert x[0] == 16


def test_threads_share_a_kernel():
    arrays = [torch.ones(64, device="cuda") for _ in range(4)]
    kernel = ct.kernel(scale.function)

    def work(i):
        for step in range(2001):
            ct.launch(None, (1,), kernel, (arrays[i], arrays[i], 2.0 ** ((i + 1) * (-1) ** step), 64))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert [array.unique().item() for array in arrays] == [2, 4, 8, 16]


def test_a_stream_of_another_device_is_refused():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = ramp().to("cuda:1")
    ct.launch(None, (4,), scale, (x, x, 2.0, 64))
    assert torch.equal(x.cpu(), ramp().cpu() * 2)
    with pytest.raises(ValueError, match="stream is on cuda:0"):
        ct.launch(torch.cuda.Stream(0), (4,), scale, (x, x, 2.0, 64))


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class OnlyInterface:
    def __init__(self, tensor):
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__


@pytest.mark.parametrize("wrap", [OnlyDLPack, OnlyInterface])
def test_array_protocols(wrap):
    for factor in (2.0, 3.0):
        x, out = ramp(512)[1::2], ramp()
        ct.launch(None, (4,), scale, (wrap(x), wrap(out), factor, 64))
        assert torch.equal(out, x * factor)


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_a_launch_waits_for_the_stream_of_an_arrays_producer(protocol, thorough):
    x, out, side, kernel = ramp(), ramp(), torch.cuda.Stream(), ct.kernel(scale.function)

    def export(**options):
        with torch.cuda.stream(side):
            return x.__dlpack__(**options)

    foreign = (OnlyDLPack if protocol == "dlpack" else OnlyInterface)(x)
    if protocol == "dlpack":
        foreign.__dlpack__ = export
    else:
        foreign.__cuda_array_interface__ |= {"version": 3, "stream": side.cuda_stream}
    tw.compile(kernel, (x, out, 1.0, 64)).assemble()
    for value in (5, 6):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(200_000_000)
            x.fill_(value)
        ct.launch(None, (4,), kernel, (foreign, out, 1.0, 64))
        assert out.tolist() == [value] * 256
    assert len(thorough) == 1


def test_a_read_only_interface_is_read_but_never_written():
    x, out = ramp(), ramp()
    frozen = OnlyInterface(x)
    frozen.__cuda_array_interface__["data"] = (x.data_ptr(), True)
    ct.launch(None, (4,), scale, (frozen, OnlyInterface(out), 2.0, 64))
    with pytest.raises(ValueError, match="'out' of scale is read-only"):
        ct.launch(None, (4,), scale, (frozen, frozen, 2.0, 64))
    assert torch.equal(x, ramp()) and torch.equal(out, x * 2)


def test_a_generic_torch_stream():
    with torch.cuda.stream(side := torch.cuda.Stream()):
        assert runtime.stream_handle(torch.accelerator.current_stream()) == side.cuda_stream != 0


def test_a_cluster_of_sixteen_blocks():
    x, out = ramp(1 << 14), ramp(1 << 14)
    with runtime.compile_options(backend="tileiras"):
        ct.launch(None, (2,), scale.replace_hints(num_ctas=16), (x, out, 2.0, 1 << 13))
    assert torch.equal(out, x * 2)


def test_a_launch_shape_with_groups_and_dynamic_shared_memory():
    source = """extern "C" __global__ void shaped(int* out, int size, int stride, int blocks) {
        extern __shared__ int shared[];
        int block = blockIdx.x * 4 + threadIdx.x / 32;
        shared[15000 + threadIdx.x] = blocks;
        __syncthreads();
        if (block < blocks) out[block] = shared[15000 + (threadIdx.x ^ 64)];
    }"""
    out, target = torch.zeros(8, dtype=torch.int32, device="cuda"), runtime.devices.gpu_at(0)
    shape = backends.LaunchShape(threads=128, shared_bytes=62 << 10, blocks_per_group=4)
    code = gpu.Code(nvrtc.compile(source, target.arch).cubin, "shaped", shape)
    with target.current():
        call = gpu.enqueue(gpu.load(code), (7,), 0, runtime.bind(ct.kernel(lambda out: None), (out,)))
    call.aim((2,), 0)
    call.submit(call.config, call.function, call.table, 0)
    assert out.tolist() == [2, 2, 7, 7, 7, 7, 7, 0]


def test_a_cell_can_still_choose_its_gpus():
    cell = "import os, torch; os.environ['CUDA_VISIBLE_DEVICES'] = ''; print(torch._C._cuda_getDeviceCount())"
    script = f"import tileworkbench as tw; tw.run_cell({cell!r})"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"0"]


def test_cupy_arrays_run_on_cupys_current_stream(thorough):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        for factor in (2.0, 3.0):
            x = cupy.arange(256, dtype="float32")
            ct.launch(None, (4,), scale, (x, x, factor, 64))
            assert x.tolist() == [i * factor for i in range(256)]
    assert len(thorough) == 1
    (copy,) = runtime.sandbox.copy((x[1::2],))
    assert isinstance(copy, cupy.ndarray) and copy.strides == (8,) and copy.tolist() == x[1::2].tolist()


def test_copies_on_the_gpu_and_to_the_host():
    x = ramp(64).bfloat16()
    for to_host in (False, True):
        a, b = runtime.sandbox.copy((x[1:33:2], x[3:]), to_host=to_host)
        b[0] = -1
        assert a.is_cuda != to_host and a.stride() == (2,) and a.data_ptr() % 16 == 2
        assert a[:3].tolist() == [1, -1, 5] and x[3] == 3


def test_prints_reach_sys_stdout(capsys):
    @ct.kernel
    def show(x):
        ct.printf("first %d\n", ct.load(x, (0,), ()))

    for value in (41, 42):
        ct.launch(None, (1,), show, (torch.tensor([value], dtype=torch.int32, device="cuda"),))
    assert capsys.readouterr().out == "first 41\nfirst 42\n"


def test_dependent_launch():
    @ct.kernel
    def add_one(x):
        ct.grid_dependency_control_launch_dependents()
        ct.grid_dependency_control_wait()
        ct.store(x, (0,), ct.load(x, (0,), (256,)) + 1)

    x = ramp()
    for _ in range(20):
        ct.launch(None, (1,), add_one, (x,), programmatic_dependent_launch=True)
    assert torch.equal(x, ramp() + 20)


def test_tensor_maps_are_added_by_the_driver():
    @ct.kernel
    def product(a, b, c):
        acc = ct.zeros((128, 128), ct.float32)
        for k in range(ct.num_tiles(a, 1, (128, 64))):
            acc = ct.mma(ct.load(a, (0, k), (128, 64)), ct.load(b, (k, 0), (64, 128)), acc)
        ct.store(c, (0, 0), acc)

    for _ in range(3):
        a, b = (torch.randn(shape, device="cuda").half() for shape in [(128, 256), (256, 128)])
        c = torch.empty(128, 128, device="cuda")
        ct.launch(None, (1,), product, (a, b, c))
        torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-2, rtol=1e-2)


def test_an_exported_cubin_runs_with_plain_cuda_python():
    from cuda.bindings import driver

    x, out, file = ramp(), ramp(), io.BytesIO()
    v1 = ct.compilation.CallingConvention.cutile_python_v1()
    signature = ct.compilation.KernelSignature.from_kernel_args(scale, (x, out, 2.0, 64), v1)
    arch = tw.compile(scale, (x, out, 2.0, 64)).arch
    ct.compilation.export_kernel(scale, [signature], file, gpu_code=arch, output_format="cubin")
    _, library = driver.cuLibraryLoadData(file.getvalue(), [], [], 0, [], [], 0)
    _, kernel = driver.cuLibraryGetKernel(library, signature.symbol.encode())
    values = (x.data_ptr(), 256, 1, out.data_ptr(), 256, 1, 3.0)
    types = (*(ctypes.c_void_p, ctypes.c_int, ctypes.c_int) * 2, ctypes.c_float)
    assert driver.cuLaunchKernel(kernel, 4, 1, 1, 1, 1, 1, 0, 0, (values, types), 0) == (0,)
    assert torch.equal(out, x * 3)


def test_an_unsupported_gpu_gets_a_sentence_and_the_interpreter(monkeypatch):
    monkeypatch.setattr(runtime.devices, "gpus", lambda: (runtime.devices.Gpu(0, "V100", "sm_70", 13000),))
    x = ramp()
    with pytest.warns(UserWarning, match="V100 is sm_70.*interpreter"):
        ct.launch(None, (4,), ct.kernel(scale.function), (x, x, 2.0, 64))
    assert torch.equal(x, ramp() * 2) and runtime.launches_of(x)[-1].device == "cpu"
