import shutil

import netCDF4
import numpy as np
import pytest
from boutdata import collect
from solver_files import contents, single_null, write_bout, write_bout_grid

from modescope.core import Dataset, ModescopeError, export_state, open_dataset
from modescope.core.formats.bout.options import option_numbers

NORMS = {"Nnorm": 1e19, "Tnorm": 50.0, "Cs0": 7e4, "Omega_ci": 1e8}
SI = {
    "Ne": {"units": "m^-3", "conversion": 1e19},
    "Te": {"units": "eV", "conversion": 50.0},
    "Td+": {"units": "eV", "conversion": 50.0},
    "Vd+": {"units": "m / s", "conversion": 7e4},
}


def noise(*shape, seed=0):
    return 1 + np.random.default_rng(seed).random(shape)


def gathered(dataset, name):
    """(t, x, y, z), as boutdata has it."""
    values = dataset.runs[0].read(name)
    if dataset.mesh.toroidal:
        return np.moveaxis(values, 1, 2).reshape(len(values), *dataset.mesh.grid_shape, -1)
    return values


def peer(name, folder, prefix="BOUT.dmp", **options):
    return np.asarray(collect(name, path=str(folder), prefix=prefix, info=False, **options))


def export(dataset, template, **options):
    out = template.parent / "out"
    notes = export_state(out, dataset.mesh, dataset.runs[0], "bout", template=template, **options)
    return out, " ".join(notes)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize(
    ("ranks", "guards"), [((3, 2), (2, 2)), ((1, 4), (0, 1)), ((2, 1), (1, 0))]
)
def test_any_decomposition_equals_boutdata(tmp_path, format, ranks, guards):
    values = noise(3, 6 + 2 * guards[0], 8, 4)
    write_bout(tmp_path, {"n": values}, [0, 1, 2], ranks, guards, format=format)
    dataset = open_dataset(tmp_path)
    np.testing.assert_array_equal(gathered(dataset, "n"), values)
    np.testing.assert_array_equal(peer("n", tmp_path), values)
    assert dataset.mesh.period == pytest.approx(0.4 * np.pi)


def test_public_dump_equals_boutdata(shared_data):
    folder = shared_data / "public/xbout/dump_v3"
    dataset = open_dataset(folder)
    assert dataset.mesh.grid_shape == (132, 128)
    np.testing.assert_array_equal(dataset.runs[0].times, peer("t_array", folder))
    for name in ("n", "vort"):
        np.testing.assert_array_equal(gathered(dataset, name), peer(name, folder).reshape(32, -1))


def test_public_restart_is_read_and_written_exactly(shared_data, tmp_path):
    template = shutil.copytree(shared_data / "public/xbout/restart", tmp_path / "template")
    dataset = open_dataset(template)
    values = dataset.runs[0].frame("T", 0)
    np.testing.assert_array_equal(values, peer("T", template, "BOUT.restart").ravel())
    out, _ = export(Dataset.from_arrays({"T": values + 1}, mesh=dataset.mesh), template)
    np.testing.assert_array_equal(peer("T", out, "BOUT.restart").ravel(), values + 1)


@pytest.mark.parametrize(
    "format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA", "NETCDF4"]
)
def test_repeated_times_ragged_ends_and_stale_ranks(tmp_path, format):
    values = noise(5, 10, 8, 4)
    write_bout(tmp_path, {"n": values + 5}, [0, 1, 2, 3, 4], (3, 2), format=format)
    write_bout(tmp_path, {"n": values}, [0, 1, 1, 2, 3], format=format)
    with netCDF4.Dataset(tmp_path / "BOUT.dmp.1.nc", "r+") as file:
        file["t_array"][5] = 4
    ragged = tmp_path / "BOUT.dmp.3.nc"
    if format == "NETCDF4":
        with netCDF4.Dataset(ragged, "r+") as file:
            file["n"][4] = np.ma.masked
    else:
        ragged.write_bytes(ragged.read_bytes()[:-8])
    dataset = open_dataset(tmp_path)
    assert dataset.runs[0].times.tolist() == [0, 1, 2]
    np.testing.assert_array_equal(gathered(dataset, "n"), values[[0, 2, 3]])
    assert all(word in " ".join(dataset.notes) for word in ("older run", "whole time", "repeated"))


