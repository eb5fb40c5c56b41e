import json

import h5py
import numpy as np
import pytest
from helpers import cli
from sensing.scans import POSITIONS, make

from modescope.core import load_model, open_dataset, write_dataset

SENSORS = [part for x, y in POSITIONS for part in ("--sensor", f"heat@{x},{y}")]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sensing")
    write_dataset(folder / "scan", make("three runs"))
    assert (
        cli("fit", folder / "scan", "--model", "live", *SENSORS, "-o", folder / "m.h5").status == 0
    )
    return folder


def predict(data, tmp_path, change=0.0):
    scan = open_dataset(data / "scan")
    run = scan.split("test")[1]
    readings = run.read("heat")[:, [scan.mesh.nearest(at) for at in POSITIONS]] + change
    np.savetxt(tmp_path / "log.csv", np.c_[run.times, readings], delimiter=",")
    result = cli(
        "predict", data / "m.h5", "--readings", tmp_path / "log.csv", "-o", tmp_path / "o.h5"
    )
    assert result.status == 0
    return run, result


def test_predict_writes_a_frame_for_each_row_with_errors_and_summaries(data, tmp_path):
    run, result = predict(data, tmp_path)
    assert not result.err and "p drop" in result.out and "Peak heat" in result.out
    with h5py.File(tmp_path / "o.h5") as file:
        assert np.sqrt(np.mean((file["fields/heat"][()] - run.read("heat")) ** 2)) < 2.5
        assert file["std/flow"].shape == run.fields["flow"].shape
        assert file["parameters"].attrs["speed"] == pytest.approx(0.95, abs=0.04)
        assert not file["flags"][()].any() and file["summaries/p_drop/std"].shape == (60,)


def test_suspicious_readings_are_flagged_and_the_output_is_still_written(data, tmp_path):
    _, result = predict(data, tmp_path, np.array([0, -273.15, 0]))
    assert "heat2 is out of range" in result.err and "Celsius" in result.err
    with h5py.File(tmp_path / "o.h5") as file:
        assert file["flags"][()].all() and "heat2" in file.attrs["flags"]


def test_a_sensor_takes_a_component_and_options(data, tmp_path):
    sensors = "--sensor", "Flow.y@1,0.1:bias=-1:response=0.2", "--sensor", "p@1,0.1:noise=2"
    result = cli(
        "fit", data / "scan", "--model", "live", *sensors, "--noise", 0.01, "-o", tmp_path / "m"
    )
    assert result.status == 0
    flow, pressure = load_model(tmp_path / "m").sensors
    assert (flow.component, flow.noise, flow.bias, flow.response_time) == (1, 0.01, -1, 0.2)
    assert pressure.noise == 2


@pytest.mark.parametrize(
    ("sensor", "cause"),
    [
        ("heat", "FIELD@X,Y"),
        ("heat@1", "FIELD@X,Y"),
        ("heat@0.7,0.1", "wall"),
        ("cold@1,0.1", "no field"),
        ("flow@1,0.1", "vector"),
        ("heat@1,0.1:gain=2", "no option"),
        ("heat@1,0.1:noise=-1", "positive"),
    ],
)
def test_a_bad_sensor_gets_one_message(data, tmp_path, sensor, cause):
    result = cli("fit", data / "scan", "--sensor", sensor, "-o", tmp_path / "m.h5")
    assert result.status == 1 and cause in result.err and not list(tmp_path.iterdir())


def test_place_prints_json(data):
    options = "--count", 2, "--zone", "1,0,2,0.4", "--pin", "heat@0.1,0.1", "--json"
    pinned, placed = json.loads(cli("place", data / "scan", "--field", "heat", *options).out)[
        "sensors"
    ]
    assert pinned == [0.1, 0.1] and 1 <= placed[0] <= 2


def test_ensemble_takes_a_table_of_positions(data, tmp_path):
    (tmp_path / "sets.csv").write_text("x1,y1,x2,y2\n0.2,0.1,1.0,0.3\n1.9,0.1,,\n")
    options = "--positions", tmp_path / "sets.csv", "--model", "live", "-o", tmp_path / "e.h5"
    lines = cli("ensemble", data / "scan", *options).out.splitlines()
    assert [line.split()[0] for line in lines[2:]] == ["1", "2", "mean"]
    assert len(load_model(tmp_path / "e.h5").sensors) == 3
