"""The drift-reduced Braginskii equations, as docs/plasma-solver.md writes them.

The state is (cells, 6, PLANES): n, Te, Ti and Omega on the planes; v_par_i and the slip
u = v_par_i - v_par_e half a plane ahead. Ti is in the units of Te (tau = 1), and C(f) = -df/dZ.
"""

from typing import NamedTuple

from modescope.sample_data.edge_solver.advection import advect, stream_function
from modescope.sample_data.edge_solver.elliptic import Elliptic, Work, solve
from modescope.sample_data.edge_solver.field_lines import Stencils, gather
from modescope.sample_data.edge_solver.lanes import (
    Vector,
    filled,
    from_plane,
    inlined,
    join,
    kernel,
    larger,
    load,
    magnitude,
    root,
    smaller,
    split,
    store,
)
from modescope.sample_data.edge_solver.machine import PLANES, Coefficients
from modescope.sample_data.edge_solver.states import FLOORS

_, ELECTRON_TEMPERATURE, ION_TEMPERATURE, VORTICITY, ION_VELOCITY, SLIP = range(6)
DENSITY_FLOOR = FLOORS["n"]
TEMPERATURE_FLOOR = FLOORS["Te"]


class Setup(NamedTuple):
    """Everything that is constant in a run. Maps are (cells,)."""

    coefficients: Coefficients
    nu0: float
    per_length: float  # 1 / the distance between planes
    per_spacing: float
    sheath_resistance: float  # the least Te / c_s that the sheath current may see
    drift_scale: float  # (R0 / rho_s0) / spacing^2
    poisson: Elliptic
    induction: Elliptic
    to_faces: Stencils
    to_centres: Stencils
    per_coverage: Work  # (2, cells)
    openness: Work
    outflow: Work
    sheath: Work  # wall area per volume, along the field
    particle_source: Work
    heat_source: Work
    flow_damping: Work
    mixing: Work  # (cells_r, cells_z) D / spacing^2


class Scratch(NamedTuple):
    """Work arrays (cells, fields, PLANES), with their contents after `rate_of_change`."""

    single: Work
    spectrum: Work
    force: Work  # on the slip, before induction
    centres: Work  # n, Te, Ti, phi, and the momentum fluxes of v_par_i and u
    divergence: Work  # of v_par_i and u
    fluxes: Work  # electrons, charge, Te, Ti
    pushes: Work  # parallel terms of v_par_i and u, and sqrt(electron mass / effective mass)
    potentials: Work  # phi - phi_wall on the planes and between them
    corners: Work
    row_flux: Work
    absorbed: Work  # (1, 1, PLANES) the loss of density to the walls, summed over cells


@kernel
def find_potential(setup: Setup, work: Scratch, state: Work) -> None:
    """Solve laplacian(phi + Ti) = Omega; on the box Ti = T_wall and phi = Lambda T_wall."""
    single, potentials = work.single, work.potentials
    for cell in range(len(state)):
        store(single, cell, 0, load(state, cell, VORTICITY, 1))
    solve(setup.poisson, single, work.spectrum, single)
    for cell in range(len(state)):
        excess = load(state, cell, ION_TEMPERATURE, 1) - setup.coefficients.wall_temperature
        store(potentials, cell, 0, 0.0 - load(single, cell, 0, 1) - excess)


@inlined
def _resistivity(nu0: float, n: Vector, te: Vector) -> Vector:
    """nu n = nu0 n Te^-1.5."""
    return nu0 * n / (te * root(te))


@kernel
def _momentum_fluxes(setup: Setup, work: Scratch, state: Work) -> None:
    """Bring the velocities to the planes, for compression, viscosity and self-advection."""
    c = setup.coefficients
    for cell in range(len(state)):
        behind, ahead = gather(setup.to_centres, cell, state, ION_VELOCITY, 2)
        behind = from_plane(behind, -1)
        store(work.divergence, cell, 0, (ahead - behind) * setup.per_length)
        behind = behind * setup.per_coverage[0, cell]
        ahead = ahead * setup.per_coverage[1, cell]
        ion_stress, slip_stress = split((behind - ahead) * (c.viscosity * setup.per_length))
        arriving, returning = larger(split(behind)[0], 0.0), smaller(split(ahead)[0], 0.0)
        kinetic = 0.5 * (arriving * arriving + returning * returning)
        n, te, ti, _ = split(load(state, cell, 0, 4))
        phi = load(work.potentials, cell, 0, 1)
        store(work.centres, cell, 0, join((n, te, ti, phi, kinetic + ion_stress, slip_stress)))