def test_missing_and_foreign_ranks_are_named(tmp_path):
    write_bout(tmp_path / "other", {"n": noise(2, 10, 8, 4)}, [5, 6])
    write_bout(run := tmp_path / "run", {"n": noise(2, 10, 8, 4)}, [0, 1])
    (tmp_path / "other/BOUT.dmp.2.nc").replace(run / "BOUT.dmp.2.nc")
    with pytest.raises(ModescopeError, match="dmp.2.nc holds other times"):
        open_dataset(run)
    (run / "BOUT.dmp.2.nc").unlink()
    with pytest.raises(ModescopeError, match="dmp.2.nc is missing"):
        open_dataset(run)


def test_parameters_from_the_input_file(tmp_path):
    for name, power in (("a", 1), ("b", 3)):
        write_bout(data := tmp_path / name / "data", {"n": noise(1, 10, 8, 4)}, [0])
        (data / "BOUT.inp").write_text(f"nout = {power}\n[e]\n  flux = {power}e2 * 2^2 # W\n")
    runs = open_dataset(tmp_path).runs
    assert [(run.name, run.parameters) for run in runs] == [
        ("a", {"flux": 400}),
        ("b", {"flux": 1200}),
    ]


def test_options_are_arithmetic_and_nothing_else():
    options = {
        "e:AA": "1/mass",
        "mass": "2*mesh:n",
        "mesh:n": "918",
        "bad": "exit()",
        "big": "9^9^9",
    }
    assert option_numbers(options) == {"e:AA": 1 / 1836, "mass": 1836, "mesh:n": 918}


def tokamak(folder, fields, times=None, size=(12, 4, 16), nz=4, **options):
    radius, height, psi, topology = single_null(*size)
    angle = 2 * np.pi * np.arange(nz) / nz
    smooth = (2 + radius * height)[..., None] * (1 + 0.1 * np.cos(angle))
    arrays = {
        name: factor * (smooth if times is None else smooth[None])
        for name, factor in fields.items()
    }
    write_bout(folder, arrays, times, (2, 3), topology=topology, **options)
    write_bout_grid(folder / "grid.nc", radius, height, psi)
    (folder / "BOUT.inp").write_text('[mesh]\nfile = "grid.nc"\n[d+]\nAA = 2\n')
    return smooth


def test_the_grid_closes_across_its_branch_cuts(tmp_path):
    tokamak(tmp_path, {"n": 1}, [0])
    mesh, (radius, height, psi, _) = open_dataset(tmp_path).mesh, single_null(12, 4, 16)
    np.testing.assert_allclose(mesh.psi_n, psi.ravel())
    shifts = np.abs(mesh.centres - np.c_[radius.ravel(), height.ravel()])
    assert np.median(shifts) < 0.005 and shifts.max() < 0.05  # cells at the X-point are 0.2 wide
    assert len(mesh.outline[0]) == 2 * 24 + 2 * 12  # both radial boundaries, and two targets
    assert len(mesh.points) - (4 * mesh.n_cells + 72) // 2 + mesh.n_cells == 0  # Euler: one hole


