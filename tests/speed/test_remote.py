"""Tuning through an executor, for kernels that exist only in a notebook."""

import functools
import os
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor

import pytest
import torch

import tileworkbench as tw
from tileworkbench.standalone import tunings

CELL = """
import os, torch

@ct.kernel
def double(x, out, TILE: ct.Constant[int]):
    ct.store(out, (ct.bid(0),), 2 * ct.load(x, (ct.bid(0),), (TILE,)))

@tw.autotune({"TILE": [16, 24]}, reference=lambda x: 2 * x, store=STORE)
def twice(x, TILE):
    out = torch.empty_like(x)
    ct.launch(None, (ct.cdiv(len(x), TILE),), double, (x, out, TILE))
    return out

def end_the_worker_once(marker):
    if not marker.exists():
        marker.touch()
        os._exit(1)
    return torch.rand(48)
"""


@pytest.fixture
def notebook(tmp_path):
    names = {"__name__": "__main__", "STORE": tmp_path / "tunings.json"}
    assert not tw.run_cell(CELL, namespace=names).failed
    return names


def test_threads_will_do_and_stored_examples_are_not_searched_again(notebook):
    twice = notebook["twice"]
    twice(torch.rand(16))
    with ThreadPoolExecutor(2) as pool:
        result = twice.tune([(torch.rand(16),), lambda: (torch.rand(32),), lambda: ()], executor=pool)
    assert result.searched == {1} and not result.passed and "Example 2: TypeError" in result.summary
    assert [entry["key"] for entry in tunings.read(notebook["STORE"])] == [[[16]], [[32]]]


def test_a_dask_cluster_that_loses_a_worker(notebook, tmp_path):
    distributed = pytest.importorskip("distributed")
    twice, lose = notebook["twice"], functools.partial(notebook["end_the_worker_once"], tmp_path / "ended")
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=os.fspath(tmp_path),
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        result = twice.tune([lose, (torch.rand(64),)], executor=client.get_executor())
    assert result.passed and (tmp_path / "ended").exists() and not twice.tunings
    assert [entry["settings"] for entry in tunings.read(notebook["STORE"])] == [{"TILE": 16}] * 2
    assert torch.equal(twice(torch.ones(48)), torch.full((48,), 2.0)) and not twice.tunings


def test_a_job_that_is_lost_for_good_spares_the_others(notebook):
    class Losing(ThreadPoolExecutor):
        jobs = 0

        def submit(self, *job):
            self.jobs += 1
            if self.jobs > 1:
                return super().submit(*job)
            lost = Future()
            lost.set_exception(BrokenExecutor("its worker is gone"))
            return lost

    with Losing(1) as pool:
        result = notebook["twice"].tune([torch.rand(16), torch.rand(32)], executor=pool)
    assert [record.get("TILE") for record in result.records()] == [None, 16]
    assert result.headline.endswith("1 example failed") and len(tunings.read(notebook["STORE"])) == 1
