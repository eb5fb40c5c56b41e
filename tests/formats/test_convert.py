import json
import os
import pickle
import shutil
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import cli, wave_scan
from solver_files import contents, write_gbs

from modescope.core import Cancelled, ModescopeError, export_state, open_dataset, write_dataset
from modescope.core.importing.parameters import from_name, from_names


@pytest.fixture
def scan(cases, tmp_path):
    for name, case in (("B0_0.06", "ascii"), ("B0_0.3", "decomposed"), ("B0_0.1", "gz")):
        shutil.copytree(cases / case, tmp_path / "scan" / name)
    return tmp_path / "scan"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("B0_0.06", {"B0": 0.06}),
        ("channel_B0=0,06T", {"B0": 0.06}),
        ("B0_0p06", {"B0": 0.06}),
        ("nu0.1-s2e-3", {"nu": 0.1, "s": 0.002}),
        ("Re100_Pr0.7", {"Re": 100, "Pr": 0.7}),
        ("nu0_0.3_s_n0_1e-3_s_T0_.15", {"nu0": 0.3, "s_n0": 0.001, "s_T0": 0.15}),
        ("nu=1e-3,delta=-0.3", {"nu": 0.001, "delta": -0.3}),
        ("Ha_10/Re_200", {"Ha": 10, "Re": 200}),
        ("run_07", {}),
        ("case3_q_95", {"q": 95}),
    ],
)
def test_parameters_in_names(name, expected):
    assert from_name(name) == expected


def test_a_hyphen_is_a_sign_only_if_some_names_lack_it():
    assert from_names({"a": "B0-0.1", "b": "B0-0.2"}) == {"B0": {"a": 0.1, "b": 0.2}}
    assert from_names({"a": "delta-0.1", "b": "delta0.2"}) == {"delta": {"a": -0.1, "b": 0.2}}


def test_any_source_is_data_and_converts_to_plain_arrays(scan, tmp_path):
    before = contents(scan)
    listed = json.loads(cli("info", scan, "--json").out)
    assert [run["parameters"]["B0"] for run in listed["runs"]] == [0.06, 0.1, 0.3]
    assert cli("convert", scan, "-o", tmp_path / "out").status == 0
    assert json.loads(cli("info", tmp_path / "out", "--json").out) == listed
    with h5py.File(tmp_path / "out" / "B0_0.3.h5") as file:
        stored = file["fields/U"]
        assert stored.compression is None and stored.attrs["transform"] == "dropped=z"
        np.testing.assert_array_equal(stored, open_dataset(scan).run("B0_0.3").read("U"))
    assert "already exists" in cli("convert", scan, "-o", tmp_path / "out").err
    assert "replace the input" in cli("convert", scan, "-o", tmp_path, "--overwrite").err
    assert contents(scan) == before


def test_what_else_lies_in_a_scan_is_no_run(scan):
    shutil.copytree(scan / "B0_0.06", scan / "base", ignore=shutil.ignore_patterns("0.*"))
    (scan / "notes.npz").write_text("not an archive")
    dataset = open_dataset(scan)
    export_state(scan / "on", dataset.mesh, dataset.runs[0], "openfoam", template=scan / "base")
    write_dataset(scan / "converted", dataset)
    again = open_dataset(scan)
    assert again.parameters().ravel().tolist() == [0.06, 0.1, 0.3] and "base" in again.notes[0]


def test_options(scan, tmp_path):
    result = cli(
        "convert", *scan.iterdir(), "-o", tmp_path / "out", "--field", "T,p", "--last", 2,
        "--stop", 0.5, "--density", 9806, "--remove-hydrostatic", "--single", "--skip", "B0_0.1",
        "--parameter", "B0,nu", "--set", "B0_0.3:B0=0,35",
    )  # fmt: skip
    assert result.status == 0, result.err
    dataset = open_dataset(tmp_path / "out")
    assert dataset.parameters().tolist() == [[0.06, 1.968182745e-07], [0.35, 1.968182745e-07]]
    assert dataset.runs[0].times.tolist() == [0.25, 0.5]
    assert dataset.runs[0].read("p").dtype == np.float32 and list(dataset.fields) == ["T", "p"]


