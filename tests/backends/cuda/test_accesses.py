import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import interpreter, runtime
from tileworkbench.backends.cuda.layouts.coalescing import is_access
from tileworkbench.ir import ops, thread_ops

Size = ct.Constant[int]


@ct.kernel
def double(x, out, M: Size, N: Size):
    at = (ct.bid(0), ct.bid(1))
    ct.store(out, at, ct.load(x, at, (M, N), padding_mode=ct.PaddingMode.ZERO) * 2)


def doubled(agrees, x, tile, out=None):
    grid = tuple(ct.cdiv(n, size) for n, size in zip(x.shape, tile))
    return agrees(double, grid, x, torch.zeros_like(x) if out is None else out, *tile)


def remarks(compilation):
    return "\n".join(remark.message for stage in compilation.stages for remark in stage.remarks)


def after(compilation, name):
    return next(stage.function for stage in compilation.stages if stage.name == name)


@pytest.mark.parametrize("dtype", [torch.int8, torch.bfloat16, torch.float32, torch.int64])
def test_aligned_rows_move_in_vectors_without_a_branch(agrees, count, dtype):
    compilation = doubled(agrees, (torch.randn(9, 80) * 9).to(dtype), (8, 64))
    assert count(compilation, thread_ops.load_vector) == count(compilation, thread_ops.store_vector) == 1
    assert not count(compilation, ops.if_)


def test_an_odd_size_keeps_its_vectors_and_its_neighbours(agrees, count):
    x, out = torch.randn(5, 72).half(), torch.ones(5, 72).half()
    compilation = doubled(agrees, x[:, :67], (4, 64), out[:, :67])
    assert count(compilation, thread_ops.load_vector) == count(compilation, ops.load_ptr_tko) == 1


@pytest.mark.parametrize(("width", "each"), [(130, 4), (132, 8), (136, 16)])
def test_rows_move_in_the_widest_vectors_that_they_are_aligned_to(agrees, count, width, each):
    compilation = doubled(agrees, torch.randn(9, width).half(), (4, 256))
    assert f"moves {each} bytes" in remarks(compilation) and not count(compilation, ops.load_ptr_tko)


def test_a_pixels_channels_become_planes_within_one_thread(agrees, count):
    @ct.kernel
    def planes(x, out):
        ct.store(out, (0, ct.bid(0)), ct.load(x, (ct.bid(0), 0), (512, 4)).transpose())

    x = torch.randint(99, (999, 3), dtype=torch.uint8)
    assert not count(agrees(planes, (2,), x, torch.zeros(3, 999, dtype=x.dtype)), thread_ops.shared_store)


def test_misaligned_rows_have_an_unmasked_path(agrees):
    compilation = doubled(agrees, torch.randn(9, 131).half(), (4, 128))
    loads = [op for op in compilation.stages[-1].function.ops if op.spec is ops.load_ptr_tko]
    assert [load["mask"] is None for load in loads] == [True, False]


@pytest.mark.parametrize("shift", [-3, 1, 8])
def test_a_shifted_gather_is_aligned_loads(agrees, count, shift):
    @ct.kernel
    def shifted(x, out):
        ct.store(
            out,
            ct.bid(0),
            ct.gather(x, ct.bid(0) * 512 + ct.arange(512, dtype=ct.int32) + shift, padding_value=7),
        )

    x = torch.randn(1029).bfloat16()
    assert count(agrees(shifted, (3,), x, torch.zeros_like(x)), thread_ops.load_vector) == 1


def test_rows_chosen_by_a_tile_are_gathered_in_vectors(agrees, count):
    @ct.kernel
    def rows(table, ids, out):
        chosen = ct.load(ids, 0, (8,))[:, None]
        ct.store(out, (0, 0), ct.gather(table, (chosen, ct.arange(64, dtype=ct.int32)[None])))

    ids = torch.tensor([3, -1, 0, 9, 4, 4, 1, 2], dtype=torch.int32)
    compilation = agrees(rows, (1,), torch.randn(5, 48), ids, torch.ones(8, 64))
    assert count(compilation, thread_ops.load_vector) and not count(compilation, thread_ops.shared_store)


