"""The plasma in memory, and its advance in time."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from modescope.core.errors import ModescopeError
from modescope.sample_data.edge_solver import equations
from modescope.sample_data.edge_solver.elliptic import Elliptic, Work, factorise, solve
from modescope.sample_data.edge_solver.field_lines import trace_field_lines
from modescope.sample_data.edge_solver.machine import PLANES, Array, Machine
from modescope.sample_data.edge_solver.states import Fields
from modescope.sample_data.edge_solver.step_kernels import add_step, fastest_crossing, hottest

LONGEST_STEP = 0.02
SHORTEST_STEP = 2e-4
COURANT = 1.5  # the limit of third-order upwinding with four stages is 1.74
WAVE_COURANT = 2.5  # the limit is 2.83
# Four stages with one stored state: fourth order for linear terms, second order otherwise.
STAGES = (1 / 4, 1 / 3, 1 / 2, 1.0)


class Unstable(ModescopeError):
    """The simulation has left the range that the solver can follow."""


def work_array(cells: int, fields: int) -> Work:
    """Zeros (cells, fields, PLANES) that start on a cache line."""
    size = cells * fields * PLANES
    memory = np.zeros(size + 16, np.float32)
    offset = -memory.ctypes.data % 64 // 4
    return memory[offset : offset + size].reshape(cells, fields, PLANES)


def _single(values: Array) -> Work:
    return np.ascontiguousarray(values, np.float32)


def _sheath_stiffness(poisson: Elliptic, sheath: Array) -> float:
    """The top eigenvalue of -sheath / laplacian: how fast unit conductance discharges phi."""
    mode, scratch = work_array(len(sheath), 1) + 1, work_array(len(sheath), 1)
    for _ in range(30):
        mode *= _single(sheath[:, None, None] / mode.max())
        solve(poisson, mode, scratch, mode)
    return float(mode.max())


@lru_cache(maxsize=4)
def _unit_setup(machine: Machine) -> equations.Setup:
    """The set-up for nu0 = s_n0 = s_T0 = 1."""
    c = machine.coefficients
    lines = trace_field_lines(machine)
    diffusion = c.edge_diffusion + (c.core_diffusion - c.edge_diffusion) * machine.inside(0.4, 0.1)
    poisson = factorise(machine, 0.0)
    return equations.Setup(
        coefficients=c,
        nu0=1.0,
        per_length=1 / machine.plane_step,
        per_spacing=1 / machine.spacing,
        sheath_resistance=_sheath_stiffness(poisson, lines.sheath) / c.sheath_rate,
        drift_scale=machine.major_radius / machine.spacing**2,
        poisson=poisson,
        induction=factorise(machine, c.mass_ratio / c.alfven_speed**2),
        to_faces=lines.to_faces,
        to_centres=lines.to_centres,
        per_coverage=_single(1 / np.maximum(lines.coverage, 0.1)),
        openness=_single(lines.openness),
        outflow=_single(lines.outflow),
        sheath=_single(lines.sheath),
        particle_source=_single(machine.particle_source.ravel()),
        heat_source=_single(machine.heat_source.ravel()),
        flow_damping=_single(c.flow_damping * machine.inside(0.9, 0.05).ravel()),
        mixing=_single(diffusion / machine.spacing**2),
    )


class Plasma:
    """One simulation. Fields go in and come out as (PLANES, cells)."""

    def __init__(
        self, machine: Machine, parameters: Mapping[str, float], fields: Mapping[str, Work]
    ) -> None:
        self.machine = machine
        self.time = 0.0
        self.steps = 0
        # Particles since the start, summed over cells and planes: from sources and to walls.
        self.injected = self.absorbed = 0.0
        unit = _unit_setup(machine)
        self.setup = unit._replace(
            nu0=float(parameters["nu0"]),
            particle_source=unit.particle_source * np.float32(parameters["s_n0"]),
            heat_source=unit.heat_source * np.float32(parameters["s_T0"]),
        )
        rows, height = machine.shape
        cells = rows * height
        self.work = equations.Scratch(
            single=work_array(cells, 1),
            spectrum=work_array(cells, 1),
            force=work_array(cells, 1),
            centres=work_array(cells, 6),
            divergence=work_array(cells, 2),
            fluxes=work_array(cells, 4),
            pushes=work_array(cells, 3),
            potentials=work_array(cells, 2),
            corners=work_array((rows + 1) * (height + 1), 2),
            row_flux=work_array(height + 1, 6),
            absorbed=work_array(1, 1),
        )
        self.state, self._stage, self._rate = (work_array(cells, 6) for _ in range(3))
        self._load(fields)

    def _load(self, fields: Mapping[str, Work]) -> None:
        from scipy.ndimage import laplace

        c = self.machine.coefficients
        n, te, ti, phi, vi, ve = (
            np.asarray(fields[name], np.float64).T.reshape(*self.machine.shape, PLANES)
            for name in ("n", "Te", "Ti", "phi", "v_par_i", "v_par_e")
        )
        total = phi + ti - (c.sheath_drop + 1) * c.wall_temperature
        mirrored = np.pad(total, ((1, 1), (1, 1), (0, 0)), "symmetric")
        mirrored[[0, -1]] *= -1
        mirrored[:, [0, -1]] *= -1
        vorticity = laplace(mirrored, axes=(0, 1))[1:-1, 1:-1] / self.machine.spacing**2
        stacked = np.stack([n, te, ti, vorticity, vi, vi - ve], axis=2)
        self.state[:] = stacked.reshape(self.state.shape)

    def fields(self) -> Fields:
        """The seven fields now."""
        equations.find_potential(self.setup, self.work, self.state)
        c = self.machine.coefficients
        n, te, ti, vorticity, vi, slip = self.state.transpose(1, 0, 2)
        phi = self.work.potentials[:, 0] + np.float32(c.sheath_drop * c.wall_temperature)
        named = {"n": n, "Te": te, "Ti": ti, "v_par_e": vi - slip, "v_par_i": vi}
        return {
            name: values.T.copy()
            for name, values in (named | {"phi": phi, "Omega": vorticity}).items()
        }

    def rate(self, state: Work) -> Work:
        """d(state)/dt, in an array that the next call overwrites."""
        equations.rate_of_change(self.setup, self.work, state, self._rate)
        return self._rate

    def advance(self, until: float) -> None:
        """Step to the time `until`, with the longest stable steps. Raises Unstable."""
        source = float(self.setup.particle_source.sum()) * PLANES
        while self.time < until - 1e-9:
            rate = self.rate(self.state)
            remaining = until - self.time
            step = remaining / np.ceil(remaining / self._stable_step() - 1e-6)
            for fraction in STAGES[:-1]:
                add_step(self.state, rate, fraction * step, self._stage)
                rate = self.rate(self._stage)
            add_step(self.state, rate, step, self.state)
            self.injected += step * source
            self.absorbed += step * float(self.work.absorbed.sum())
            self.time += step
            self.steps += 1
        if not np.isfinite(self.state).all():
            raise self._unstable("the fields are no longer finite")

    def _stable_step(self) -> float:
        c = self.machine.coefficients
        crossing = fastest_crossing(self.work.corners, self.machine.cells_z, self.work.spectrum)
        highest_te = float(hottest(self.state, self.work.spectrum))
        if not np.isfinite(self.work.absorbed).all():
            raise self._unstable("the fields are no longer finite")
        wave_speed = max(c.alfven_speed, np.sqrt(3 * c.mass_ratio * highest_te))
        wave = 2 * wave_speed / self.machine.plane_step
        mixing = 8 * (c.core_diffusion + c.cross_viscosity) / self.machine.spacing**2
        step = 1 / max(
            1 / LONGEST_STEP, crossing / COURANT, max(wave, c.sheath_rate, mixing) / WAVE_COURANT
        )
        if step < SHORTEST_STEP:
            raise self._unstable(f"the flow needs a time step below {SHORTEST_STEP:g}")
        return float(step)

    def _unstable(self, cause: str) -> Unstable:
        return Unstable(
            f"The simulation went unstable at t = {self.time:.3g}: {cause}. Start from a smoother "
            "state, or choose parameters nearer those of the plasma sample."
        )
