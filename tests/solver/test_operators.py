"""Manufactured solutions: the discrete operators against calculus on smooth functions."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

pytest.importorskip("numba")

from modescope.sample_data.edge_solver.advection import advect
from modescope.sample_data.edge_solver.elliptic import factorise, solve
from modescope.sample_data.edge_solver.field_lines import trace_field_lines
from modescope.sample_data.edge_solver.machine import PLANES, SAMPLE_MACHINE, Coefficients, Machine
from modescope.sample_data.edge_solver.stepper import Plasma, work_array

WIDTH, HEIGHT = 360.0, 480.0
PARAMETERS = {"nu0": 0.02, "s_n0": 0.3, "s_T0": 0.15}


def machine_with(cells_r, **options):
    return Machine(cells_r, cells_r * 4 // 3, WIDTH / cells_r, **options)


def box_mode(r, z, m=1, n=2):
    return np.sin(m * np.pi * (r - 345) / WIDTH) * np.sin(n * np.pi * (z + 310) / HEIGHT)


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def matrices(stencils):
    size = len(stencils.starts) - 1
    return [
        csr_array((stencils.weights[:, k], stencils.cells[:, k], stencils.starts), (size, size))
        for k in (0, 1)
    ]


@given(screening=st.floats(0, 0.1), m=st.integers(1, 4), n=st.integers(1, 4))
def test_elliptic_solver_is_second_order(screening, m, n):
    k2 = (m * np.pi / WIDTH) ** 2 + (n * np.pi / HEIGHT) ** 2
    for cells in (24, 48):
        machine = machine_with(cells)
        exact = box_mode(*machine.centres, m, n).reshape(-1, 1, 1) * np.arange(1, PLANES + 1)
        source, scratch, result = (work_array(len(exact), 1) for _ in range(3))
        source[:] = (screening + k2) * exact
        solve(factorise(machine, screening), source, scratch, result)
        assert error(result, exact) < 1.1 * k2 * machine.spacing**2 / 12


def test_flux_function_has_an_axis_and_an_x_point():
    machine = SAMPLE_MACHINE
    determinants = []
    for z in machine.nulls:
        psi = machine.flux(*np.meshgrid(500 + np.arange(-1.0, 2), z + np.arange(-1.0, 2)))
        assert abs(psi[2, 1] - psi[0, 1]) < 1e-2
        determinants.append(np.diff(psi[1], 2)[0] * np.diff(psi[:, 1], 2)[0])
    assert determinants[0] > 0 > determinants[1]


def test_field_lines_stay_on_flux_surfaces():
    machine = SAMPLE_MACHINE
    start = [axis[machine.confined] for axis in machine.centres]
    end = machine.follow(*start, 1.0)
    assert np.median(np.hypot(end[0] - start[0], end[1] - start[1])) > 20
    assert np.abs(machine.flux(*end) - machine.flux(*start)).max() < 1e-4 * machine.flux_scale


def test_interpolation_along_field_lines_is_third_order():
    errors = []
    for cells in (36, 72):
        machine = machine_with(cells)
        _, ahead = matrices(trace_field_lines(machine).to_faces)
        exact = box_mode(*machine.follow(*machine.centres, machine.plane_step / 2), 5, 7)
        found = ahead @ box_mode(*machine.centres, 5, 7).ravel()
        errors.append(error(found[machine.confined.ravel()], exact[machine.confined]))
    assert errors[1] < errors[0] / 7 and errors[1] < 1e-3


def test_the_divergence_of_a_uniform_flux_vanishes_as_planes_close_up():
    ripples = []
    for period in (2 * np.pi, np.pi / 2):
        machine = Machine(period=period)
        behind, ahead = (m.sum(axis=1) for m in matrices(trace_field_lines(machine).to_centres))
        assert ahead.sum() == pytest.approx(behind.sum(), rel=1e-5)
        ripples.append(np.std((ahead - behind)[machine.confined.ravel()]) / machine.plane_step)
    assert ripples[0] < 0.05 and ripples[1] < ripples[0] / 3


def test_only_field_lines_that_reach_a_wall_meet_a_sheath():
    machine = SAMPLE_MACHINE
    sheath = trace_field_lines(machine).sheath.reshape(machine.shape)
    near_separatrix = (machine.psi_n < 1.05) & (machine.centres[1] > machine.nulls[1])
    assert not sheath[near_separatrix].any()
    assert sheath[:, 0].min() == 1


@given(seed=st.integers(0, 1000))
def test_advection_conserves_every_field_and_cannot_empty_a_cell(seed):
    rng = np.random.default_rng(seed)
    state, rate, corners = work_array(64, 6), work_array(64, 6), work_array(81, 2)
    state[:] = rng.lognormal(0, 3, state.shape)
    corners.reshape(9, 9, 2, PLANES)[1:-1, 1:-1] = rng.uniform(-1, 1, (7, 7, 2, PLANES))
    advect(state, corners, np.zeros((8, 8), np.float32), 0.0, work_array(9, 6), rate)
    assert (np.abs(rate.sum(axis=0)) < 1e-5 * np.abs(rate).sum(axis=0)).all()
    assert (state + rate / 9)[:, :3].min() > 0


# The whole right-hand side. Each field is a function of (R, Z); derivatives are tiny differences.
def wave(level, size, kr, kz):
    return lambda r, z: level + size * np.sin(kr * r / 100 + kz * z / 100)


N, TE, TI = wave(1, 0.3, 1.1, 0.7), wave(1.2, 0.4, -0.8, 1.2), wave(0.9, 0.2, 0.5, -1.3)
VI, SLIP = wave(0.6, 0.3, 1.2, -0.4), wave(0.1, 0.2, 0.9, 1.0)


def phi(r, z):
    return 0.4 + 2 * box_mode(r, z) - TI(r, z)


def omega(r, z):
    return -2 * ((np.pi / WIDTH) ** 2 + (2 * np.pi / HEIGHT) ** 2) * box_mode(r, z)


def d_r(f):
    return lambda r, z: (f(r + 0.02, z) - f(r - 0.02, z)) / 0.04


def d_z(f):
    return lambda r, z: (f(r, z + 0.02) - f(r, z - 0.02)) / 0.04


def times(f, g):
    return lambda r, z: f(r, z) * g(r, z)


def along(f):
    psi = SAMPLE_MACHINE.flux
    return lambda r, z: d_z(psi)(r, z) * d_r(f)(r, z) - d_r(psi)(r, z) * d_z(f)(r, z)


def exact_rates(machine):
    """The equations of docs/plasma-solver.md, inside the separatrix and without induction."""
    c, at = machine.coefficients, machine.centres

    def grad(f):
        return along(f)(*at)

    def curve(f):
        return -d_z(f)(*at)

    def across(f, extra=0.0):
        bracket = d_r(phi)(*at) * d_z(f)(*at) - d_z(phi)(*at) * d_r(f)(*at)
        laplacian = d_r(d_r(f))(*at) + d_z(d_z(f))(*at)
        return -machine.major_radius * bracket + (c.edge_diffusion + extra) * laplacian

    n, te, ti, vi, u = (f(*at) for f in (N, TE, TI, VI, SLIP))
    nu_n = PARAMETERS["nu0"] * n * te**-1.5
    exchange, heat = 2.61 * nu_n * (te - ti), PARAMETERS["s_T0"] * machine.heat_source
    c_pe, c_pi = curve(times(N, TE)), curve(times(N, TI))
    charge, div_ve = grad(times(N, SLIP)) / n, grad(VI) - grad(SLIP)
    viscous = c.cross_viscosity
    return {
        "n": across(N)
        + 2 * (c_pe - curve(times(N, phi)))
        - (grad(times(N, VI)) - n * charge)
        + PARAMETERS["s_n0"] * machine.particle_source,
        "Te": across(TE)
        + 4 / 3 * te * (3.5 * curve(TE) + te / n * curve(N) - curve(phi))
        - (vi - u) * grad(TE)
        + 2 / 3 * te * (0.71 * charge - div_ve)
        + c.electron_conduction * grad(along(TE))
        + (heat - exchange),
        "Ti": across(TI)
        + 4 / 3 * ti * (c_pe / n - curve(phi) - 2.5 * curve(TI))
        - vi * grad(TI)
        + 2 / 3 * ti * (charge - grad(VI))
        + c.ion_conduction * grad(along(TI))
        + (heat + exchange),
        "Omega": across(omega, viscous)
        + grad(SLIP)
        + 2 * (c_pe + c_pi) / n
        - c.flow_damping * machine.inside(0.9, 0.05) * omega(*at),
        "v_par_i": across(VI, viscous)
        - vi * grad(VI)
        - (grad(times(N, TE)) + grad(times(N, TI))) / n
        + c.viscosity * grad(along(VI)),
        "u": across(SLIP, viscous)
        - c.mass_ratio * (nu_n * u + grad(phi) - grad(times(N, TE)) / n - 0.71 * grad(TE))
        + c.viscosity * grad(along(SLIP)),
    }


@cache
def rate_errors(cells, period):
    coefficients = Coefficients(alfven_speed=1e6, shortest_collision_time=0.0, core_diffusion=4.0)
    machine = machine_with(cells, period=period, coefficients=coefficients)
    functions = {"n": N, "Te": TE, "Ti": TI, "phi": phi, "v_par_i": VI, "v_par_e": SLIP}
    fields = {k: np.tile(f(*machine.centres).ravel(), (PLANES, 1)) for k, f in functions.items()}
    fields["v_par_e"] = fields["v_par_i"] - fields["v_par_e"]
    plasma = Plasma(machine, PARAMETERS, fields)
    found = plasma.rate(plasma.state)[machine.confined.ravel(), :, 0].T
    exact = exact_rates(machine)
    return {k: error(row, exact[k][machine.confined]) for k, row in zip(exact, found, strict=True)}


@pytest.mark.parametrize("name", ["n", "Te", "Ti", "Omega", "v_par_i", "u"])
def test_each_equation_converges_to_its_continuous_form(name):
    coarse, fine = rate_errors(48, 1.0)[name], rate_errors(96, 0.25)[name]
    assert fine < coarse / 2 and fine < 0.01


def test_a_toroidal_wave_pushes_the_ions_half_a_plane_ahead():
    machine = machine_with(48, flux_scale=1e-6)  # a purely toroidal field
    ones = np.ones((PLANES, machine.mesh.n_cells))
    n = ones + 1e-2 * np.sin(machine.mesh.phi)[:, None]
    fields = {"n": n, "Te": ones, "Ti": ones, "phi": -0.6 * ones}
    plasma = Plasma(machine, PARAMETERS, fields | {"v_par_i": 0 * ones, "v_par_e": 0 * ones})
    push = plasma.rate(plasma.state)[24 * 64 + 32, 4]
    assert error(push, -2e-2 * np.cos(machine.mesh.phi + machine.plane_step / 2)) < 0.03
