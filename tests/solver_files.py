"""Small files laid out as the solvers write them, made without Modescope's own writers."""

import tarfile
from pathlib import Path

import h5py
import netCDF4
import numpy as np

TOPOLOGY = ("ixseps1", "ixseps2", "jyseps1_1", "jyseps2_1", "jyseps1_2", "jyseps2_2", "ny_inner")


def unpack_openfoam(folder):
    with tarfile.open(Path(__file__).parent / "data" / "openfoam.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def contents(folder):
    """Every file's bytes, to show that nothing changed."""
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def gbs_frame(name, time, nx=12, ny=16, nz=4, scale=1.0):
    """(nz, nx + 4, ny + 4) on a 60 x 80 box; smooth, and unlike itself along every axis."""
    z = 2 * np.pi * np.arange(nz)[:, None, None] / nz
    x = (np.arange(nx + 4)[:, None] - 1.5) / nx
    y = (np.arange(ny + 4) - 1.5) / ny
    return scale * (0.1 * time + 0.03 * len(name) - x + 0.5 * y**2 + 0.2 * np.cos(z) * x)


def gbs_flux(x, y):
    """An axis at (30, 50) with psi = 0, and an X-point at (30, 20) with psi = 300."""
    return (x - 30) ** 2 + (y - 50) ** 2 + (y - 50) ** 3 / 45


GBS_FIELDS = ("theta", "temperature", "temperaturi", "vpare", "vpari", "strmf", "omega")


def write_gbs(path, times, nu=0.1, first=1, nx=12, ny=16, nz=4):
    path.parent.mkdir(parents=True, exist_ok=True)
    x, y = (np.arange(nx + 4) - 1.5) * 60 / nx, (np.arange(ny + 4) - 1.5) * 80 / ny
    namelist = (
        f"! a scan\n&BASIC\n nrun = {first}00, ! steps\n/\n&GRID\n nx={nx}, ny={ny}, nz={nz},\n"
        f" xmin=0., xmax=60., ymin=0., ymax=80.\n/\n&MODEL_PAR\n nu = {nu}D0\n SEC_theta=1.0D-3\n"
        " nlflag=.true.\n/\n"
    )
    with h5py.File(path, "w") as file:
        file["files/STDIN.00"] = np.array([namelist.encode()])
        file.create_group("data/input.00").attrs["rorho_s"] = 700.0
        file["equil/Psi"] = -gbs_flux(x[:, None], y)
        file["data/var3d/time"] = np.array(times, float)
        for name in GBS_FIELDS:
            for number, time in enumerate(times, first):
                frame = gbs_frame(name, time, nx, ny, nz, 1 + nu)
                file[f"data/var3d/{name}/{number:06}"] = frame
        for number, values in enumerate((x, y, 2 * np.pi * np.arange(nz) / nz), 1):
            file[f"data/var3d/theta/coord{number}"] = values


def write_bout(folder, fields, times=None, ranks=(2, 2), guards=(2, 2), numbers=(), attributes=(),
               topology=None, format="NETCDF4"):  # fmt: skip
    """`fields` are global (t, nx, ny, nz); without `times` they are (nx, ny, nz), and a restart."""
    folder.mkdir(parents=True, exist_ok=True)
    nx, ny, nz = next(iter(fields.values())).shape[-3:]
    (nxpe, nype), (mxg, myg) = ranks, guards
    mxsub, mysub = (nx - 2 * mxg) // nxpe, ny // nype
    cuts = dict(
        zip(TOPOLOGY, topology or (-1, -1, -1, ny // 2, ny // 2, ny - 1, ny // 2), strict=True)
    )
    for rank in range(nxpe * nype):
        px, py = rank % nxpe, rank // nxpe
        name = f"BOUT.{'restart' if times is None else 'dmp'}.{rank}.nc"
        with netCDF4.Dataset(folder / name, "w", format=format) as file:
            for axis, size in zip(
                "txyz", (None, mxsub + 2 * mxg, mysub + 2 * myg, nz), strict=True
            ):
                file.createDimension(axis, size)
            plain = {"NXPE": nxpe, "NYPE": nype, "MXSUB": mxsub, "MYSUB": mysub, "MXG": mxg}
            plain |= {"MYG": myg, "MZ": nz}
            plain |= dict(nx=nx, ny=ny, nz=nz, PE_XIND=px, PE_YIND=py, BOUT_VERSION=5.1, **cuts)
            plain |= dict(
                ZMIN=0.0, ZMAX=0.2, **dict(numbers), **({"tt": 7.0} if times is None else {})
            )
            for key, value in plain.items():
                file.createVariable(key, "i4" if isinstance(value, int) else "f8")[...] = value
            leading = () if times is None else ("t",)
            if leading:
                file.createVariable("t_array", "f8", leading)[:] = times
            for key, values in fields.items():
                rows = values[..., px * mxsub : (px + 1) * mxsub + 2 * mxg, :, :]
                pad = [(0, 0)] * (values.ndim - 2) + [(myg, myg), (0, 0)]
                block = np.pad(
                    rows[..., py * mysub : (py + 1) * mysub, :], pad, constant_values=-99
                )
                variable = file.createVariable(key, "f8", (*leading, "x", "y", "z"))
                variable.setncatts(dict(attributes).get(key, {}))
                variable[:] = block


def single_null(nx, legs, core):
    """R and Z (nx, ny) of a diverted grid whose separatrix is the lemniscate |w^2 - 1| = 1.

    Returns them, psi_n = |w^2 - 1|, and the topology.
    """
    psi = 1 + 0.5 * (np.arange(nx) - (nx - 1) / 2) / (nx / 2)
    leg = 0.9 * (np.arange(legs) + 0.5) / legs
    turn = np.r_[-leg[::-1], 2 * np.pi * (np.arange(core) + 0.5) / core, 2 * np.pi + leg]
    w = np.sqrt(1 - psi[:, None] * np.exp(1j * turn))
    w[:, :legs] *= -1
    w[:, -legs:] *= -1
    middle = legs + core // 2
    topology = (nx // 2, nx, legs - 1, middle, middle, legs + core - 1, middle)
    return 2 + 0.5 * w.imag, 0.5 * w.real, psi[:, None] + 0 * turn, topology


def write_bout_grid(path, radius, height, psi):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("x", radius.shape[0])
        file.createDimension("y", radius.shape[1])
        for name, values in (("Rxy", radius), ("Zxy", height), ("psixy", 3 - 2 * psi)):
            file.createVariable(name, "f8", ("x", "y"))[:] = values
        for name, value in (("psi_axis", 3.0), ("psi_bdry", 1.0)):
            file.createVariable(name, "f8")[...] = value