def test_parameters_from_solver_inputs(cases, tmp_path):
    for number, heat in enumerate((650, 700, 675)):
        file = shutil.copytree(cases / "binary", tmp_path / f"shot{number}") / "0" / "T"
        file.write_text(file.read_text().replace("650", str(heat)))
    dataset = open_dataset(tmp_path)
    assert [run.parameters for run in dataset.runs] == [
        {"T_bottomStep": t} for t in (650, 675, 700)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "run,Ha,split,remark\nB0_0.06,1.5,train,a\nB0_0.1,2.5,test,b\nB0_0.3,3,train,c\n",
        (
            "My scan\n\nHa [-];Folder;Split\r\n3;scan\\b0_0.3\\;Train\r\n\r\n"
            "2,5;B0_0.1;Test\r\n1,5;B0_0.06;\r\n"
        ),
    ],
)
def test_parameters_from_a_table(scan, tmp_path, text):
    (table := tmp_path / "runs.csv").write_text(text, encoding="utf-8-sig")
    runs = open_dataset(scan, table=table).runs
    assert [(run.parameters, run.split) for run in runs] == [
        ({"Ha": 1.5}, "train"),
        ({"Ha": 2.5}, "test"),
        ({"Ha": 3}, "train"),
    ]
    table.write_text(text.replace("B0_0.1", "B0_0.2"))
    with pytest.raises(ModescopeError, match="0 rows for the run B0_0.1"):
        open_dataset(scan, table=table)


def test_mismatches_are_named(scan, tmp_path):
    points = scan / "B0_0.06/constant/polyMesh/points"
    original = points.read_text()
    points.write_text(original.replace("(0.2 ", "(0.21 "))
    with pytest.raises(ModescopeError, match="cells in other places"):
        open_dataset(scan)
    points.write_text(original)
    for path in scan.glob("B0_0.1/*/T*"):
        path.unlink()
    result = cli("convert", scan, "-o", tmp_path / "out")
    assert result.status and "run B0_0.1 lacks the field T" in result.err
    assert len(open_dataset(scan, fields=["U"]).runs) == 3
    assert "same parameters" in open_dataset(scan, fields=["U"], parameter_names=["nu"]).notes[0]
    write_gbs(tmp_path / "gbs/a/results_00.h5", [1])
    write_gbs(tmp_path / "gbs/b/results_00.h5", [1], nz=8)
    with pytest.raises(ModescopeError, match="run b has 192 cells on 8 planes"):
        open_dataset(tmp_path / "gbs")
    (tmp_path / "empty").mkdir()
    assert "holds nothing that Modescope reads" in cli("info", tmp_path / "empty").err


def test_cancel_leaves_nothing(scan, tmp_path):
    def cancel(step):
        if step.fraction > 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        write_dataset(tmp_path / "out", open_dataset(scan), progress=cancel)
    assert list(tmp_path.iterdir()) == [scan]


def test_memory_does_not_grow_with_the_runs(tmp_path):
    def peak(runs):
        for number in range(runs):
            write_gbs(tmp_path / f"{runs}/nu_{number}/results_00.h5", [1], nx=90, ny=120)
        tracemalloc.start()
        write_dataset(tmp_path / f"out{runs}", open_dataset(tmp_path / str(runs)))
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    peak(1)  # imports
    assert peak(12) < 1.2 * peak(3)


def test_format_1_can_be_cut_down(tmp_path):
    write_dataset(tmp_path / "a", original := wave_scan(3, 6))
    cut = open_dataset(tmp_path / "a", fields=["flow"], last=2)
    np.testing.assert_array_equal(cut.runs[1].read("flow"), original.runs[1].read("flow")[-2:])
    chosen = open_dataset([tmp_path / "a" / f"speed_{speed}.h5" for speed in (0.5, 1)])
    assert chosen.parameters().tolist() == [[0.5], [1]]