@kernel
def _between_planes(setup: Setup, work: Scratch, state: Work) -> None:
    """Parallel fluxes, the ion momentum equation and Ohm's law."""
    c = setup.coefficients
    half_step = 0.5 / setup.per_length
    for cell in range(len(state)):
        behind, ahead = gather(setup.to_faces, cell, work.centres, 0, 4)
        ahead = from_plane(ahead, 1)
        n, te, ti, phi = split(0.5 * (behind + ahead))
        dn, dte, dti, dphi = split((ahead - behind) * setup.per_length)
        stress_behind, stress_ahead = gather(setup.to_faces, cell, work.centres, 4, 2)
        dion, dslip = split((from_plane(stress_ahead, 1) - stress_behind) * setup.per_length)
        n = larger(n, DENSITY_FLOOR)
        te, ti = larger(te, TEMPERATURE_FLOOR), larger(ti, TEMPERATURE_FLOOR)
        vi, slip = split(load(state, cell, ION_VELOCITY, 2))
        ve = vi - slip

        # The terms in |v| make each flux upwind. The harmonic mean keeps a current out of a void.
        ion_spread, electron_spread = magnitude(vi) * half_step, magnitude(ve) * half_step
        log_slope = larger(smaller(dn / n, 1 / half_step), -1 / half_step)
        current = (n - dn * log_slope * (half_step * half_step)) * slip
        electrons = n * vi - ion_spread * dn - current
        electron_heat = te * ve - (electron_spread + c.electron_conduction) * dte
        ion_heat = ti * vi - (ion_spread + c.ion_conduction) * dti
        store(work.fluxes, cell, 0, join((electrons, current, electron_heat, ion_heat)))
        store(work.potentials, cell, 1, phi)

        openness = setup.openness[cell]
        in_wall = c.wall_rate * (1 - openness)
        bohm = setup.outflow[cell] * root(te + ti)
        ion_push = in_wall * (bohm - vi) - openness * (dion + dte + dti + (te + ti) * log_slope)
        friction = _resistivity(setup.nu0, n, te)
        ohm = friction * slip + openness * (dphi - te * log_slope - 1.71 * dte)
        slip_push = 0.0 - c.mass_ratio * ohm - in_wall * slip - openness * dslip
        # Extra inertia where collisions are faster than a time step; the steady law is unchanged.
        lightness = 1.0 / root(1.0 + c.shortest_collision_time * c.mass_ratio * friction)
        store(work.pushes, cell, 0, join((ion_push, slip_push, lightness)))


@kernel
def _accelerate(setup: Setup, work: Scratch, rate: Work) -> None:
    """Add the parallel forces to the velocities' rates, and let induction oppose the current's.

    Induction multiplies by k^2 / (k^2 + screening), which caps waves at the Alfven speed. It acts
    on the whole rate, between two equal factors; other orders feed energy to the largest waves.
    """
    screening = setup.coefficients.mass_ratio / setup.coefficients.alfven_speed**2
    for cell in range(len(rate)):
        dvi, dslip = split(load(rate, cell, ION_VELOCITY, 2) + load(work.pushes, cell, 0, 2))
        store(rate, cell, ION_VELOCITY, dvi)
        store(work.force, cell, 0, dslip * load(work.pushes, cell, 2, 1))
    solve(setup.induction, work.force, work.spectrum, work.single)
    for cell in range(len(rate)):
        screened = load(work.force, cell, 0, 1) - screening * load(work.single, cell, 0, 1)
        store(rate, cell, SLIP, screened * load(work.pushes, cell, 2, 1))


@inlined
def _toroidal_mean(value: Vector) -> Vector:
    value = value + from_plane(value, 4)
    value = value + from_plane(value, 2)
    return (value + from_plane(value, 1)) * (1 / PLANES)


