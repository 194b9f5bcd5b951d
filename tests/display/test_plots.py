"""Plots hide nothing that they are given."""

import pytest
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg

from tileworkbench.display import figures, speed_plots
from tileworkbench.display.error_map import draw_error_maps, error_map
from tileworkbench.speed.timer import Samples
from tileworkbench.speed.timings import Row, Timing
from tileworkbench.speed.work import Work


def timing(**microseconds):
    rows = [Row(name, Samples((time * 1e-6,)), passed=True) for name, time in microseconds.items()]
    return Timing("Benchmark", "cuda", rows, Work(bytes=1e8, flops=2e8))


def test_candidates_of_one_speed_can_be_told_apart_on_the_roofline():
    plot = speed_plots.roofline({"": timing(a=100, b=100, slow=400)}, lambda device, unit: (1e12, 5e13))
    (axes,) = plot.figure().axes
    *marks, _ = axes.get_legend().legend_handles
    assert len({mark.get_marker() for mark in marks}) == 3
    assert {mark.get_markerfacecolor() for mark in marks} == {"none"}
    names = [text.get_text() for text in axes.get_legend().texts]
    assert names[:3] == ["a, 100% of the roof", "b, 100% of the roof", "slow, 25% of the roof"]


@pytest.mark.parametrize(("slowest", "scale"), [(1000, "linear"), (25_000, "log")])
def test_a_very_slow_candidate_leaves_the_other_bars_visible(slowest, scale):
    (axes,) = speed_plots.bars(timing(naive=slowest, tuned=190)).axes
    assert axes.get_xscale() == scale and ("logarithmic" in axes.get_xlabel()) == (scale == "log")
    assert (axes.transScale + axes.transLimits).transform((0.19, 0))[0] > 0.1


def test_a_few_unwritten_elements_are_pointed_out_below_a_heading():
    errors, unwritten = torch.zeros(4096), torch.arange(4096) >= 4090
    figure = draw_error_maps([error_map("Error", errors, errors > 0, unwritten, (128,), None, "")])
    figures.add_heading(figure, "ragged 64 → 61")
    (axes,), (heading,) = figure.axes, figure.texts
    assert [text.get_text() for text in axes.texts] == ["[4090]: no block wrote"]
    renderer = FigureCanvasAgg(figure).get_renderer()
    assert heading.get_window_extent(renderer).y0 > axes.get_tightbbox(renderer).y1