def test_hermes_restart_in_the_evolved_variables(tmp_path):
    state = {"Ne": 1, "Te": 2, "Td+": 3, "Vd+": -0.5}
    smooth = tokamak(tmp_path / "run", state, [1e4], numbers=NORMS, attributes=SI)
    evolved = dict.fromkeys(["Nd+", "logPe", "Pd+", "NVd+", "Vort", "Nd"], 9)
    tokamak(template := tmp_path / "template", evolved, numbers={**NORMS, "Tnorm": 100.0})
    before, dataset = contents(template), open_dataset(tmp_path / "run", fields=list(state))
    assert dataset.runs[0].times == [1e-4] and dataset.fields["Te"].units == "eV"
    out, notes = export(dataset, template)
    for name, truth in {
        "Nd+": smooth,
        "logPe": np.log(smooth * 2 * smooth / 2),
        "Pd+": smooth * 3 * smooth / 2,
        "NVd+": 2 * smooth * -0.5 * smooth,
        "Nd": 9 * smooth,
    }.items():
        np.testing.assert_allclose(peer(name, out, "BOUT.restart"), truth, rtol=1e-13)
    assert "Kept as in the template: Vort, Nd" in notes and "has confirmed" in notes
    assert contents(template) == before
    with netCDF4.Dataset(out / "BOUT.restart.2.nc") as file:  # guards from the ranks around it
        np.testing.assert_allclose(file["Nd+"][:], smooth[:8, 6:18], rtol=1e-13)


def test_restart_on_other_ranks_is_exact(tmp_path):
    values = noise(2, 10, 8, 4)
    write_bout(tmp_path / "run", {"n": values, "lnpe": values}, [0, 1], (3, 1))
    write_bout(tmp_path / "template", {"n": 0 * values[0], "lnpe": 0 * values[0]}, ranks=(2, 4))
    out, _ = export(open_dataset(tmp_path / "run"), tmp_path / "template")
    np.testing.assert_array_equal(peer("n", out, "BOUT.restart"), values[1])
    np.testing.assert_allclose(peer("lnpe", out, "BOUT.restart"), values[1], rtol=1e-15)


def test_restart_on_a_finer_grid_with_more_planes(tmp_path):
    tokamak(tmp_path / "run", {"n": 1}, [0], size=(12, 4, 16))
    tokamak(tmp_path / "template", {"n": 0}, size=(20, 8, 32), nz=8)
    out, _ = export(open_dataset(tmp_path / "run"), tmp_path / "template")
    truth = tokamak(tmp_path / "truth", {"n": 1}, size=(20, 8, 32), nz=8)
    assert np.abs(peer("n", out, "BOUT.restart") / truth - 1)[2:-2].mean() < 0.01


def test_a_state_on_a_box_is_placed_by_position(tmp_path):
    smooth = tokamak(tmp_path / "template", {"n": 1}, nz=1)
    r, z = np.linspace(1, 3, 60), np.linspace(-1, 1, 50)
    box = Dataset.from_arrays({"n": 2 + r[:, None] * z}, x=r, y=z)
    out, _ = export(box, tmp_path / "template")
    np.testing.assert_allclose(peer("n", out, "BOUT.restart"), smooth / 1.1, atol=1e-3)
    (tmp_path / "template/grid.nc").unlink()
    with pytest.raises(ModescopeError, match="--grid"):
        export(box, tmp_path / "template", overwrite=True)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_truncated_rank_of_a_template_is_refused(tmp_path, format, share):
    write_bout(template := tmp_path / "template", {"n": noise(10, 8, 40)}, format=format)
    state = Dataset.from_arrays({"n": noise(1, 40, 80)}, mesh=open_dataset(template).mesh)
    data = (rank := template / "BOUT.restart.2.nc").read_bytes()
    rank.write_bytes(data[: int(share * len(data))])
    with pytest.raises(ModescopeError, match="restart.2.nc .* truncated"):
        export(state, template)


def test_ranks_with_unlike_headers_and_a_plane_field(tmp_path):
    values = noise(2, 10, 8, 4)
    write_bout(tmp_path, {"n": values}, [0, 1], format="NETCDF3_CLASSIC")
    for rank in range(4):
        with netCDF4.Dataset(tmp_path / f"BOUT.dmp.{rank}.nc", "r+") as file:
            file.host = "node" * rank + "0"
            file.createVariable("flat", "f4", ("t", "x", "y"))[:] = file["n"][..., 0]
    dataset = open_dataset(tmp_path, fields=["n", "flat"])
    np.testing.assert_array_equal(gathered(dataset, "n"), values)
    np.testing.assert_allclose(gathered(dataset, "flat"), values[..., [0] * 4], 1e-6)
