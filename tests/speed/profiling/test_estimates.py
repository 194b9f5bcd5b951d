"""`tw.profile` with no GPU: its estimates, its inputs, and what it leaves alone."""

import inspect
import pickle
from pathlib import Path

import pytest
import torch

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import helpers, toolchain
from tileworkbench.speed.profiling import profiles

Size = ct.Constant[int]


@pytest.fixture(autouse=True)
def no_assembler(monkeypatch, request):
    """Estimates need none, and these tests are quicker without."""

    def missing(self):
        raise toolchain.ToolchainMissing("not installed")

    if not request.node.get_closest_marker("toolchain"):
        monkeypatch.setattr(tw.Compilation, "assemble", missing)


def line_of(function, text):
    lines, first = inspect.getsourcelines(getattr(function, "function", function))
    return next(number for number, line in enumerate(lines, first) if text in line)


def by_line(profile):
    return {record["line"]: record for record in profile.records()}


@ct.kernel
def scale(x, out, M: Size, N: Size):
    at = (ct.bid(0), ct.bid(1))
    tile = ct.load(x, at, (M, N))
    ct.store(out, at, tile * 2)


def scaling(m, n, x=None):
    x = torch.ones(64, 64) if x is None else x
    return scale, (ct.cdiv(x.shape[0], m), ct.cdiv(x.shape[1], n)), (x, torch.zeros(x.shape), m, n)


@pytest.mark.parametrize(
    ("tile", "sectors"), [((1, 64), 512), ((8, 8), 512), ((32, 2), 2048), ((64, 1), 4096)]
)
def test_sectors_follow_the_shape_of_the_tile(tile, sectors):
    profile = tw.profile(*scaling(*tile))
    load = by_line(profile)[line_of(scale, "ct.load")]
    assert (load["bytes"], load["sectors"], load["us"], load["estimated"]) == (16384, sectors, None, True)
    assert sum(record["share"] for record in profile.records()) == pytest.approx(1)
    assert ("strided-access" in [finding.kind for finding in profile.findings]) == (sectors > 512)


def test_padding_moves_no_bytes_and_an_offset_costs_a_sector():
    load = by_line(tw.profile(*scaling(1, 64, torch.ones(4, 64)[:, 1:41])))[line_of(scale, "ct.load")]
    assert (load["bytes"], load["sectors"]) == (4 * 40 * 4, 4 * 6)


@ct.kernel
def pick(x, index, out):
    places = ct.load(index, (ct.bid(0),), (64,))
    ct.store(out, (ct.bid(0),), ct.gather(x, places))


@pytest.mark.parametrize(("step", "sectors"), [(1, 32), (8, 256)])
def test_a_gather_is_estimated_from_its_real_indices(step, sectors):
    index = torch.arange(256, dtype=torch.int32) * step
    profile = tw.profile(pick, (4,), (torch.ones(2048), index, torch.empty(256)))
    assert by_line(profile)[line_of(pick, "ct.gather")]["sectors"] == sectors + 32


def power(tile):
    return ct.pow(tile, 2.2)


@ct.kernel
def brighten(x):
    ct.store(x, (ct.bid(0),), power(ct.load(x, (ct.bid(0),), (256,))))


def test_a_finding_in_a_helper_names_its_caller():
    [finding] = tw.profile(brighten, (4,), (torch.ones(1024),)).findings
    assert (finding.kind, finding.line) == ("slow-math", line_of(power, "ct.pow"))
    assert f"called from line {line_of(brighten, 'power(')}" in str(finding)


@ct.kernel
def by_hand(a, b, out):
    products = ct.load(a, (0, 0), (32, 32))[:, :, None] * ct.load(b, (0, 0), (32, 32))[None, :, :]
    ct.store(out, (0, 0), ct.sum(products, axis=1))


def test_a_matmul_written_as_a_sum_is_recognised():
    finding = tw.profile(by_hand, (1,), [torch.ones(32, 32) for _ in range(3)]).findings[0]
    assert (finding.kind, finding.line) == ("no-tensor-cores", line_of(by_hand, "ct.sum"))


@pytest.mark.toolchain
def test_narrow_loads_are_read_from_the_machine_code():
    with tw.compile_options(backend="tileiras"):
        profile = tw.profile(*scaling(1, 1024, torch.ones(8, 1025)[:, 1:]))
    assert (profile.findings[0].kind, profile.findings[0].line) == ("misaligned", line_of(scale, "ct.load"))
    assert "`x` starts 4 bytes past a multiple of 16" in profile.findings[0].message
    instructions = {each.address: each for each in profile.launches[0].instructions}
    awaited = {
        instructions[a].opcode
        for each in instructions.values()
        if "FADD" in each.text or "FMUL" in each.text
        for a in each.waits_for
    }
    assert "LDG.E" in awaited


