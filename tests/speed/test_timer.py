import time

import pytest
import torch

from tileworkbench.speed.timer import Call, Samples, describe_method, time_calls


def test_samples_give_the_median_and_quartiles():
    samples = Samples((5.0, 1.0, 2.0, 100.0, 3.0))
    assert (samples.low, samples.median, samples.high) == (2.0, 3.0, 5.0)
    assert Samples((7.0,)).low == Samples((7.0,)).high == 7.0


def test_calls_are_interleaved_and_take_turns_to_go_first():
    order = []
    calls = {name: (lambda name=name: order.append(name)) for name in "ab"}
    result = time_calls(calls, "cpu", seconds=0.05, warmup=0)
    assert "".join(order[2:10]) == "abbaabba"
    assert len(result["a"].times) == len(result["b"].times) == len(order) // 2 - 1


def test_reset_precedes_every_run():
    order = []
    time_calls({"x": Call(lambda: order.append("run"), lambda: order.append("reset"))}, "cpu", seconds=0.01)
    assert order == ["reset", "run"] * (len(order) // 2)


def test_a_slow_call_runs_only_twice():
    runs = []
    time_calls({"slow": lambda: runs.append(time.sleep(0.01))}, "cpu", seconds=0.001)
    assert len(runs) == 2


def test_the_cpu_method_names_the_interpreter():
    assert "interpreter" in describe_method("cpu", 3)


@pytest.mark.gpu
def test_host_time_is_kept_out_and_reported_apart():
    x = torch.zeros(1024, device="cuda")

    def dawdle():
        time.sleep(0.001)
        x.add_(1)

    samples = time_calls({"dawdle": dawdle})["dawdle"]
    assert samples.median < 0.001 <= samples.launch
    assert not samples.includes_host


@pytest.mark.gpu
def test_a_call_that_synchronises_is_marked():
    x = torch.zeros(1024, device="cuda")
    assert time_calls({"sync": lambda: x.sum().item()}, seconds=0.02)["sync"].includes_host
