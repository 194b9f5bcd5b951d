"""The types for editors and the reference page are generated, and must stay in step with the language."""

import ast
import re

import pytest

import tileworkbench.tile as ct
from tileworkbench.frontend.python import attributes
from tools import describe_language as described


@pytest.mark.parametrize("path", described.FILES, ids=lambda path: path.name)
def test_the_file_is_fresh(path):
    fresh = path.read_text(encoding="utf-8") == described.FILES[path]()
    assert fresh, "run `python tools/describe_language.py`"


def test_the_types_have_every_name_member_and_operator():
    tree = ast.parse(described.stub())
    names = {getattr(node, "name", None) for node in tree.body}
    names |= {node.target.id for node in tree.body if isinstance(node, ast.AnnAssign)}
    names |= {alias.asname for node in tree.body if isinstance(node, ast.ImportFrom) for alias in node.names}
    assert names >= set(ct.__all__)
    for node in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        kind, declared = getattr(ct, node.name), {getattr(member, "name", "") for member in node.body}
        operators = {
            name for name, member in vars(kind).items() if getattr(member, "__name__", "") == "apply"
        }
        expected = {*attributes._PROPERTIES[kind], *described.methods(kind), *operators}
        assert declared - {"", "__index__"} == expected - {"foreign_pointer"}


def test_an_editor_completes_the_methods_of_tiles_and_arrays(tmp_path, monkeypatch):
    jedi = pytest.importorskip("jedi")
    monkeypatch.setattr(jedi.settings, "cache_directory", tmp_path)

    def completions(text):
        source = f"import tileworkbench.tile as ct\ndef k(x: ct.Array):\n    {text}"
        project, environment = jedi.Project(described.ROOT), jedi.InterpreterEnvironment()
        return {
            each.name for each in jedi.Script(source, project=project, environment=environment).complete()
        }

    assert completions("(ct.load(x, 0, 4).reshape((2, 2)) + ct.ones(2, x.dtype)).as") == {"astype"}
    assert completions("x.tiled_view((4,)).lo") == {"load"}
    assert completions("ct.load(x, 0, 4, padd") == {"padding_mode="}


def test_the_reference_has_every_name_and_no_dead_link():
    page = described.reference()
    assert all(
        re.search(rf"[\[`]{name}[\]`]", page)
        for name in described.PUBLIC.keys() - {"Scalar", "compilation", "tune"}
    )
    anchors = {title.replace(".", "").lower() for title in re.findall(r"^### (.*)", page, re.MULTILINE)}
    assert set(re.findall(r"\]\(#(.*?)\)", page)) <= anchors
