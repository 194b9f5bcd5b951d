"""Comparing two compilations marks what differs, and only that."""

import numpy as np
import pytest

import tileworkbench as tw
from tileworkbench.explorer import Pane, Row, View, comparison, diff

MATMUL = """\
@ct.kernel
def matmul(a, b, c):
    acc = ct.zeros((16, 16), ct.float32)
    for k in range(ct.num_tiles(a, 1, (16, 16))):
        left = ct.load(a, (ct.bid(0), k), (16, 16))
        right = ct.load(b, (k, ct.bid(1)), (16, 16))
        acc = ct.mma(left, right, acc)
    ct.store(c, (ct.bid(0), ct.bid(1)), acc + 1)
"""
ARRAYS = np.ones((32, 32), np.float16), np.ones((32, 32), np.float16), np.ones((32, 32), np.float32)


def view_of(source, arrays=ARRAYS):
    namespace = {}
    tw.run_cell(source, namespace=namespace)
    return View(tw.compile(namespace["matmul"], arrays, arch="sm_90"))


@pytest.fixture(scope="module")
def original():
    return view_of(MATMUL)


def marked(pane, sign="+"):
    return list(dict.fromkeys(row.op for row in pane.rows if row.sign == sign))


def signs(language, before, after):
    panes = (Pane(language, [Row(text) for text in texts]) for texts in (before, after))
    return "".join(row.sign or " " for row in comparison.compare(*panes))


def test_another_operand_marks_its_user_and_nothing_else(original):
    edited = view_of(MATMUL.replace("(k, ct.bid(1))", "(k, ct.bid(0))"))
    for stage in edited.stages:
        if stage.kind in ("ir", "bytecode"):
            pane = edited.compare(original, stage.name)
            assert marked(pane) == marked(pane, "-") and marked(pane) in (["array_load"], ["load_view_tko"])
            (line,) = {row.lines[0] for row in pane.rows if row.sign == "+"}
            assert "right =" in edited.sources.rows[line].text


def test_an_edit_is_not_repeated_at_the_uses_of_its_result(original):
    edited = view_of(MATMUL.replace("acc + 1", "acc - 1"))
    for name in ("front end", "Tile IR", "bytecode"):
        pane = edited.compare(original, name)
        assert (marked(pane, "-"), marked(pane)) == (["addf"], ["subf"])


def test_swapped_arrays_show_even_beside_changed_hints(original):
    swapped = MATMUL.replace("load(a,", "load(B,").replace("load(b,", "load(a,").replace("B,", "b,")
    edited = view_of(swapped.replace("@ct.kernel", "@ct.kernel(occupancy=3)"))
    assert "make_tensor_view" in marked(edited.compare(original, "front end"))


def test_a_kernel_that_only_moved_differs_nowhere(original):
    moved = view_of("\n" * 200 + MATMUL)
    assert moved.compilation.bytecode != original.compilation.bytecode
    for stage in moved.stages:
        if stage.kind in ("ir", "bytecode"):
            assert not any(row.sign for row in moved.compare(original, stage.name).rows)
    pane = moved.compare(original, "bytecode")
    assert pane.same == "No differences, apart from where the source lies."
    assert pane.text == moved.pane("bytecode").text


def test_a_failure_of_the_other_side_is_never_called_no_difference(original):
    newer = view_of(MATMUL.replace("acc + 1", "ct.atan2(acc, acc)"))
    failed = newer.recompile(bytecode_version="13.1")
    assert "stopped at bytecode" in newer.compare(failed, "front end").same
    pane = newer.compare(failed, "bytecode")
    assert not pane.has_diff and "13.2" in pane.error and not any(row.sign for row in pane.rows)


def test_machine_code_is_compared_by_value_and_not_by_register():
    before = ["S2R R0, SR_CTAID.X ;", "S2R R1, SR_CTAID.Y ;", "IADD3 R0, R0, R1, RZ ;", "STG.E [R0], R1 ;"]
    renamed = ["S2R R5, SR_CTAID.X ;", "S2R R0, SR_CTAID.Y ;", "IADD3 R7, R5, R0, RZ ;", "STG.E [R7], R0 ;"]
    assert signs("sass", before, renamed) == "    "
    assert signs("sass", before, [*renamed[:3], "STG.E [R7], R5 ;"]) == "   -+"
    wide = ["LDG.E.128 R4, [R2] ;", "FADD R0, R5, R6 ;"]
    assert signs("sass", wide, ["LDG.E.128 R8, [R2] ;", "FADD R0, R9, R10 ;"]) == "  "
    assert signs("sass", wide, ["LDG.E.128 R8, [R2] ;", "FADD R0, R9, R11 ;"]) == " -+"
    ptx = ["mov.u32 %r1, %ctaid.x;", "mov.u32 %r2, %ctaid.y;", "add.s32 %r3, %r1, %r2;"]
    assert signs("ptx", ptx, [text.replace("%r", "%r1") for text in ptx]) == "   "
    assert signs("ptx", ptx, [*ptx[:2], "add.s32 %r3, %r1, %r1;"]) == "  -+"


def test_two_slashes_in_a_string_start_no_comment():
    before = ['printf("http://a %d", i);  // line 1']
    assert signs("cuda", before, ['printf("http://a %d", i);  // line 2']) == " "
    assert signs("cuda", before, ['printf("http://a %d", j);  // line 1']) == "-+"


def test_what_changed_in_a_line_is_marked_in_whole_words():
    rows = diff.replaced([Row("x = t12 + t14;", op="addi")], [Row("x = t15 + t24;", op="addi")])
    assert [row.text[slice(*row.emphasis)] for row in rows] == ["t12 + t14", "t15 + t24"]


def test_a_branch_to_another_label_differs():
    before = ["@P0 BRA `(.L_x_0) ;", "@P1 BRA `(.L_x_1) ;", ".L_x_0:", "NOP ;", ".L_x_1:"]
    assert "+" in signs("sass", before, [before[0], before[1], ".L_x_1:", "NOP ;", ".L_x_0:"])
