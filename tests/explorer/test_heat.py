"""A profile's time, by line, op and instruction."""

import pytest

from tileworkbench import explorer
from tileworkbench.explorer import Cost, Heat, View

MEMORY = "waiting for memory"


def op_named(compilation, name):
    return next(op for op in compilation.function.ops if op.spec.name == name)


@pytest.fixture(scope="module")
def heat(compilation):
    fma, product = op_named(compilation, "fma"), op_named(compilation, "mulf")
    costs = [
        Cost(0.5, fma.loc, fma, reasons={MEMORY: 0.4, "issuing": 0.1}),
        Cost(0.25, fma.loc, fma, reasons={MEMORY: 0.25}),
        Cost(0.25, product.loc, product),
    ]
    return Heat(tuple(costs), summary="Bound by <memory>.")


def test_lines_sum_their_instructions_and_a_call_has_its_helpers_time(compilation, heat):
    hot = {row.text.strip(): row for row in View(compilation, heat=heat).sources.rows if row.heat}
    shares = {"total = product + tile": 0.75, "return t * t": 0.25, "kept = squared(total)": 0.25}
    assert {text: row.heat for text, row in hot.items()} == shares
    assert hot["total = product + tile"].why == f"75% of the time: {MEMORY} 65%; issuing 10%"


def test_each_stage_holds_all_the_time_once(compile_energy):
    compilation = compile_energy(backend="cuda")
    fma, load = op_named(compilation, "fma"), op_named(compilation, "load_view_tko")
    view = View(compilation, heat=Heat((Cost(0.75, fma.loc, fma), Cost(0.25, load.loc, load))))
    for stage in view.stages:
        if stage.kind in ("ir", "cuda"):
            assert sum(row.heat or 0 for row in view.pane(stage.name).rows) == 1, stage.name
    assert not any(row.heat for row in view.pane("CUDA C++").rows if row.text.strip().startswith("//"))
    for name, access in (("front end", "array_load"), ("addresses", "load_ptr_tko")):
        assert {row.op: row.heat for row in view.pane(name).rows if row.heat}[access] == 0.25


@pytest.mark.toolchain
def test_an_instruction_gets_the_time_of_its_address(compilation):
    heat = Heat((Cost(1.0, None, address=0x20),))
    (row,) = [row for row in View(compilation, heat=heat).pane("SASS").rows if row.heat]
    assert "/*0020*/" in row.text
    assert "/*0020*/" in explorer.static_html(View(compilation, heat=heat))


def test_a_widget_takes_heat_for_a_compilation_it_has_and_its_static_form_keeps_it(compilation, heat):
    widget = explorer.Explorer(compilation)
    widget.add_heat(compilation, Heat(heat.costs, estimated=True, summary=heat.summary))
    assert [entry["profiles"] for entry in widget.catalog["entries"]] == [1]
    html = widget._repr_mimebundle_()[0]["text/html"]
    assert "Estimated, not measured</b> Bound by &lt;memory&gt;." in html
    assert "75% of the time, estimated" in html
