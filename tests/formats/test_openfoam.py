import json
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import pyvista
from hypothesis import given
from hypothesis import strategies as st
from pyvista.examples import cells
from solver_files import contents

from modescope.core import FieldInfo, ModescopeError, export_state, open_dataset
from modescope.core.formats.openfoam import ascii
from modescope.core.formats.openfoam.case import internal_field
from modescope.core.formats.openfoam.syntax import FoamFile

NAMES = ["ascii", "binary", "gz", "decomposed", "killed"]


@pytest.fixture
def case(cases, tmp_path):
    return shutil.copytree(cases / "ascii", tmp_path / "case")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def vtk_cells(case, time):
    reader = pyvista.OpenFOAMReader(case / "system" / "controlDict")
    reader.set_active_time_value(time)
    return reader.read()["internalMesh"]


@pytest.mark.parametrize("name", NAMES)
def test_statistics_match_an_independent_parser(cases, name):
    expected = json.loads((cases / "expected.json").read_text())
    dataset = open_dataset(cases / name)
    (run,) = dataset.runs
    assert dataset.mesh.n_cells == expected["n_cells"]
    assert run.times.tolist() == expected["killed_complete_times" if name == "killed" else "times"]
    for index, time in enumerate(run.times):
        frame = {field: run.frame(field, index) for field in run.fields}
        frame["magU"] = np.linalg.norm(frame["U"], axis=1)
        for field, stats in expected["stats"][f"{time:g}"].items():
            found = [getattr(frame[field], measure)() for measure in stats]
            assert found == pytest.approx(list(stats.values()), rel=1e-7, abs=1e-10)
    assert ("last whole time, 0.5" in " ".join(run.notes)) == (name == "killed")


@pytest.mark.parametrize("name", NAMES)
def test_cells_are_in_the_order_that_vtk_reads(cases, name):
    peer, dataset = vtk_cells(cases / "ascii", 0.5), open_dataset(cases / name)
    np.testing.assert_allclose(dataset.mesh.centres, peer.cell_centers().points[:, :2], atol=1e-7)
    np.testing.assert_allclose(dataset.runs[0].frame("U", 2), peer.cell_data["U"][:, :2], atol=1e-7)


def test_units_areas_and_boundaries(cases):
    dataset = open_dataset(cases / "binary")
    mesh, units = dataset.mesh, {name: info.units for name, info in dataset.fields.items()}
    assert units == {"T": "K", "U": "m/s", "p_rgh": "m^2/s^2"}
    assert mesh.volumes.sum() == pytest.approx(0.2 * 0.02 - 0.01 * (2 * 0.006 + 0.008))
    assert set(mesh.boundaries) == {"inlet", "outlet", "walls", "topSteps", "bottomStep"}
    assert mesh.centres[mesh.boundaries["inlet"], 0] == pytest.approx([0.03 / 14 / 2] * 10)


def test_a_component_out_of_the_plane_is_kept(case):
    edit(case / "0/U", "internalField uniform (0 0 0)", "internalField uniform (0 0 2)")
    assert (open_dataset(case).runs[0].frame("U", 0) == [0, 0, 2]).all()


def test_three_pressures(cases):
    raw = open_dataset(cases / "binary", fields=["p", "p_rgh"]).runs[0]
    dataset = open_dataset(cases / "binary", density=9806, remove_hydrostatic=True, start=0.25)
    assert raw.times[0] == 0.25 and "time 0 lacks p" in raw.notes[0]
    assert list(dataset.fields) == ["T", "U", "p"] and dataset.fields["p"].units == "Pa"
    np.testing.assert_array_equal(dataset.runs[0].read("p"), 9806 * raw.read("p_rgh"))


def test_hydrostatic_removal_without_p_rgh(cases, case):
    for path in [*case.glob("*/p_rgh")]:
        path.unlink()
    found = open_dataset(case, fields=["p"], remove_hydrostatic=True).runs[0].frame("p", -1)
    truth = open_dataset(cases / "ascii").runs[0].frame("p_rgh", -1)
    assert np.abs(found - truth).max() < 1.3e-4 * 40 * 9.81 * 0.02  # buoyancy: beta dT g h


