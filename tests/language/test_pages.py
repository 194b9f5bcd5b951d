"""The examples on the pages about the language run as they are written."""

import re
from pathlib import Path

import pytest

import tileworkbench.tile as ct


@pytest.mark.parametrize("page", ["language.md", "helpers.md", "triton.md"])
def test_examples(page, tmp_path):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    source = "\n".join(re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert "assert" in source
    (file := tmp_path / "examples.py").write_text(source, encoding="utf-8")
    exec(compile(source, file, "exec"), {"ct": ct})
