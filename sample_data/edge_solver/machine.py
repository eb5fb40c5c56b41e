"""The simulated machine: box, single-null flux function, walls, sources and fixed coefficients.

Lengths across the field are in rho_s0, lengths along it in R0, time in R0/c_s0.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modescope.core.data.mesh import Mesh
from modescope.core.errors import ModescopeError

PLANES = 8
MOST_CELLS = 2**16  # stencils number them in 16 bits
Array = NDArray[np.float64]


class Coefficients(NamedTuple):
    """What stays the same over a scan. docs/plasma-solver.md explains each."""

    mass_ratio: float = 200.0
    alfven_speed: float = 50.0
    sheath_drop: float = 3.0
    sheath_cooling: float = 0.7
    sheath_rate: float = 120.0
    wall_density: float = 0.03
    wall_temperature: float = 0.1
    wall_rate: float = 5.0
    electron_conduction: float = 2.0
    ion_conduction: float = 0.5
    viscosity: float = 0.5
    heat_exchange: float = 2.61
    shortest_collision_time: float = 0.015
    edge_diffusion: float = 4.0
    core_diffusion: float = 120.0
    cross_viscosity: float = 10.0
    flow_damping: float = 2.0


@dataclass(frozen=True)
class Machine:
    """A box of square cells in (R, Z), on PLANES planes. Maps have the shape (cells_r, cells_z)."""

    cells_r: int = 72
    cells_z: int = 96
    spacing: float = 5.0
    major_radius: float = 500.0
    inboard_width: float = 155.0  # from the inner wall to the plasma current
    current_height: float = 310.0  # of the plasma current, above the floor
    current_width: float = 70.0
    filament_depth: float = 452.0  # of the divertor filament, below the plasma current
    flux_scale: float = 9400.0
    period: float = 2 * np.pi
    wall_thickness: float = 20.0
    particle_surface: float = 0.65  # psi_n at the peak of the particle source
    heat_surface: float = 0.75  # psi_n within which heat is supplied
    coefficients: Coefficients = field(default_factory=Coefficients)

    def __post_init__(self) -> None:
        rows, height = self.shape
        if rows % 4 or height % 8 or min(rows, height) < 8 or rows * height > MOST_CELLS:
            raise ModescopeError(
                f"The solver cannot use {rows} x {height} cells. Choose a multiple of 4 in R and "
                f"of 8 in Z, each 8 or more, and at most {MOST_CELLS:,} in all."
            )

    @property
    def shape(self) -> tuple[int, int]:
        return self.cells_r, self.cells_z

    @property
    def plane_step(self) -> float:
        return self.period / PLANES

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """R and Z of the cell edges. The plasma current is at (major_radius, 0)."""
        r = self.major_radius - self.inboard_width + self.spacing * np.arange(self.cells_r + 1.0)
        return r, self.spacing * np.arange(self.cells_z + 1.0) - self.current_height

    @cached_property
    def centres(self) -> tuple[Array, Array]:
        r, z = np.meshgrid(*(edge[:-1] + self.spacing / 2 for edge in self.edges), indexing="ij")
        return r, z

    @cached_property
    def mesh(self) -> Mesh:
        """Z varies fastest. Volumes are cell areas: at large aspect ratio all R weigh the same."""
        return replace(
            Mesh.rectilinear(*self.edges),
            phi=self.plane_step * np.arange(PLANES),
            psi_n=self.psi_n.ravel(),
            period=self.period,
            units="rho_s0",
        )

    def flux(self, r: Array, z: Array) -> Array:
        """psi = (A/2) [ln r0^2 + E1(r0^2/s^2) + ln r1^2]: a Gaussian current, an equal wire."""
        from scipy.special import exp1

        x = r - self.major_radius
        plasma = np.maximum(x**2 + z**2, 1e-12)
        filament = x**2 + (z + self.filament_depth) ** 2
        total = np.log(plasma * filament) + exp1(plasma / self.current_width**2)
        return np.asarray(self.flux_scale / 2 * total)

    def poloidal_field(self, r: Array, z: Array) -> tuple[Array, Array]:
        """(dR/dphi, dZ/dphi) of a field line: (dpsi/dZ, -dpsi/dR)."""
        x, below = r - self.major_radius, z + self.filament_depth
        square = np.maximum(x**2 + z**2, 1e-12)
        plasma = -self.flux_scale * np.expm1(-square / self.current_width**2) / square
        filament = self.flux_scale / (x**2 + below**2)
        return plasma * z + filament * below, -(plasma + filament) * x

    def follow(self, r: Array, z: Array, angle: float) -> tuple[Array, Array]:
        """Where the field lines through (r, z) are after a toroidal angle."""
        from scipy.integrate import solve_ivp

        def slope(_: float, y: Array) -> Array:
            return np.concatenate(self.poloidal_field(*y.reshape(2, -1)))

        start = np.concatenate([r.ravel(), z.ravel()])
        end = solve_ivp(slope, (0, angle), start, t_eval=[angle], rtol=1e-8).y.reshape(2, *r.shape)
        return end[0], end[1]

    @cached_property
    def nulls(self) -> tuple[float, float]:
        """Z of the magnetic axis and of the X-point, both at R = major_radius."""
        from scipy.optimize import brentq

        def slope(z: float) -> float:
            return float(self.poloidal_field(np.array(self.major_radius), np.array(z))[0])

        width = self.current_width
        return brentq(slope, -width, width), brentq(slope, 1 - self.filament_depth, -width)

    @cached_property
    def psi_n(self) -> Array:
        """0 on the axis, 1 on the separatrix; also below 1 in the private-flux region."""
        axis, separatrix = self.flux(np.full(2, self.major_radius), np.array(self.nulls))
        return np.asarray((self.flux(*self.centres) - axis) / (separatrix - axis))

    def inside(self, surface: float, width: float) -> Array:
        """A smooth step: 1 within a closed flux surface, 0 outside it and in the private region."""
        step = (1 - np.tanh((self.psi_n - surface) / width)) / 2
        return np.asarray(step * self.confined)

    @cached_property
    def confined(self) -> NDArray[np.bool_]:
        return np.asarray((self.psi_n < 1) & (self.centres[1] > self.nulls[1]))

    @cached_property
    def outer_midplane(self) -> NDArray[np.intp]:
        """The cells at the height of the axis, from the axis to the outer wall."""
        r, z = self.centres
        level = np.abs(z - self.nulls[0]) == np.abs(z - self.nulls[0]).min()
        return np.flatnonzero(level & (r > self.major_radius))

    @property
    def particle_source(self) -> Array:
        """s_n / s_n0, equation 2.9."""
        return np.asarray(
            np.exp(-(((self.psi_n - self.particle_surface) / 0.15) ** 2)) * self.confined
        )

    @property
    def heat_source(self) -> Array:
        """s_T / s_T0, equation 2.10."""
        return self.inside(self.heat_surface, 0.1)

    def openness(self, r: Array, z: Array) -> Array:
        """1 in the vessel, falling smoothly to 0 in the absorbing layer that lines the box."""
        result = np.ones_like(r)
        for position, edge in zip((r, z), self.edges, strict=True):
            gap = np.minimum(position - edge[0], edge[-1] - position)
            ramp = np.clip((gap / self.wall_thickness - 0.25) / 0.75, 0, 1)
            result *= ramp**2 * (3 - 2 * ramp)
        return result


SAMPLE_MACHINE = Machine()