def test_a_flat_index_taken_apart_is_still_contiguous(agrees, count):
    @ct.kernel
    def flat(x, out):
        i = ct.bid(0) * 256 + ct.arange(256, dtype=ct.int32)
        ct.scatter(out, (i // x.shape[1], i % x.shape[1]), ct.gather(x, (i // x.shape[1], i % x.shape[1])))

    compilation = agrees(flat, (2,), torch.randn(7, 48), torch.zeros(7, 48))
    assert count(compilation, thread_ops.store_vector) and not count(compilation, ops.store_ptr_tko)


@pytest.mark.parametrize("index", [ct.int8, ct.uint8, ct.int16])
def test_an_index_that_wraps_round_is_not_taken_for_contiguous(agrees, index):
    @ct.kernel
    def wrapping(x, out, start):
        ct.store(out, 0, ct.gather(x, (ct.arange(512, dtype=ct.int32) + start * 4 + 101).astype(index)))

    agrees(wrapping, (1,), torch.randn(700), torch.zeros(512), 5)


def test_undetermined_padding_and_tiles_outside_are_zero(agrees):
    @ct.kernel
    def total(x, out):
        ct.store(out, ct.bid(0), ct.sum(ct.load(x, ct.bid(0) - 1, (64,)), keepdims=True))

    with pytest.warns(RuntimeWarning, match="wholly outside"):
        agrees(total, (4,), torch.arange(70.0), torch.ones(4))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float64])
def test_a_transpose_changes_threads_once(agrees, count, dtype):
    @ct.kernel
    def transpose(x, out):
        ct.store(out, (0, 0), ct.load(x, (0, 0), (64, 128)).transpose())

    compilation = agrees(
        transpose, (1,), (torch.rand(64, 112) * 99).to(dtype), torch.zeros(112, 64, dtype=dtype)
    )
    assert count(compilation, thread_ops.barrier) == (3 if dtype is torch.float64 else 1)


def test_blocks_share_a_warp_and_the_last_group_is_cut_short(agrees):
    compilation = doubled(agrees, torch.randn(37, 16), (1, 16))
    assert compilation.stages[-1].function.team.threads < 32


@pytest.mark.parametrize("steps", [0, 3, 9])
def test_a_loop_starts_several_loads_together(agrees, steps):
    @ct.kernel
    def total(x, out, steps):
        acc = ct.zeros((1024,), ct.float32)
        for i in range(1, 2 * steps, 2):
            acc = acc * 2 + ct.load(x, i, (1024,))
        ct.store(out, 0, acc)

    compilation = agrees(total, (1,), torch.randn(18 * 1024).half(), torch.ones(1024), steps)
    assert "start together" in remarks(compilation)


@pytest.mark.parametrize("width", [4, 512, 516, 577, 641, 768, 772, 1000, 1024])
def test_a_short_row_skips_its_padding(agrees, width):
    @ct.kernel
    def softmax(x, out):
        row = ct.load(x, (ct.bid(0), 0), (1, 1024), padding_mode=ct.PaddingMode.NEG_INF)
        e = ct.exp(row - ct.max(row))
        ct.store(out, (ct.bid(0), 0), e / ct.sum(e))

    compilation = agrees(softmax, (2,), torch.randn(2, width), torch.zeros(2, width), tolerance=1e-6)
    assert "skip the rest" in remarks(compilation)


def test_blocks_start_along_the_rows_in_memory(agrees):
    compilation = doubled(agrees, torch.randn(21, 150), (4, 32))
    assert "second axis first" in remarks(compilation)


def test_a_second_pass_over_a_row_does_not_stay_in_the_cache(agrees):
    @ct.kernel
    def centre(x, out):
        total, steps = ct.zeros((1, 1024), ct.int32), ct.cdiv(x.shape[1], 1024)
        for j in range(steps):
            total += ct.load(x, (ct.bid(0), j), (1, 1024), padding_mode=ct.PaddingMode.ZERO)
        for j in range(steps):
            ct.store(out, (ct.bid(0), j), ct.load(x, (ct.bid(0), j), (1, 1024)) - ct.sum(total))

    for width in 2501, 2512:
        x = torch.randint(99, (2, width), dtype=torch.int32)
        first, _, second = agrees(centre, (2,), x, torch.zeros_like(x)).cuda.partition("ct.store(out")
        assert "_last" in second and "_last" not in first.partition("__global__")[2]


@pytest.mark.parametrize("index", [-1, 3])
def test_a_misaligned_tile_outside_its_array_is_padding(agrees, index):
    @ct.kernel
    def move(x, out, i):
        ct.store(out, (0, 0), ct.load(x, (0, i), (4, 256), padding_mode=ct.PaddingMode.ZERO))

    with pytest.warns(RuntimeWarning, match="wholly outside"):
        agrees(move, (1,), torch.randn(3, 601), torch.ones(3, 256), index)


@pytest.mark.parametrize("wide", [ct.int32, ct.int64])
@pytest.mark.parametrize("limit", [-(1 << 31), -5, 0, 37, 700, (1 << 31) - 1])
def test_a_mask_by_position_holds_for_any_limit(agrees, wide, limit):
    @ct.kernel
    def below(x, out, limit):
        at = ct.astype(ct.bid(0) - 1, wide) * 512 + ct.arange(512, dtype=wide)
        ct.store(out, ct.bid(0), ct.where(at < limit, ct.gather(x, at), 9.0))

    agrees(below, (3,), torch.randn(801)[1:], torch.zeros(1537)[1:], limit)


