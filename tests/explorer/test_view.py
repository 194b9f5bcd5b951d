import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench.explorer import BytecodeView, Pane, Row, View, Workspace, comparison, diff
from tileworkbench.ir.errors import TileError


@pytest.fixture(scope="module")
def view(compilation):
    return View(compilation)


def ops_of(rows):
    return {row.op for row in rows}


def hex_bytes(pane):
    return b"".join(bytes.fromhex(field[0]) for row in pane.rows for field in row.fields)


def failure(function, *args, **options):
    with pytest.raises(TileError) as caught:
        tw.compile(ct.kernel(function), (np.ones(16, np.float32), *args), **options)
    return View(caught.value.compilation)


def test_the_rail_runs_from_the_front_end_to_sass(view, compilation):
    names = [stage.name for stage in view.stages]
    assert names[0] == "front end" and names[-4:] == ["Tile IR", "bytecode", "PTX", "SASS"]
    assert len(set(names)) == len(names) == len(compilation.stages) + 4
    assert all(stage.purpose and stage.status == "done" for stage in view.stages)


def test_each_pane_is_its_stage_and_each_diff_leads_back_to_the_stage_before(view, compilation):
    for summary, stage, before in zip(view.stages[1:], compilation.stages[1:], compilation.stages):
        pane = view.pane(summary.name)
        assert pane.text == stage.text
        assert "".join(f"{row.text}\n" for row in pane.rows if row.sign != "+") == before.text
        assert summary.added - summary.removed == len(stage.function.ops) - len(before.function.ops)
        assert (summary.outcome == "Changed nothing.") == (stage.text == before.text)


def test_a_fused_op_leads_back_to_both_its_parents_and_their_lines(view, line_of):
    (fma,) = [row for row in view.pane("Tile IR").rows if row.op == "fma"]
    assert ops_of(view.related(fma.selection, "front end")) == {"mulf", "addf"}
    assert {view.sources.rows[i].text.strip() for i in fma.lines} == {
        "product = weight * total",
        "total = product + tile",
    }
    assert fma in view.related(line_of(view, "product = weight"), "Tile IR")
    assert fma.type == "tile<64xf32>" and view.pane("Tile IR").meanings["fma"]


def test_a_helper_is_listed_and_answers_to_its_call(view, line_of):
    (product,) = view.related(line_of(view, "return t * t"), "front end")
    assert product in view.related(line_of(view, "kept = squared"), "front end")


def test_an_op_merged_into_another_lives_on_in_it(view):
    reads = [row for row in view.pane("front end").rows if row.op == "get_tile_block_id"]
    assert len(reads) == 2
    for read in reads:
        assert "get_tile_block_id" in ops_of(view.related(read.selection, "Tile IR"))


def test_an_updated_op_shows_what_changed_in_it(view):
    marked = [
        row.text[slice(*row.emphasis)] for row in view.pane("tokens").rows if row.emphasis and row.sign == "+"
    ]
    assert marked and all("token=" in text and "_tko" not in text for text in marked)


def test_a_hoisted_op_shows_as_moved(view):
    assert sorted(row.sign for row in view.pane("hoist").rows if row.op == "tanh") == ["+", "-"]
    assert view.stage("hoist").outcome == "Moved 1 op to another block."


def test_a_pass_that_declines_says_why_at_the_line(view):
    declined = [note for note in view.notes() if note.kind == "declined" and note.stage == "fma"]
    assert declined and all(
        "kept" in view.sources.rows[n.row].text or "t * t" in view.sources.rows[n.row].text for n in declined
    )


def test_the_hex_view_holds_every_byte_once_and_links_to_ops(view, compilation, line_of):
    pane = view.pane("bytecode")
    assert hex_bytes(pane) == compilation.bytecode
    assert sum(section["size"] for section in pane.sections) == len(compilation.bytecode)
    (row, *_) = view.related(line_of(view, "ct.tanh"), "bytecode")
    assert ops_of(view.related(row.selection, "front end")) == {"tanh"}


@pytest.mark.toolchain
def test_machine_code_links_both_ways(view, line_of):
    for stage, mnemonic in (("PTX", "st.global"), ("SASS", "STG")):
        stores = [row for row in view.related(line_of(view, "ct.store"), stage) if mnemonic in row.text]
        assert "array_store" in ops_of(view.related(stores[0].selection, "front end"))
    (note, *_) = view.backend().notes
    assert "registers" in note.message and "energy" in view.sources.rows[note.row].text


@pytest.mark.toolchain
def test_tensor_core_instructions_belong_to_their_product():
    @ct.kernel
    def product(a, out):
        tile = ct.load(a, (0, 0), (64, 64))
        ct.store(out, (0, 0), ct.mma(tile, tile, ct.zeros((64, 64), ct.float32)))

    view = View(
        tw.compile(product, (np.ones((64, 64), np.float16), np.ones((64, 64), np.float32)), arch="sm_90")
    )
    assert ops_of(row for row in view.pane("SASS").rows if "MMA." in row.text) == {"mmaf"}
    assert "on tensor cores" in view.pane("SASS").outcome


