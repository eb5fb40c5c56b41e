import json
from dataclasses import replace

import numpy as np
from helpers import cli

from modescope.core import open_dataset, write_run
from modescope.core.figures.settling import verdict
from modescope.sample_data.edge_solver import settling
from modescope.sample_data.edge_solver.history import INTERVAL, History


def settles_after(time):
    times = np.arange(0, 200, INTERVAL)
    one, profile = np.ones_like(times), np.ones((len(times), 3))
    return History(times, profile[0], profile, profile, one, one + (times <= time), one)


def test_both_settling_times_are_printed(monkeypatch):
    flat, restart = settles_after(39), settles_after(3)
    found = settling.Verification({"nu0": 1.0}, flat, settling.Band.around(flat), restart, ("low",))
    monkeypatch.setattr(settling, "verify_restart", lambda *_, **__: found)
    result = cli("verify", "state.h5", "--json")
    figures = json.loads(result.out)
    np.testing.assert_allclose(
        [figures[key] for key in ("flat_time", "restart_time", "speedup")], [40, 4, 10]
    )
    assert result.err == "Warning: low\n" and "ratio of 10" in cli("verify", "state.h5").out


def test_the_verdict_says_when_a_time_is_not_to_be_taken_at_face_value():
    flat, steady = settles_after(39), settles_after(-1)
    strayed = replace(steady, energy=steady.energy + (np.abs(steady.times - 20) < 2))
    for restart, words in ((steady, "No shorter time"), (strayed, "try another seed")):
        assert words in verdict(
            settling.Verification({}, flat, settling.Band.around(flat), restart)
        )


def test_a_state_on_another_mesh_is_refused(tmp_path):
    channel = open_dataset("sample:channel")
    write_run(tmp_path / "state.h5", channel.runs[0], channel.mesh)
    result = cli("verify", tmp_path / "state.h5")
    assert result.status == 1 and "not on the solver's mesh" in result.err