def test_rows_on_two_axes_each_take_one_step_from_the_first(agrees, count):
    @ct.kernel
    def move(x, out):
        planes = ct.load(x, (0, 0, 0), (4, 32, 32), padding_mode=ct.PaddingMode.ZERO)
        ct.store(out, (0, 0, 0), planes - ct.sum(planes))

    x = torch.randint(99, (3, 29, 31), dtype=torch.int16)
    assert count(agrees(move, (1,), x, torch.zeros_like(x)), thread_ops.rows_on)


@pytest.mark.parametrize("stores", [False, True])
def test_a_loop_that_only_reads_does_not_wait_for_a_label(agrees, stores):
    @ct.kernel
    def loss(x, labels, out):
        chosen, total = ct.gather(x, (ct.bid(0), ct.load(labels, ct.bid(0), ()))), ct.zeros((1, 64), ct.int32)
        for j in range(ct.cdiv(x.shape[1], 64)):
            total += ct.load(x, (ct.bid(0), j), (1, 64))
            if stores:
                ct.store(x, (ct.bid(0), j), total)
        ct.store(out, ct.bid(0), ct.sum(total) - chosen)

    x, labels = torch.randint(99, (2, 192), dtype=torch.int32), torch.tensor([70, 191], dtype=torch.int32)
    compilation = agrees(loss, (2,), x, labels, torch.zeros_like(labels))
    assert ("after the loop" in remarks(compilation)) != stores


@pytest.mark.parametrize("steps", [0, 3, 9])
def test_a_loop_gathers_early_by_indices_that_it_loads(agrees, steps):
    @ct.kernel
    def bag(table, ids, out, steps):
        total = ct.zeros((8, 64), ct.int32)
        for k in range(steps):
            total += ct.gather(table, (ct.load(ids, (0, k), (8, 1)), ct.arange(64, dtype=ct.int32)[None]))
        ct.store(out, (0, 0), total)

    table, ids = torch.randint(99, (20, 64)).int(), torch.randint(-2, 23, (8, 9)).int()
    compilation = agrees(bag, (1,), table, ids, table[:8].clone(), steps)
    (loop,) = (op for op in after(compilation, "unroll").ops if op.spec is ops.for_)
    loads = [op.result.type.size for op in loop.regions[0].ops if op.spec is ops.load_ptr_tko]
    assert loads.count(8) == loads.count(8 * 64) > 1


def test_no_load_starts_before_an_assertion_in_its_loop():
    @ct.kernel
    def guarded(ids, x, out):
        total = ct.zeros((32,), ct.float32)
        for i in range(ids.shape[0]):
            j = ct.gather(ids, i)
            ct.assert_(j < 4, "bad index")
            total += ct.load(x, j, (32,), check_bounds=False)
        ct.store(out, 0, total)

    args = torch.tensor([0, 1, 1 << 24], dtype=torch.int32), torch.randn(128), torch.zeros(32)
    threads = tw.compile(guarded, args, backend="cuda").stages[-1].function
    with pytest.raises(interpreter.Fault, match="bad index"):
        interpreter.run(threads, (1,), *runtime.host_arguments(guarded, args))