@pytest.mark.parametrize("template", NAMES[:4])
@pytest.mark.parametrize("options", [{}, {"density": 9806, "remove_hydrostatic": True}])
def test_import_then_export_returns_the_values(cases, tmp_path, template, options):
    before, dataset = contents(cases / template), open_dataset(cases / "binary", **options)
    out = tmp_path / "restart"
    export_state(out, dataset.mesh, dataset.runs[0], "openfoam", template=cases / template, frame=2)
    for name in ("T", "U", "p_rgh"):
        original = internal_field(cases / "binary" / "0.5" / name, 870)
        np.testing.assert_allclose(internal_field(out / "0.5" / name, 870), original, 1e-15, 1e-17)
    peer = vtk_cells(out, 0.5).cell_data
    np.testing.assert_allclose(peer["T"], dataset.runs[0].frame("T", 2), rtol=1e-6)
    assert {p.name for p in out.iterdir() if p.is_dir()} == {"0.5", "constant", "system"}
    assert {p.name for p in (out / "0.5").iterdir()} == {"T", "U", "p_rgh", "alphat"}
    assert contents(cases / template) == before


@pytest.mark.parametrize("name", ["binary", "gz"])
def test_a_template_without_time_zero_leaves_nothing_stale(cases, tmp_path, name):
    template = shutil.copytree(cases / name, tmp_path / "template")
    shutil.rmtree(template / "0")
    dataset, out = open_dataset(cases / "binary"), tmp_path / "out"
    export_state(out, dataset.mesh, dataset.runs[0], "openfoam", template=template)
    names = {path.name.removesuffix(".gz") for path in (out / "0.75").iterdir()}
    assert names == {"T", "U", "p_rgh", "p", "alphat"}
    np.testing.assert_array_equal(
        open_dataset(out).runs[0].read("T")[0], dataset.runs[0].read("T")[3]
    )


def test_boundary_conditions_survive_macros_and_patterns(case, tmp_path):
    (case / "0" / "start").write_text("heat 600;\n")
    edit(case / "0/T", "internalField uniform 600", '#include "start"\ninternalField uniform $heat')
    edit(
        case / "0/T",
        "inlet { type fixedValue; value uniform 600",
        "inlet { type fixedValue; value $internalField",
    )
    edit(case / "0/T", "outlet {", '"out.*" {')
    dataset, out = open_dataset(case), tmp_path / "out"
    assert (dataset.runs[0].frame("T", 0) == 600).all()
    export_state(out, dataset.mesh, dataset.runs[0], "openfoam", template=case)
    file = FoamFile(out / "0.75" / "T")
    patches = file.root.children["boundaryField"].children
    assert file.constants(patches["inlet"].children["value"]) == [600]
    assert file.constants(patches["topSteps"].children["value"]) == [550]
    assert patches["outlet"].text("type") == "inletOutlet"
    beside = dataset.runs[0].frame("T", -1)[dataset.mesh.boundaries["outlet"]]
    assert sorted(file.values(patches["outlet"].children["value"].numbers)) == sorted(beside)


@pytest.mark.parametrize("source", ["p_rgh", "p"])
def test_pressure_in_pascal_with_no_record_of_its_origin(cases, tmp_path, source):
    dataset = open_dataset(cases / "binary", fields=["T", "U", "p", "p_rgh"])
    run = dataset.runs[0]
    fields = {"T": run.read("T"), "U": run.read("U"), "p": 9806 * run.read(source)}
    bare = replace(run, fields=fields, info={"p": FieldInfo("Pa")})
    arguments = dataset.mesh, bare, "openfoam"
    notes = export_state(tmp_path / "unknown", *arguments, template=cases / "ascii")
    assert "--density" in " ".join(notes)
    assert not internal_field(tmp_path / "unknown/0.75/p_rgh", 870).any()
    export_state(tmp_path / "known", *arguments, template=cases / "ascii", density=9806)
    written = internal_field(tmp_path / "known/0.75/p_rgh", 870)
    np.testing.assert_allclose(written, run.frame("p_rgh", -1), atol=2e-6)