def test_each_run_can_be_written_by_another_process(scan, tmp_path):
    def elsewhere(function, blocks, *shared):
        return (function(pickle.loads(pickle.dumps(block)), *shared) for block in blocks)

    write_dataset(tmp_path / "out", dataset := open_dataset(scan), mapper=elsewhere)
    np.testing.assert_array_equal(
        open_dataset(tmp_path / "out").runs[2].read("T"), dataset.runs[2].read("T")
    )


@pytest.mark.parametrize("start", ["0", "0.orig"])
def test_parameters_beside_a_large_initial_field(cases, tmp_path, start):
    for name, heat in (("a", 650), ("b", 700)):
        case = shutil.copytree(cases / "decomposed", tmp_path / name)
        (case / "0/T").write_text(
            (case / "0/T").read_text().replace("650", str(heat)) + " " * 10**5
        )
        (case / "0").rename(case / start)
    assert open_dataset(tmp_path).parameters().tolist() == [[650], [700]]


def test_a_table_matches_names_however_their_accents_are_stored(cases, tmp_path):
    shutil.copytree(cases / "binary", case := tmp_path / "coude\N{COMBINING ACUTE ACCENT}")
    (table := tmp_path / "runs.csv").write_text("run,Re\ncoudé,5\nother,6\n", encoding="utf-8")
    assert open_dataset(case, table=table).runs[0].parameters == {"Re": 5}


def test_the_run_that_lacks_a_field_is_the_one_to_skip(scan):
    for path in scan.glob("B0_0.06/*/T"):
        path.unlink()
    with pytest.raises(ModescopeError, match=r"B0_0.06 lacks the field T.*--skip B0_0.06 "):
        open_dataset(scan)
    assert list(open_dataset(scan, skip=["B0_0.06"]).fields) == ["T", "U", "p_rgh"]


@pytest.mark.parametrize(
    ("header", "cause"), [("Ha [-],Ha", "two columns named Ha"), ("Ha,Re", "column Re is empty")]
)
def test_no_column_of_a_table_is_dropped_in_silence(scan, tmp_path, header, cause):
    (table := tmp_path / "t.csv").write_text(f"run,{header}\nB0_0.06,1,5\nB0_0.1,2,\nB0_0.3,3,\n")
    with pytest.raises(ModescopeError, match=cause):
        open_dataset(scan, table=table)


def test_a_first_row_without_numbers_is_not_taken_for_the_header(scan, tmp_path):
    text = "run,Ha,split\nB0_0.06,,train\nB0_0.1,2,test\nB0_0.3,3,train\n"
    (table := tmp_path / "t.csv").write_text(text)
    with pytest.raises(ModescopeError, match="line 2, column Ha is empty"):
        open_dataset(scan, table=table)


@pytest.mark.parametrize("part", ["processor0", "0", "0/U", "system/controlDict", "case.foam"])
def test_a_part_of_a_case_opens_the_case(scan, tmp_path, part):
    (scan / "B0_0.3/case.foam").touch()
    dataset = open_dataset(scan / "B0_0.3" / part)
    assert dataset.mesh.n_cells == 870 and dataset.runs[0].name == "B0_0.3"
    with pytest.raises(ModescopeError, match="not an OpenFOAM case"):
        export_state(tmp_path / "a", dataset.mesh, dataset.runs[0], "openfoam", template=scan)


def test_folders_that_cannot_be_read_are_named(scan, monkeypatch):
    def scandir(path, allowed=os.scandir):
        if Path(path) in (scan / "B0_0.1", scan / "B0_0.06/0.5"):
            raise PermissionError(13, "Permission denied", str(path))
        return allowed(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(ModescopeError, match="0.5: Permission denied.*--skip B0_0.06"):
        open_dataset(scan)
    assert "B0_0.1 cannot be read" in open_dataset(scan, skip=["B0_0.06"]).notes[0]
