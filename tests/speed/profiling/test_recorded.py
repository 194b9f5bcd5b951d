"""Profiles of benchmarks/slow_kernels.py, recorded on an H100 by `benchmarks/gpu_profile.py --save`."""

import dataclasses
from pathlib import Path

import pytest

import tileworkbench as tw

RECORDED = Path(__file__).with_name("recorded")
CASES = sorted(path.stem.split("-", 1) for path in RECORDED.glob("*.profile"))


def recorded(cause, backend="tileiras", **changes):
    [evidence] = tw.Profile.load(RECORDED / f"{backend}-{cause}.profile").launches
    return tw.Profile([dataclasses.replace(evidence, **changes)])


@pytest.mark.parametrize(("backend", "cause"), CASES)
def test_the_top_finding_names_the_cause_and_its_line(backend, cause):
    profile = recorded(cause, backend)
    assert not profile.estimated
    top = profile.findings[0]
    assert top.kind == cause and top.site.source.endswith(f"# {cause}")
    assert str(top) in profile.summary


@pytest.mark.parametrize(("backend", "cause"), CASES)
def test_lines_ops_and_instructions_each_add_up_to_the_time(backend, cause):
    profile = recorded(cause, backend)
    for by in ("line", "op", "instruction"):
        assert sum(record["us"] for record in profile.records(by)) == pytest.approx(profile.seconds * 1e6)
    assert sum(record["caused"] for record in profile.records()) == pytest.approx(1)
    assert sum(sum(record["reasons"].values()) for record in profile.records()) == pytest.approx(1)


def test_a_wait_is_charged_to_the_load_that_is_waited_for():
    load, total = (
        r for r in recorded("strided-access").records() if "ct.load" in r["source"] or "ct.sum" in r["source"]
    )
    assert load["caused"] > load["share"] and total["caused"] < total["share"]


@pytest.mark.parametrize(
    ("cause", "words"),
    [("strided-access", "The L2 cache bounds it"), ("slow-math", "Issuing instructions bounds it")],
)
def test_one_sentence_names_the_limit(cause, words):
    assert recorded(cause).bound.startswith(words)


def test_the_counters_show_wasted_traffic():
    profile = recorded("strided-access")
    assert profile.counters["l2_bytes"] > 7 * profile.slowest.bytes > 6 * profile.counters["dram_bytes"]
    assert "Traffic: 134 MB needed" in profile.summary


def test_a_kernel_at_the_roofline_has_no_findings():
    slow = recorded("slow-math")
    fast = recorded("slow-math", seconds=slow.slowest.bytes / slow.slowest.bandwidth / 0.9)
    assert fast.findings == [] and fast.bound.startswith("Memory traffic bounds it, at 90% of the limit")
    comparison = slow.compare(fast)
    assert (
        comparison.speedup == pytest.approx(slow.seconds / fast.seconds) and "× as fast" in comparison.summary
    )
    assert all(r["us_before"] == pytest.approx(r["us"] * comparison.speedup) for r in comparison.records())


def test_counted_conflicts_turn_waits_for_shared_memory_into_their_cause():
    counters = recorded("shared-memory").counters  # as recorded, this transpose has none
    conflicts = counters | {"bank_conflicts": 0.75 * counters["shared_passes"]}
    top = recorded("shared-memory", counters=conflicts).findings[0]
    assert top.kind == "bank-conflicts" and "ct.transpose" in top.site.source and "75%" in top.message


def test_slow_math_is_found_when_its_code_is_charged_to_another_expression_of_the_line():
    evidence = recorded("slow-math").slowest
    [power] = [number for number, site in enumerate(evidence.sites) if site.op == "pow"]
    neighbour = dataclasses.replace(evidence.sites[power], op="addf", cost=1, arithmetic_cycles=1)
    moved = [
        dataclasses.replace(each, site=len(evidence.sites)) if each.site == power else each
        for each in evidence.instructions
    ]
    top = recorded("slow-math", sites=[*evidence.sites, neighbour], instructions=moved).findings[0]
    assert (top.kind, top.site.op) == ("slow-math", "pow")
