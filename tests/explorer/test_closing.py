"""Each run of a cell closes the explorer of the run before."""

from ipywidgets.widgets.widget import _instances

from tileworkbench import explorer


def test_a_closed_explorer_leaves_no_widget_behind():
    before = set(_instances)
    explorer.Explorer().close()
    assert set(_instances) <= before
