"""What all results share."""

import pytest

from tileworkbench.display import palette
from tileworkbench.display.results import Shown, observe_results, reported
from tileworkbench.display.text import duration


class Result(Shown):
    passed, doubts, headline = True, (), "<i>"

    def __init__(self, **facts):
        vars(self).update(facts)

    def details(self):
        return []


@pytest.mark.parametrize(
    ("facts", "status", "colour"),
    [
        ({}, "passed", "inherit"),
        ({"doubts": ["all zeros"]}, "suspect", palette.AMBER),
        ({"doubts": ["all zeros"], "passed": False}, "failed", palette.RED),
    ],
)
def test_status_truth_and_colour_agree(facts, status, colour):
    result = Result(**facts)
    assert (result.status, bool(result)) == (status, status != "failed")
    assert colour in result.html() and "<i>" not in result.html()


def test_only_the_outermost_tool_reports():
    inner = reported(lambda: Result(passed=False))
    outer = reported(lambda: Result(part=inner()))
    seen = []
    with observe_results(seen.append):
        results = [outer(), inner()]
    inner()
    assert seen == results


def test_a_time_is_never_rounded_to_nothing():
    times = [duration(seconds) for seconds in (1.94e-9, 5e-7, 3.18e-5, 0.2, 3)]
    assert times == ["1.94 ns", "0.50 µs", "31.8 µs", "200 ms", "3.00 s"]
