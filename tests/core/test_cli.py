import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from helpers import cli, wave_scan

from modescope.core import write_dataset


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    write_dataset(path := tmp_path_factory.mktemp("cli") / "scan", wave_scan())
    return path


def test_info_on_the_sample():
    summary = json.loads(cli("info", "sample:channel", "--json").out)
    assert (summary["n_cells"], summary["fields"], len(summary["runs"])) == (
        3800,
        ["T", "U", "p"],
        19,
    )
    run = summary["runs"][6]
    assert (run["parameters"], run["split"], len(run["times"])) == ({"B0": 0.06}, "test", 120)
    assert "B0_0.35" in cli("info", "sample:channel").out


def test_pod_equals_the_weighted_svd_of_the_training_runs(folder, tmp_path):
    arguments = "pod", folder, "--field", "flow", "--rank", 3, "-o", tmp_path / "pod.h5"
    assert cli(*arguments).status == 0
    scan = wave_scan()
    rows = np.concatenate([scan.snapshots(run, "flow") for run in scan.split("train")])
    exact = np.linalg.svd((rows - rows.mean(axis=0)) * np.sqrt(scan.weights("flow")))[1]
    with h5py.File(tmp_path / "pod.h5") as file:
        np.testing.assert_allclose(file["singular_values"], exact[:3], rtol=1e-4)
        assert file["modes"].shape == (3, scan.mesh.n_cells, 2)
    assert "already exists" in cli(*arguments).err
    assert cli(*arguments, "--overwrite").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("info nowhere", "nowhere"),
        ("info sample:torus", "sample:plasma"),
        ("pod {0} --field T -o {0}/../o.h5", "heat, flow"),
        ("pod {0} --field heat -o {0}/mesh.h5 --overwrite", "replace the input"),
        ("pod {0} --field heat --split speed_1=holdout -o {0}/../o.h5", "validation"),
        ("fit {0} --model live -o {0}/../o.h5", "needs sensors"),
        ("predict {0}/mesh.h5 -o {0}/../o.h5", "not a model"),
    ],
)
def test_bad_input_gets_one_message(folder, arguments, message):
    result = cli(*(word.format(folder) for word in arguments.split()))
    assert result.status == 1 and message in result.err and len(result.err.splitlines()) == 1
    assert not (folder.parent / "o.h5").exists()


@pytest.mark.parametrize(
    "start",
    [
        (
            "from modescope.core.cli.app import app\n"
            "app(['info', 'sample:channel'], standalone_mode=False)"
        ),
        "import modescope.gui.window",
    ],
)
def test_starting_imports_nothing_heavy(start):
    heavy = "{'torch', 'scipy', 'pyvista', 'matplotlib', 'numba', 'netCDF4'}"
    check = f"{start}; import sys; sys.exit(', '.join({heavy} & set(sys.modules)) or 0)"
    result = subprocess.run(
        [sys.executable, "-c", check], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