@pytest.mark.parametrize("divides", [False, True])
def test_nothing_undefined_runs_for_an_iteration_that_does_not_exist(agrees, divides):
    @ct.kernel
    def pick(ids, x, out, DIVIDES: ct.Constant[bool]):
        table, total = ct.arange(8, dtype=ct.int32), ct.zeros((1,), ct.float32)
        for i in range(ids.shape[0]):
            j = ct.gather(ids, i)
            total += ct.gather(x, 7 // j if DIVIDES else ct.extract(table, (j - 1,), (1,)))
        ct.store(out, 0, total)

    compilation = agrees(pick, (1,), torch.arange(1, 6).int(), torch.randn(8), torch.zeros(1), divides)
    (loop,) = (op for op in after(compilation, "unroll").ops if op.spec is ops.for_)
    assert sum(op.spec in (ops.divi, ops.extract) for op in loop.regions[0].ops) == 1


def test_a_stencils_two_loops_are_written_out(agrees):
    @ct.kernel
    def blur(x, out):
        rows, columns = ct.arange(8, dtype=ct.int32)[:, None], ct.arange(32, dtype=ct.int32)[None]
        total = ct.zeros((8, 32), ct.int32)
        for i in range(3):
            for j in range(3):
                total += ct.gather(x, (rows + i - 1, columns + j - 1)) * (3 * i + j + 1)
        ct.store(out, (0, 0), total)

    x = torch.randint(99, (7, 29), dtype=torch.int32)
    unrolled = after(agrees(blur, (1,), x, torch.zeros_like(x)), "unroll")
    assert not any(op.spec is ops.for_ for op in unrolled.ops)


@pytest.mark.parametrize("reads_back", [False, True])
def test_a_load_starts_before_a_store_unless_it_reads_what_that_writes(agrees, reads_back):
    @ct.kernel
    def two(x, y, first, second):
        ct.store(first, 0, ct.load(x, 0, (1024,)) + 1)
        ct.store(second, 0, ct.load(first if reads_back else y, 0, (1024,)) * 2)

    grouped = after(agrees(two, (1,), *(torch.randn(1024) for _ in range(4))), "group-loads")
    loads = [op.spec is ops.load_ptr_tko for op in grouped.ops if is_access(op)]
    assert loads == ([True, False, True, False] if reads_back else [True, True, False, False])


def test_no_load_starts_before_a_flag_that_it_waits_for(agrees):
    @ct.kernel
    def waits(x, flag, y, out):
        early = ct.load(x, 0, (1024,))
        ct.atomic_add(flag, 0, 1, memory_order=ct.MemoryOrder.ACQUIRE)
        ct.store(out, 0, early + ct.load(y, 0, (1024,)))

    args = torch.randn(1024), torch.zeros(1, dtype=torch.int32), torch.randn(1024), torch.zeros(1024)
    assert "starts together" not in remarks(agrees(waits, (1,), *args))


@pytest.mark.parametrize("dtype", [torch.float16, torch.int8])
@pytest.mark.parametrize("tile", [(16, 256), (64, 64), (1, 2048)])
def test_rows_that_start_anywhere_are_stored_in_whole_sectors(agrees, count, dtype, tile):
    x = torch.randint(-60, 60, (70, 2049)).to(dtype)
    out = torch.zeros(70, 2051, dtype=dtype)[:, 1:-1]
    assert count(doubled(agrees, x, tile, out), thread_ops.store_runs)


@ct.kernel
def swap_axes(x, out):
    tile = ct.load(x, (ct.bid(0), 0, 0, 0, 0, 0), (1, 2, 2, 16, 4, 16))
    ct.store(out, (ct.bid(0), 0, 0, 0, 0, 0), ct.permute(tile, (0, 2, 4, 1, 3, 5)))


@pytest.mark.parametrize("patch", [14, 16])
def test_an_array_of_six_axes_moves_in_vectors(agrees, count, patch):
    x = torch.randn(3, 2, 2, patch, 4, patch).half()
    out = x.new_zeros(3, 2, 4, 2, patch, patch)
    assert count(agrees(swap_axes, (3,), x, out), thread_ops.load_vector)


@pytest.mark.gpu
@pytest.mark.parametrize("planning", [False, True])
@pytest.mark.parametrize("patch", [14, 16])
def test_tileiras_takes_an_aligned_array_of_more_axes_than_tma_has(patch, planning):
    x = torch.randn(3, 2, 2, patch, 4, patch, device="cuda").half()
    out = x.new_zeros(3, 2, 4, 2, patch, patch)
    with runtime.compile_options(backend="tileiras", fallback=False, planning=planning):
        ct.launch(None, (3,), swap_axes, (x, out))
    assert torch.equal(out, x.permute(0, 2, 4, 1, 3, 5))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_8_bit_floats_are_rounded_four_to_a_word(agrees, dtype):
    @ct.kernel
    def narrow(x, out):
        ct.store(out, ct.bid(0), ct.load(x, ct.bid(0), (2048,)).astype(out.dtype))

    every_half = torch.arange(1 << 16).to(torch.int16).view(torch.float16).float()
    x = every_half[torch.randperm(1 << 16)]
    assert "_word(" in agrees(narrow, (32,), x, torch.zeros(1 << 16).to(dtype)).cuda


def test_neighbouring_lanes_take_neighbouring_places_of_a_scatter(agrees):
    @ct.kernel
    def place(x, indices, out):
        ct.scatter(out, ct.load(indices, 0, (1024,)).astype(ct.int32), ct.load(x, 0, (1024,)))

    x = torch.randn(1024).half()
    planned = after(agrees(place, (1,), x, torch.randperm(1024), torch.zeros_like(x)), "layouts")
    (scatter,) = (op for op in planned.ops if op.spec is ops.store_ptr_tko)
    assert planned.layouts[scatter.result].lanes == (1, 2, 4, 8, 16)
