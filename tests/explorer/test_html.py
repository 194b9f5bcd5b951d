import json
import re
import zlib
from queue import Queue
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tileworkbench as tw
import tileworkbench.tile as ct
from tileworkbench import explorer, toolchain
from tileworkbench.backends.cuda import Cuda


def test_the_static_form_shows_stages_and_ir_without_running_the_assembler(compile_energy, monkeypatch):
    monkeypatch.delattr("tileworkbench.toolchain.assemble")
    compilation = compile_energy(tile=32).recompile()
    bundle = explorer.mimebundle(compilation)
    assert {"application/vnd.jupyter.widget-view+json", explorer.MIME_TYPE} <= set(bundle)
    assert bundle["text/plain"] == "energy: compiled"
    assert all(stage.name in bundle["text/html"] for stage in compilation.stages)
    assert "fma" in bundle["text/html"] and not re.search("<(script|style|svg)", bundle["text/html"])


def test_the_static_form_keeps_to_its_budget(compile_energy):
    @ct.kernel
    def long(x):
        tile = ct.load(x, (0,), (16,))
        for i in ct.static_iter(range(300)):
            tile = tile * tile + i
        ct.store(x, (0,), tile)

    big = tw.compile(long, (np.ones(16, np.float32),))
    many = [compile_energy(tile=2**n) for n in range(9)]
    for subjects in (big, many):
        for budget in (15_000, 40_000):
            html = explorer.static_html(subjects, budget)
            assert len(json.dumps(html.splitlines(), indent=6, ensure_ascii=False).encode()) < budget * 1.1
            assert "more " in html


def test_html_in_a_kernel_stays_text():
    def hostile(x):
        ct.printf("</script><img src=x>%d", ct.bid(0))  # <!-- <b>

    hostile.__name__ = "<img src=y>"
    compilation = tw.compile(ct.kernel(hostile), (np.ones(4, np.float32),))
    static, page = explorer.static_html(compilation), explorer.page(compilation)
    assert "&lt;img src=x&gt;" in static and "&lt;img src=y&gt;" in static
    assert "<img" not in static + page and "<!--" not in page and page.count("</script>") == 2


def test_a_page_refers_to_nothing_outside_itself(compilation, tmp_path):
    compilation.save(tmp_path / "energy.html")
    page = (tmp_path / "energy.html").read_text(encoding="utf-8")
    assert not re.search(r"\b(src|href)=|^import |url\(", page, re.MULTILINE)
    answers = json.loads(re.search(r'id="twx-data">(.*?)</script>', page)[1])["answers"]
    assert {request[2] for request, _ in answers if request[0] == "pane"} >= {"front end", "bytecode", "SASS"}


def test_the_widget_carries_the_ir_so_that_a_busy_kernel_need_not_answer(compilation):
    widget = explorer.Explorer()
    widget.add(compilation)
    widget._repr_mimebundle_()
    requests = [request for request, _ in json.loads(zlib.decompress(widget.preloaded))]
    assert len(requests) == len(compilation.stages) + 2
    widget.add(compilation)
    widget.flush()
    assert widget.catalog["entries"][0]["launches"] == 2


def test_the_widget_answers_when_the_assembler_is_interrupted(compilation, monkeypatch):
    monkeypatch.setattr(toolchain, "assemble", mock.Mock(side_effect=toolchain.Cancelled))
    widget, replies = explorer.Explorer(compilation.recompile()), Queue()
    widget.send = lambda message, buffers: replies.put(json.loads(zlib.decompress(buffers[0])))
    widget._receive(widget, {"key": "", "request": ["backend", 0]}, [])
    answer = replies.get(timeout=30)
    assert answer["retry"] and "interrupted" in answer["error"]


@settings(max_examples=60)
@given(st.data())
def test_a_damaged_file_always_gets_a_page(compilation, data):
    damaged = bytearray(compilation.bytecode)
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    page = explorer.bytecode_page(bytes(damaged), "damaged")
    assert ("Reading stopped at offset" in page) != ('"sections":' in page)


def test_only_a_kernels_latest_specialisation_is_lowered_to_be_shown(compile_energy):
    first, last = (compile_energy(tile=tile, backend="cuda").recompile() for tile in (16, 32))
    with mock.patch.object(Cuda, "source", autospec=True, side_effect=Cuda.source) as source:
        widget = explorer.Explorer([first, last])
        html = widget._repr_mimebundle_()[0]["text/html"]
        assert source.call_count == 1 and "energy (32)" in html and "1 more compilation" in html
        assert widget.workspace.answer(["pane", 0, "CUDA C++", None]).text == first.cuda
