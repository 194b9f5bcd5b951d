"""What all results share."""

import pytest

from tileworkbench.display import palette
from tileworkbench.display.results import Shown, observe_results, reported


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