def test_export_refuses_before_writing(cases, case, tmp_path):
    dataset = open_dataset(cases / "ascii")
    mesh, run, out = dataset.mesh, dataset.runs[0], tmp_path / "out"
    cold = replace(run, fields={"T": run.read("T") - 600})
    for path, on, state, template, message in [
        (case / "copy", mesh, run, case, "only ever copied"),
        (out, mesh, run, None, "needs a template"),
        (out, mesh, cold, case, "needs it positive"),
        (out, mesh, replace(run, fields={"T": run.read("T") * np.nan}), case, "NaN"),
        (out, replace(mesh, points=mesh.points * 1000), run, case, "same geometry"),
        (out, mesh, replace(run, fields={"heat": run.read("T")}), case, "--variable"),
        (cases / "gz", mesh, run, case, "not an earlier export"),
    ]:
        with pytest.raises(ModescopeError, match=message):
            export_state(path, on, state, "openfoam", template=template, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["case"]


@pytest.mark.parametrize("name", ["ascii/0.5/U", "binary/0.5/U", "gz/0.5/T.gz"])
@given(share=st.floats(0, 0.97))
def test_a_truncated_field_is_never_read(cases, tmp_path_factory, name, share):
    data, path = (
        (cases / name).read_bytes(),
        tmp_path_factory.getbasetemp() / name[name.rindex("/") + 1 :],
    )
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(ModescopeError, match="truncated"):
        internal_field(path, 870)


def test_faults_are_named_with_run_field_and_time(case):
    for time in ("0.25", "0.75"):
        (case / time / "U").write_bytes((case / time / "U").read_bytes()[:9000])
    run = open_dataset(case).runs[0]
    assert run.times.tolist() == [0, 0.25, 0.5]
    with pytest.raises(ModescopeError, match="Run case, field U, time 0.25"):
        run.read("U")
    edit(case / "0.5/p_rgh", "0.0077524663", "nan")
    with pytest.raises(ModescopeError, match="p_rgh of run case holds NaN .* time 0.5"):
        run.read("p_rgh")
    (case / "0.25/T").unlink()
    with pytest.raises(ModescopeError, match="run case lacks the field T at time 0.25"):
        open_dataset(case)
    assert open_dataset(case, last=1).runs[0].times.tolist() == [0.5]


def test_a_missing_rank_is_refused(cases, tmp_path):
    case = shutil.copytree(cases / "decomposed", tmp_path / "case")
    shutil.rmtree(case / "processor1")
    with pytest.raises(ModescopeError, match="do not cover the mesh"):
        open_dataset(case)


def write_polymesh(case, grid):
    """Any VTK volume mesh in OpenFOAM's terms, with T = x at its cell centres."""
    centres, faces = grid.cell_centers().points, {}
    for number, cell in enumerate(grid.cell):
        for face in cell.faces:
            ring, middle = list(face.point_ids), face.points.mean(axis=0)
            normal = np.cross(face.points[0] - middle, face.points[1] - middle)
            ring = ring if normal @ (middle - centres[number]) > 0 else ring[::-1]
            faces.setdefault(frozenset(ring), [ring]).append(number)
    ordered = sorted(faces.values(), key=lambda face: -len(face))
    inner = [face[2] for face in ordered if len(face) == 3]
    wall = f"wall {{ type wall; nFaces {len(ordered) - len(inner)}; startFace {len(inner)}; }}"
    (case / "constant/polyMesh").mkdir(parents=True)
    for name, rows in {
        "points": ["({} {} {})".format(*point) for point in grid.points.tolist()],
        "faces": [f"{len(face[0])}({' '.join(map(str, face[0]))})" for face in ordered],
        "owner": [str(face[1]) for face in ordered],
        "neighbour": list(map(str, inner)),
        "boundary": [wall],
    }.items():
        (case / "constant/polyMesh" / name).write_text(f"{len(rows)}({' '.join(rows)})")
    (case / "0").mkdir()
    (case / "0/T").write_text(
        "FoamFile { class volScalarField; } dimensions [0 0 0 1 0 0 0]; boundaryField {} "
        "internalField nonuniform List<scalar> "
        f"{len(centres)}({' '.join(map(str, centres[:, 0]))});"
    )


def test_every_shape_of_cell_in_three_dimensions(tmp_path):
    box = pyvista.RectilinearGrid([0, 1, 3.0], [0, 1, 1.5], [0, 2, 3.0]).cast_to_structured_grid()
    shapes = [box, box.triangulate(), cells.Wedge(), cells.Pyramid(), cells.HexagonalPrism()]
    grid = pyvista.merge([s.translate((5 * k, 0, 0)) for k, s in enumerate(shapes)])
    write_polymesh(tmp_path, grid)
    dataset = open_dataset(tmp_path)
    mesh, volumes = dataset.mesh, np.abs(grid.compute_cell_sizes()["Volume"])
    assert set(mesh.types) == {10, 12, 13, 14, 41}
    np.testing.assert_allclose(mesh.volumes, volumes, rtol=1e-6)
    np.testing.assert_allclose(mesh.grid.compute_cell_sizes()["Volume"], volumes, rtol=1e-6)
    np.testing.assert_allclose(dataset.runs[0].frame("T", 0), grid.cell_centers().points[:, 0])


def test_volumes_of_warped_cells_in_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("modescope.core.formats.openfoam.cells._BLOCK", 7)
    box = pyvista.ImageData(dimensions=(5, 5, 4)).cast_to_structured_grid()
    box.points += np.random.default_rng(0).uniform(-0.2, 0.2, box.points.shape)
    write_polymesh(tmp_path, grid := box.cast_to_unstructured_grid())
    # Two Gauss points a side integrate the Jacobian of a trilinear map exactly.
    signs = 2 * cells.Hexahedron().points - 1
    corners, volumes = grid.points[grid.cells.reshape(-1, 9)[:, 1:]], 0
    for at in signs / np.sqrt(3):
        shares = (1 + signs * at) / 2
        slopes = shares.prod(axis=1, keepdims=True) / shares * signs / 2
        volumes += np.linalg.det(slopes.T @ corners)
    np.testing.assert_allclose(open_dataset(tmp_path).mesh.volumes, volumes, rtol=1e-6)


@given(st.lists(st.tuples(*[st.floats()] * 3), max_size=30), st.sampled_from(["\n", "\r\n", " "]))
def test_ascii_lists_are_read_exactly_in_pieces(rows, blank):
    text = blank.join(["", *("({!r} {!r} {!r})".format(*row) for row in rows), ""]).encode()
    with patch.object(ascii, "_PIECE_BYTES", 50):
        parsed = ascii.parse_numbers(text, 0, len(text), np.float64)
    np.testing.assert_array_equal(parsed, np.ravel(rows))


def test_a_mesh_made_again_in_place_is_read_again(case):
    before = open_dataset(case)
    edit(case / "constant/polyMesh/points", "(0.2 ", "(0.3 ")
    assert (before.mesh.bounds[1, 0], open_dataset(case).mesh.bounds[1, 0]) == (0.2, 0.3)


@pytest.mark.parametrize(
    ("parameters", "note"),
    [
        ({"T_bottomStep": 700}, "is for T_bottomStep = 700, but the template has 650 in T/bottom"),
        ({"T_bottomStep": 650.1, "B0": 0.1}, "is set up for B0 = 0.1."),
    ],
)
def test_a_template_for_other_parameters_is_named(case, tmp_path, parameters, note):
    dataset = open_dataset(case)
    run = replace(dataset.runs[0], parameters=parameters)
    notes = export_state(tmp_path / "out", dataset.mesh, run, "openfoam", template=case)
    assert note in notes[-1] and "T_bottomStep" not in " ".join(notes[:-1])
