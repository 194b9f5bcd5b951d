"""How a widget is displayed, so that its static form survives saving and converting."""

from typing import Any

from IPython import get_ipython

MIME_TYPE = "application/vnd.tileworkbench.explorer+json"
"""Lets the JupyterLab extension show the static form where the widget's kernel is gone."""
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


def is_unattended() -> bool:
    """Whether a program such as nbconvert is executing the notebook. Those offer the kernel no input."""
    request = getattr(get_ipython(), "parent_header", {})
    return request.get("content", {}).get("allow_stdin") is False


def with_static_form(widget: dict[str, Any], static: dict[str, str]) -> dict[str, Any]:
    """A widget's MIME bundle, with HTML or text for where it cannot run.

    With nobody there to use the widget it is left out, or nbconvert would export it in place of the HTML.
    """
    bundle = {**widget, MIME_TYPE: {}, **static}
    if is_unattended():
        bundle.pop(WIDGET_VIEW, None)
    return bundle
