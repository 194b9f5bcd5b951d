"""The explorer as one HTML page that needs neither Python nor a network."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from itertools import permutations
from string import Template
from typing import Any, Literal

from . import assets
from .bytecode_view import BytecodeView
from .records import to_json
from .workspace import Subject, Workspace, as_subjects

Theme = Literal["light", "dark"] | None

_PAGE = Template("""<!doctype html>
<html lang="en" data-twx-theme="$theme">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>$title</title>
<style>
$styles
body { margin: 0; }
body > .tw-explorer { height: 100vh; border: 0; border-radius: 0; resize: none; }
</style>
</head>
<body>
<noscript>The explorer needs JavaScript.</noscript>
<script type="application/json" id="twx-data">$data</script>
<script type="module">
$script
</script>
</body>
</html>
""")


def page(subjects: Subject | Iterable[Subject], *, theme: Theme = None) -> str:
    """A page of every stage, PTX and SASS included. Given several compilations, it can compare them.

    With no `theme` it follows the reader's system.
    """
    workspace = Workspace()
    for subject in as_subjects(subjects):
        workspace.add(subject)
    answers: list[Any] = [[["backend", n], view.backend()] for n, view in enumerate(workspace.views)]
    catalog = workspace.catalog(live=False)
    requests: list[list[Any]] = []
    for number, view in enumerate(workspace.views):
        requests.append(["overview", number])
        requests += [["pane", number, stage.name, None] for stage in view.stages]
    for number, other in permutations(range(len(workspace.views)), 2):
        requests.append(["differences", number, other])
        requests += [["pane", number, stage.name, other] for stage in workspace.views[number].stages]
    answers += [[request, workspace.answer(request)] for request in requests]
    data = to_json({"catalog": catalog, "answers": answers})
    return _PAGE.substitute(
        theme=escape(theme or "auto"),
        title=escape(", ".join(dict.fromkeys(view.name for view in workspace.views))),
        styles=assets.styles(),
        script=assets.script("page.js"),
        data=data.replace("<", "\\u003c"),
    )


def bytecode_page(data: bytes, name: str, theme: Theme = None) -> str:
    """The page of a bytecode file. That of a truncated or foreign one gives the error and its offset."""
    return page(BytecodeView(data, name), theme=theme)