def test_a_host_function_is_profiled_launch_by_launch_and_undone():
    x, count = torch.full((1024,), 2.0), torch.zeros(())

    def host(tensor):
        count.add_(1)
        for _ in range(3):
            ct.launch(None, (4,), brighten, (tensor,))
        kernel, grid, args = scaling(1, 64)
        ct.launch(None, grid, kernel, args)

    profile = tw.profile(host, x)
    assert [(each.kernel, each.launches) for each in profile.launches] == [("brighten", 3), ("scale", 1)]
    assert by_line(profile)[line_of(brighten, "ct.load")]["bytes"] == 3 * 2 * x.nbytes
    assert sum(record["share"] for record in profile.records("op")) == pytest.approx(1)
    assert (x == 2).all() and count == 0


def test_launches_past_the_limit_are_counted(monkeypatch):
    monkeypatch.setattr(profiles, "MOST_LAUNCHES", 2)
    profile = tw.profile(lambda: [ct.launch(None, (n,), brighten, (torch.ones(1024),)) for n in (1, 2, 3, 4)])
    assert len(profile.launches) == 2 and "Launches left out: 2." in profile.summary


def test_estimates_say_so_and_colour_the_explorer():
    profile = tw.profile(*scaling(64, 1), counters=True, advice=True)
    assert profile.estimated and "are estimates" in repr(profile) and "need arrays on" in profile.html()
    assert (profile.counters, profile.advice, profile.seconds) == ({}, [], None)
    [heat] = profile.heats.values()
    load = line_of(scale, "ct.load")
    assert heat.estimated and heat.by_line()[__file__, load].heat == pytest.approx(
        by_line(profile)[load]["share"], abs=1e-4
    )


def test_a_profile_survives_saving_and_pickling(tmp_path):
    profile = tw.profile(*scaling(64, 1))
    profile.save(path := tmp_path / "naïve scale.profile")
    for copy in (tw.Profile.load(path), pickle.loads(pickle.dumps(profile))):
        assert (copy.records(), copy.html()) == (profile.records(), profile.html())
    for damaged in (path.read_bytes()[:-20], b"", b"{}"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="cannot be read as a saved profile"):
            tw.Profile.load(path)


@ct.kernel
def scale_edited(x, out, M: Size, N: Size):
    """Has <b>more</b> lines."""
    at = (ct.bid(0), ct.bid(1))
    floor = ct.exp(ct.ones((M, N), ct.float32) * M) + ct.bid(1)
    tile = ct.load(x, at, (M, N), padding_mode=ct.PaddingMode.ZERO)
    ct.store(out, at, ct.maximum(tile, floor))  # <b>


def test_a_comparison_pairs_lines_by_their_text():
    _, grid, args = scaling(1, 64)
    comparison = tw.profile(*scaling(64, 1)).compare(tw.profile(scale_edited, grid, args))
    pairs = [(r["line_before"], r["line"], r["sectors_before"], r["sectors"]) for r in comparison.records()]
    assert pairs[-2:] == [
        (line_of(scale, op), line_of(scale_edited, op), 4096, 512) for op in ("load", "store")
    ]
    assert comparison.speedup is None and "estimates" in comparison.summary
    assert "# &lt;b&gt;" in comparison.html()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tw.profile(scale), TypeError, r"tw.profile\(scale, grid, args\)"),
        (lambda: tw.profile(*scaling(8, 8), backend="cuda"), TypeError, "no option 'backend'"),
        (lambda: tw.profile(torch.ones(1)), TypeError, "not Tensor"),
        (lambda: tw.profile(lambda: None), ValueError, "nothing to profile"),
        (lambda: tw.profile(brighten, (0,), (torch.ones(1),)), ValueError, "nothing to profile"),
        (lambda: tw.profile(brighten, 4, (torch.ones(1),)), TypeError, "grid is a tuple"),
        (lambda: tw.profile(*scaling(8, 8)).records("block"), ValueError, "not by 'block'"),
        (lambda: tw.profile(*scaling(8, 8)).compare(3), TypeError, "not with int"),
    ],
)
def test_bad_calls_are_explained(call, error, words):
    with pytest.raises(error, match=words):
        call()