@kernel
def _on_planes(setup: Setup, work: Scratch, state: Work, rate: Work) -> None:
    """Add curvature, parallel, sheath, collision and source terms to `rate`."""
    c = setup.coefficients
    rows, height = setup.mixing.shape
    absorbed = filled(0.0, 1)
    for i in range(rows):
        for j in range(height):
            cell = i * height + j
            n, te, ti, phi = split(load(work.centres, cell, 0, 4))
            per_n = 1.0 / n
            lower = load(work.centres, i * height + max(j - 1, 0), 0, 4)
            upper = load(work.centres, i * height + min(j + 1, height - 1), 0, 4)
            _, c_te, c_ti, c_phi = split((lower - upper) * (0.5 * setup.per_spacing))
            n0, te0, ti0, phi0 = split(lower)
            n1, te1, ti1, phi1 = split(upper)
            c_pe = (n0 * te0 - n1 * te1) * (0.5 * setup.per_spacing) * per_n
            c_pi = (n0 * ti0 - n1 * ti1) * (0.5 * setup.per_spacing) * per_n
            squeeze = c_pe - c_phi
            # 2 C(n Te - n phi) in flux form, closed at the floor and the ceiling.
            lift = n * (te - phi)
            from_below = (n0 * (te0 - phi0) + lift) * (setup.per_spacing if j > 0 else 0.0)
            to_above = (n1 * (te1 - phi1) + lift) * (setup.per_spacing if j < height - 1 else 0.0)

            behind, ahead = gather(setup.to_centres, cell, work.fluxes, 0, 4)
            outgoing = (ahead - from_plane(behind, -1)) * setup.per_length
            div_electrons, div_current, div_electron_heat, div_ion_heat = split(outgoing)
            div_vi, div_slip = split(load(work.divergence, cell, 0, 2))
            div_ve = div_vi - div_slip

            # Bohm outflow, with the electron flux linearised about the floating potential.
            sound_speed = root(te + ti)
            ion_loss = setup.sheath[cell] * sound_speed
            bias = phi - c.sheath_drop * (te - c.wall_temperature)
            bias = bias / larger(te, sound_speed * setup.sheath_resistance)
            electron_loss = ion_loss * (1.0 - larger(smaller(bias, 1.0), -2.0))
            charge = div_current * per_n + ion_loss - electron_loss
            lost = electron_loss * (n - c.wall_density)

            collisions = c.heat_exchange * _resistivity(setup.nu0, n, te)
            exchange = collisions * (te - ti) / (1.0 + 2 * c.shortest_collision_time * collisions)
            heating = setup.heat_source[cell]

            dn = from_below - to_above - div_electrons - lost + setup.particle_source[cell]
            dte = te * (4 / 3 * (squeeze + 2.5 * c_te) + 2 / 3 * 0.71 * charge + div_ve * (1 / 3))
            dte = dte - (2 / 3 + c.sheath_cooling) * electron_loss * (te - c.wall_temperature)
            dte = dte - div_electron_heat - exchange + heating
            dti = ti * (4 / 3 * (squeeze - 2.5 * c_ti) + 2 / 3 * charge + div_vi * (1 / 3))
            dti = dti - 2 / 3 * ion_loss * (ti - c.wall_temperature)
            dti = dti - div_ion_heat + exchange + heating
            drag = setup.flow_damping[cell] * _toroidal_mean(load(state, cell, VORTICITY, 1))
            dvorticity = div_slip + ion_loss - electron_loss + 2.0 * (c_pe + c_pi) - drag
            store(rate, cell, 0, load(rate, cell, 0, 4) + join((dn, dte, dti, dvorticity)))
            absorbed = absorbed + lost
    store(work.absorbed, 0, 0, absorbed)


@kernel
def rate_of_change(setup: Setup, work: Scratch, state: Work, rate: Work) -> None:
    """rate = d(state)/dt."""
    find_potential(setup, work, state)
    _momentum_fluxes(setup, work, state)
    _between_planes(setup, work, state)
    stream_function(work.potentials, setup.mixing.shape[1], setup.drift_scale, work.corners)
    extra = setup.coefficients.cross_viscosity * setup.per_spacing**2
    advect(state, work.corners, setup.mixing, extra, work.row_flux, rate)
    _accelerate(setup, work, rate)
    _on_planes(setup, work, state, rate)
