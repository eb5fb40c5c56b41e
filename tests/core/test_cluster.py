import os
import signal

import h5py
import numpy as np
import pytest
from helpers import cli, wave_scan

from modescope.core import Reduction, open_dataset, write_dataset
from modescope.core.cluster import workers

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_dataset(path := tmp_path_factory.mktemp("cluster") / "scan", wave_scan(frames=400))
    return path


def test_reduction_survives_a_killed_worker(cluster, folder):
    victims, tasks = [cluster.workers[0].pid], []

    with workers(cluster.scheduler_address) as mapper:

        def killing_mapper(function, *arguments):
            tasks.append(function.__name__)
            for result in mapper(function, *arguments):
                if victims:
                    os.kill(victims.pop(), signal.SIGKILL)
                yield result

        there = Reduction.fit(open_dataset(folder), 4, fields=["heat"], mapper=killing_mapper)
    here = Reduction.fit(open_dataset(folder), 4, fields=["heat"])
    assert not victims and {"power_step", "project"} <= set(tasks)
    values = here.pods["heat"].singular_values_
    np.testing.assert_allclose(there.pods["heat"].singular_values_, values, rtol=1e-4)
    for run in here.dataset.runs:
        np.testing.assert_allclose(
            abs(there.coefficients(run, "heat")), abs(here.coefficients(run, "heat")), atol=0.1
        )


def test_command_line(cluster, folder, tmp_path):
    values = []
    for name, options in (("here", ()), ("there", ("--scheduler", cluster.scheduler_address))):
        assert (
            cli(
                "pod", folder, "--field", "flow", "--rank", 3, "-o", tmp_path / name, *options
            ).status
            == 0
        )
        with h5py.File(tmp_path / name) as file:
            values.append(file["singular_values"][()])
    np.testing.assert_allclose(*values, rtol=1e-4)