@ct.kernel
def prefix_total(x, trips, out):
    total = ct.zeros((64,), ct.float32)
    for i in range(ct.load(trips, (ct.bid(0),), ())):
        total += ct.load(x, (i,), (64,))
    if ct.max(total) > 0:
        ct.atomic_add(out, (total * 8).astype(ct.int32), 1.0)


def test_trips_branches_and_addresses_that_the_data_decide_are_watched():
    x, trips = torch.arange(64.0).repeat(8) / 8, torch.full((6,), 8, dtype=torch.int32)
    profile = tw.profile(prefix_total, grid=(6,), args=(x, trips, torch.zeros(1024)))
    rows = by_line(profile)
    assert rows[line_of(prefix_total, "total +=")]["bytes"] == 6 * x.nbytes
    assert rows[line_of(prefix_total, "atomic_add")]["sectors"] == 6 * 64
    assert (
        profile.slowest.bytes == x.nbytes + trips.nbytes + 2 * 6 * 256
        and "The data decide" in profile.summary
    )


@ct.kernel
def first_tiles(x, out, count, shift):
    total = ct.zeros((64,), ct.float32)
    for i in range(count):
        total += ct.load(x, (i + shift,), (64,))
    ct.store(out, (0,), total)


def test_launches_are_kept_apart_by_their_work_and_shown_heaviest_first():
    def host(x, *, calls):
        for count, shift in calls:
            ct.launch(None, (1,), first_tiles, (x, torch.zeros(64), count, shift))

    profile = tw.profile(host, torch.ones(1024), calls=[(1, 0), (1, 1), (12, 0)])
    assert [(each.launches, each.bytes) for each in profile.launches] == [(2, 512), (1, 13 * 256)]
    first, second = (line for line in profile.details() if line.startswith("first_tiles:"))
    assert "launched 2 times" in second and "launched" not in first
    assert profile.summary.count("are estimates") == 1
    [heat] = profile.heats.values()
    assert "3.33 kB" in heat.summary


def test_a_small_tile_is_not_said_to_be_scattered():
    assert "tile is smaller than one" in tw.profile(*scaling(1, 2)).findings[0].message
    assert "not neighbours" in tw.profile(*scaling(2, 1)).findings[0].message


def test_tiles_outside_their_array_are_mentioned():
    assert "wholly outside" in tw.profile(brighten, (8,), (torch.ones(1024),)).summary


@ct.kernel
def smooth(x):
    ct.store(x, (ct.bid(0),), helpers.erf(ct.load(x, (ct.bid(0),), (256,))))


def test_a_line_of_another_file_names_that_file():
    profile = tw.profile(smooth, (4,), (torch.ones(1024),))
    own, *others = profile.records()
    assert own["file"] == __file__ and f" of {Path(others[-1]['file']).name} " in profile.summary


def test_a_change_of_globals_is_given_as_the_reason_for_no_profile():
    factor = 2

    @ct.kernel
    def times(x):
        ct.store(x, (0,), ct.load(x, (0,), (8,)) * factor)

    def host():
        nonlocal factor
        ct.launch(None, (1,), times, (torch.ones(8),))
        factor = 3

    with pytest.raises(ValueError, match="globals that the kernel reads have changed"):
        tw.profile(host)


def test_an_array_that_is_given_twice_is_read_once():
    @ct.kernel
    def add(x, y, out):
        ct.store(out, ct.bid(0), ct.load(x, ct.bid(0), (64,)) + ct.load(y, ct.bid(0), (64,)))

    x, out = torch.ones(512), torch.empty(256)
    assert tw.profile(add, (4,), (x[:256], x[:256], out)).slowest.bytes == 2 * out.nbytes
    assert tw.profile(add, (4,), (x[:256], x[256:], out)).slowest.bytes == 3 * out.nbytes
    assert tw.profile(add, (4,), (x[::2], x[1::2], out)).slowest.bytes == 3 * out.nbytes


def test_a_load_from_a_list_counts_once():
    @ct.kernel
    def pick(rows, out):
        ct.store(out, ct.bid(0), ct.load(rows[ct.bid(0)], 0, (64,)))

    rows, out = [torch.ones(1024) for _ in range(4)], torch.empty(256)
    table = 16 * len(rows)  # of addresses and lengths
    assert tw.profile(pick, (4,), (rows, out)).slowest.bytes == 2 * out.nbytes + table
