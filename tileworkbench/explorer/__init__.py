"""The IR explorer: a model in plain Python (`View`), shown as a widget, a page or static HTML."""

from ..display.widgets import MIME_TYPE
from .bytecode_view import BytecodeView
from .heat import Cost, Heat
from .layouts import Layouts, layout
from .records import Backend, Note, Pane, Row, Selection, StageSummary
from .standalone import bytecode_page, page
from .static import static_html, summary_text
from .view import View
from .widget import Explorer, mimebundle
from .workspace import Workspace

__all__ = [
    "MIME_TYPE",
    "Backend",
    "BytecodeView",
    "Cost",
    "Explorer",
    "Heat",
    "Layouts",
    "Note",
    "Pane",
    "Row",
    "Selection",
    "StageSummary",
    "View",
    "Workspace",
    "bytecode_page",
    "layout",
    "mimebundle",
    "page",
    "static_html",
    "summary_text",
]
