"""The guided search, against times that were recorded on a GPU."""

import json
import math
from pathlib import Path

import pytest

from tileworkbench.speed.guide import Guide, default_trials
from tileworkbench.speed.space import Space

RECORDED = json.loads((Path(__file__).parents[2] / "benchmarks" / "search_times.json").read_text())


def search(space, trials, seconds):
    guide, tried = Guide(space, trials), []
    while configs := guide(tried):
        tried += [(config, seconds(config)) for config in configs]
    return tried


@pytest.mark.parametrize("name", RECORDED)
def test_a_fifth_of_the_trials_comes_within_3_percent(name):
    space = Space(RECORDED[name]["space"])
    times = dict(zip(map(space.point, space), RECORDED[name]["microseconds"]))
    tried = search(space, default_trials(space.size), lambda config: times[space.point(config)] or math.inf)
    assert len({space.point(config) for config, _ in tried}) == len(tried) == space.size // 5
    assert min(time for _, time in tried) <= 1.03 * min(filter(None, times.values()))


def test_a_space_too_large_to_list_is_climbed():
    space = Space({name: range(10) for name in "abcdef"})
    tried = search(space, 60, lambda config: 10 + sum(abs(value - 7) for value in config.values()))
    assert min(time for _, time in tried) <= 13  # one point in 2,700 is that good


def test_it_goes_on_while_every_candidate_fails():
    tried = search(
        Space([{"a": a, "b": "x"} if a % 2 else {"a": a} for a in range(40)]), 20, lambda _: math.inf
    )
    assert len({str(config) for config, _ in tried}) == 20
