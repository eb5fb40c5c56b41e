import h5py
import numpy as np
import pytest
import pyvista

from modescope.core import ModescopeError, open_dataset

BOX = pyvista.RectilinearGrid([0, 1, 3, 4.0], [0, 1, 2.0], [0.0])
MIXED = pyvista.UnstructuredGrid(
    [2, 0, 1, 4, 0, 1, 2, 3, 3, 1, 4, 2],
    [3, 9, 5],
    [[0, 7, 0], [1, 7, 0], [1, 7, 1], [0, 7, 1], [2, 7, 0.0]],
)
GRIDS = {
    "a.vtr": (BOX, 8),
    "a.vts": (BOX.cast_to_structured_grid(), 8),
    "a.vtk": (BOX.triangulate(), 8),
    "a.vti": (pyvista.ImageData(dimensions=(3, 4, 5)), 24),
    "a.vtu": (MIXED, 1.5),
}


def write_series(folder, name, times=(0.5, 1.0, 2.0), stamped=False):
    folder.mkdir(exist_ok=True)
    rows = []
    for number, time in enumerate(times, 9):
        grid, file = GRIDS[name][0].copy(), name.replace(".", f"_{number}.")
        grid.cell_data["heat"] = time + grid.cell_centers().points[:, 0]
        grid.point_data["flow"] = time * (grid.points - grid.points[0])
        if stamped:
            grid.field_data["TimeValue"] = [time]
        grid.save(folder / file)
        rows.append(f'<DataSet timestep="{time}" file="{file}"/>')
    if not stamped:
        (folder / "a.pvd").write_text(
            f"<VTKFile><Collection>{''.join(rows)}</Collection></VTKFile>"
        )
    return folder


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("name", GRIDS)
def test_cell_and_point_data_on_every_grid(tmp_path, name, stamped):
    dataset = open_dataset(write_series(tmp_path, name, stamped=stamped))
    mesh, (run,) = dataset.mesh, dataset.runs
    assert run.times.tolist() == [0.5, 1, 2]
    assert mesh.volumes.sum() == pytest.approx(GRIDS[name][1])
    np.testing.assert_allclose(run.frame("heat", 1), 1 + mesh.centres[:, 0])
    np.testing.assert_allclose(run.frame("flow", 2), 2 * (mesh.points - mesh.points[0]))


def test_a_scan_of_series_and_one_of_steady_states(tmp_path):
    (tmp_path / "steady").mkdir()
    (tmp_path / "scan").mkdir()
    for value in (0.1, 0.25):
        write_series(folder := tmp_path / "scan" / f"nu_{value}", "a.vtu")
        (tmp_path / "steady" / f"nu_{value}.vtu").write_bytes((folder / "a_9.vtu").read_bytes())
    for name, frames in (("scan", 3), ("steady", 1)):
        runs = open_dataset(tmp_path / name).runs
        assert [(r.name, r.parameters["nu"], len(r.times)) for r in runs] == [
            ("nu_0.1", 0.1, frames),
            ("nu_0.25", 0.25, frames),
        ]


@pytest.mark.parametrize("name", ["a.vtu", "a.vtk"])
def test_faults_are_named(tmp_path, name, capfd):
    write_series(tmp_path, name, (0, 1, 2, 3, 4))
    files = sorted(tmp_path.glob("a_*"), key=lambda path: int(path.stem[2:]))
    for path in files[0], files[4]:
        path.write_bytes(path.read_bytes()[:-130])
    pyvista.read(files[1]).translate((1, 0, 0)).save(files[1])
    GRIDS[name][0].save(files[2])
    run = open_dataset(tmp_path / "a.pvd").runs[0]
    assert run.times.tolist() == [0, 1, 2, 3] and "time 4 is truncated" in run.notes[0]
    for time, cause in enumerate(["truncated", "another mesh", "lacks it"]):
        with pytest.raises(ModescopeError, match=f"field heat, time {time}: .*{cause}"):
            run.frame("heat", time)
    assert capfd.readouterr().err == ""


def test_xdmf(tmp_path):
    def item(key, *shape, kind="Float"):
        return (
            f'<DataItem Format="HDF" DataType="{kind}" Precision="8" '
            f'Dimensions="{" ".join(map(str, shape))}">a.h5:/{key}</DataItem>'
        )

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(p=[[0, 0], [1, 0], [1, 1], [0, 1.0]], c=[[0, 1, 2], [0, 2, 3]])
        file.update(u0=[0, 1, 2, 3.0], u1=[4, 5, 6, 7.0])
    grids = "".join(
        f'<Grid><Time Value="{0.5 * k}"/><Topology TopologyType="Triangle" NumberOfElements="2">'
        f'{item("c", 2, 3, kind="Int")}</Topology><Geometry GeometryType="XY">{item("p", 4, 2)}'
        f'</Geometry><Attribute Name="u" Center="Node">{item(f"u{k}", 4)}</Attribute></Grid>'
        for k in range(2)
    )
    (tmp_path / "a.xdmf").write_text(
        '<Xdmf Version="3.0"><Domain><Grid GridType="Collection" CollectionType="Temporal">'
        f"{grids}</Grid></Domain></Xdmf>"
    )
    run = open_dataset(tmp_path).runs[0]
    assert run.times.tolist() == [0, 0.5] and run.read("u").ravel().tolist() == list(range(8))
    (tmp_path / "a.h5").unlink()
    with pytest.raises(ModescopeError, match="a.h5"):
        open_dataset(tmp_path)
