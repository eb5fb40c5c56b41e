"""Where a simulation starts: a flat state, or the last frame of a format 1 run file."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo, Run
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike
from modescope.core.formats.hdf5 import open_hdf5
from modescope.core.formats.native import MESH_FILE, read_mesh, read_run
from modescope.sample_data.edge_solver.machine import PLANES, SAMPLE_MACHINE, Machine

Fields = dict[str, NDArray[np.float32]]

PARAMETERS = ("nu0", "s_n0", "s_T0")
FIELDS = {
    "n": FieldInfo("n0"),
    "Te": FieldInfo("Te0"),
    "Ti": FieldInfo("Ti0"),
    "v_par_e": FieldInfo("cs0"),
    "v_par_i": FieldInfo("cs0"),
    "phi": FieldInfo("Te0/e"),
    "Omega": FieldInfo("Te0/(e rho_s0^2)"),
}
# Omega is recomputed from phi: the inverse would magnify a prediction's large-scale errors.
READ_FIELDS = ("n", "Te", "Ti", "v_par_e", "v_par_i", "phi")
FLOORS = {"n": 0.003, "Te": 0.02, "Ti": 0.02}
SEED_NOISE = 0.02


def checked_parameters(parameters: Mapping[str, float], where: str) -> dict[str, float]:
    for name in PARAMETERS:
        if not 0 <= parameters.get(name, np.nan) < np.inf:
            raise ModescopeError(
                f"{where}: the parameter {name} is {parameters.get(name, 'missing')}. "
                f"Give each of {', '.join(PARAMETERS)} a value of zero or more."
            )
    return {name: float(parameters[name]) for name in PARAMETERS}


def flat_state(machine: Machine) -> Fields:
    """n, Te and Ti at their reference values, 1, everywhere; no flow and no vorticity."""
    c = machine.coefficients
    levels = {"n": 1, "Te": 1, "Ti": 1, "phi": (c.sheath_drop + 1) * c.wall_temperature - 1}
    shape = PLANES, machine.mesh.n_cells
    return {name: np.full(shape, levels.get(name, 0), np.float32) for name in READ_FIELDS}


def perturbed(fields: Fields, seed: int) -> Fields:
    """Add white noise to n. It seeds the first instability, or tells two restarts apart."""
    noise = np.random.default_rng(seed).standard_normal(fields["n"].shape, np.float32)
    return fields | {"n": fields["n"] * (1 + np.float32(SEED_NOISE) * noise)}


def open_start(path: PathLike, machine: Machine) -> Run:
    """Open a run file, and check the mesh in it or beside it, if there is one."""
    path = Path(path)
    run = read_run(path)
    with open_hdf5(path) as file:
        has_mesh = "mesh" in file or path.with_name(MESH_FILE).is_file()
    if has_mesh and not is_solver_mesh(read_mesh(path), machine):
        raise ModescopeError(
            f"{path} is not on the solver's mesh. Start from a run of sample:plasma, "
            "or from a state predicted from that sample."
        )
    return run


def is_solver_mesh(mesh: Mesh, machine: Machine = SAMPLE_MACHINE) -> bool:
    """Whether the solver can start from states on this mesh."""
    own = machine.mesh
    pairs = (mesh.centres, own.centres), (mesh.phi, own.phi)
    return all(
        np.shape(theirs) == np.shape(ours) and np.allclose(theirs, ours, atol=1e-3)  # type: ignore[arg-type]
        for theirs, ours in pairs
    )


def last_state(run: Run, machine: Machine) -> tuple[Fields, tuple[str, ...]]:
    """The fields to start from, and a note for each that had to be raised to its floor."""
    where, shape = run.path or run.name, (PLANES, machine.mesh.n_cells)
    if missing := [name for name in READ_FIELDS if name not in run.fields]:
        raise ModescopeError(
            f"{where} lacks the field {', '.join(missing)}. "
            f"A restart needs {', '.join(READ_FIELDS)}."
        )
    fields, notes = {}, []
    for name in READ_FIELDS:
        if (found := tuple(run.fields[name].shape[1:])) != shape or not len(run.times):
            raise ModescopeError(
                f"{where}: {name} has {len(run.times)} frames of shape {found}, but the solver "
                f"needs one of {shape}. Start from a state on the mesh of sample:plasma."
            )
        fields[name] = np.array(run.frame(name, -1), np.float32)
    for name, floor in FLOORS.items():
        if np.median(fields[name]) <= 0:
            raise ModescopeError(
                f"{where}: {name} is not positive in most cells. Store {name}, not its logarithm."
            )
        if low := int((fields[name] < np.float32(floor)).sum()):
            notes.append(f"{name} was raised to {floor:g} in {low} cells of the starting state.")
            fields[name] = np.maximum(fields[name], np.float32(floor))
    return fields, tuple(notes)