@pytest.mark.toolchain
def test_spills_come_with_advice_and_their_lines():
    @ct.kernel(occupancy=32)
    def crowded(x):
        tile = ct.load(x, (0, 0), (64, 128), allow_tma=False)
        ct.store(x, (0, 0), tile / ct.sum(tile), allow_tma=False)

    view = View(tw.compile(crowded, (np.ones((128, 256), np.float32),), arch="sm_90", planning=False))
    report = view.backend()
    kernel, *lines = [note for note in report.notes if note.level == "warning"]
    assert "smaller tiles" in kernel.advice and report.resources[-1]["level"] == "warning"
    assert any("tile" in view.sources.rows[note.row].text for note in lines)


def test_a_pass_can_be_switched_off_and_compared(compilation):
    workspace = Workspace()
    workspace.add(compilation)
    stage = workspace.views[0].stage("fma")
    without = workspace.variant(0, disabled=[stage.switch])
    assert workspace.views[without].stage(stage.name).status == "off"
    pane = workspace.compare(without, 0, "Tile IR")
    assert "fma" in ops_of(row for row in pane.rows if row.sign == "-")
    assert {"mulf", "addf"} <= ops_of(row for row in pane.rows if row.sign == "+")
    assert pane.legend == ("all passes", f"without {stage.switch}")
    assert workspace.variant(0, disabled=[]) == 0


def test_two_versions_differ_in_their_bytes_and_not_in_their_front_ends(compilation):
    workspace = Workspace()
    workspace.add(compilation)
    differences = workspace.differences(0, workspace.variant(0, version="13.1"))
    assert differences["front end"] == {"added": 0, "removed": 0} and differences["bytecode"]["added"]


def test_a_comparison_ignores_shifted_addresses_and_registers():
    before = Pane("sass", [Row("/*0000*/  MOV R0, RZ ;"), Row("/*0010*/  FMUL R2, R0, R0 ;")])
    after = Pane(
        "sass", [*map(Row, ["/*0000*/  NOP ;", "/*0010*/  MOV R1, RZ ;", "/*0020*/  FMUL R4, R1, R1 ;"])]
    )
    assert [row.sign for row in comparison.compare(before, after)] == ["+", None, None]


def test_launches_are_counted_and_specialisations_told_apart(compilation, compile_energy):
    workspace = Workspace()
    assert [workspace.add(compilation, launched=True) for _ in range(1000)].count(True) == 1
    workspace.add(compile_energy(tile=128), launched=True)
    entries = workspace.catalog(live=True)["entries"]
    assert [(e["label"], e["launches"]) for e in entries] == [("energy (64)", 1000), ("energy (128)", 1)]


def test_a_failed_stage_leaves_the_earlier_ones():
    def angle(x):
        tile = ct.load(x, (0,), (16,))
        ct.store(x, (0,), ct.atan2(tile, tile))

    view = failure(angle, bytecode_version="13.1")
    statuses = [stage.status for stage in view.stages]
    failed = view.stages.index(view.stage("bytecode"))
    assert statuses == ["done"] * failed + ["failed"] + ["skipped"] * (len(statuses) - failed - 1)
    assert "atan2" in view.pane(view.opening).text
    assert "atan2" in view.sources.rows[view.notes()[0].row].text


def test_a_failed_pass_stands_in_the_rail_after_those_that_ran():
    def copy(x):
        ct.store(x, (1,), ct.load(x, (0,), (8,)))

    def broken(function, context):
        raise RuntimeError("on purpose")

    view = failure(copy, extra_passes=[broken])
    statuses = [stage.status for stage in view.stages]
    failed = view.stages.index(view.stage("broken"))
    assert set(statuses[:failed]) == {"done"} and statuses[failed] == "failed"
    assert set(statuses[failed + 1 :]) == {"skipped"} and view.opening == view.stages[failed - 1].name


def test_a_front_end_error_still_has_its_source():
    def typo(x):
        ct.store(x, (0,), missing)  # noqa: F821

    view = failure(typo)
    assert view.stages[0].status == "failed" and "missing" in view.sources.rows[view.notes()[0].row].text


def test_a_bytecode_file_links_its_bytes_to_its_ir_and_opens_no_source(compilation):
    view = BytecodeView(compilation.bytecode)
    assert hex_bytes(view.pane("bytecode")) == compilation.bytecode
    fma = next(row for row in view.pane("bytecode").rows if row.op == "fma")
    assert ops_of(view.related(fma.selection, view.stages[1].name)) == {"fma"}
    assert not any(row.text for row in view.sources.rows if row.line)


@pytest.mark.parametrize("length", [0, 5, 100, -1])
def test_a_truncated_file_shows_the_offset(compilation, length):
    view = BytecodeView(compilation.bytecode[:length])
    pane = view.pane("bytecode")
    assert f"offset {view.error.offset}" in pane.error
    assert int(pane.rows[pane.focus].label, 16) == view.error.offset


@given(st.permutations(range(9)), st.integers(0, 9))
def test_the_common_order_is_a_longest_one(keys, length):
    keys = keys[:length]
    longest = []
    for i, key in enumerate(keys):
        longest.append(1 + max((n for n, other in zip(longest, keys[:i]) if other < key), default=0))
    pairs = diff.common_order(range(9), keys)
    assert len(pairs) == max(longest, default=0) and all(keys[j] == i for i, j in pairs)
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[1])
