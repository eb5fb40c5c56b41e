"""Values along a straight line through a plane mesh, and the decay length read from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from modescope.core.analysis.faces import faces_of
from modescope.core.arrays import Array
from modescope.core.data.mesh import Location, Mesh
from modescope.core.errors import ModescopeError

Ends = tuple[tuple[float, float], tuple[float, float]]

NEAR_SOL = 1 / 3
"""The share of the scrape-off layer, from the separatrix outwards, that counts as near."""
_DENSITIES, _TEMPERATURES = ("n", "ne", "n_e", "density"), ("te", "t_e", "tempe")
_PRESSURES = ("pe", "p_e")


@dataclass(frozen=True, eq=False)
class Line:
    """M samples, each where the line passes between two neighbouring cells (or points).

    A sample is interpolated between those two, so a linear field is exact, a positive one stays
    positive, and nothing is made up inside a wall. sites: (2 M,), the first of each pair, then the
    second. shares: (M,) the weight of the second. distance: (M,) from the start. points: (M, 2).
    gaps: the samples before which the line has left the mesh.
    """

    mesh: Mesh
    ends: Ends
    location: Location
    sites: Array
    shares: Array
    distance: Array
    points: Array
    gaps: Array

    @classmethod
    def across(
        cls, mesh: Mesh, start: Sequence[float], end: Sequence[float], location: Location = "cell"
    ) -> Self:
        if mesh.dimension != 2:
            raise ModescopeError("Profiles are taken on plane meshes, and this one is a volume.")
        (x, y), (x_end, y_end) = map(float, start), map(float, end)
        length = float(np.hypot(x_end - x, y_end - y))
        along = np.array([x_end - x, y_end - y]) / (length or 1.0)
        places, pairs = mesh.sites(location), faces_of(mesh).pairs(location)
        side = places @ [-along[1], along[0]] - (along[0] * y - along[1] * x)
        left = side > 0
        first, second = pairs[left[pairs[:, 0]] != left[pairs[:, 1]]].T
        shares = side[first] / (side[first] - side[second])
        points = places[first] + shares[:, None] * (places[second] - places[first])
        distance = (points - (x, y)) @ along
        order = np.argsort(distance)
        order = order[(distance[order] >= 0) & (distance[order] <= length)]
        sites = np.concatenate([first[order], second[order]])
        ends = (x, y), (x_end, y_end)
        distance, reach = distance[order], faces_of(mesh).reach[location][first[order]]
        gaps = 1 + np.flatnonzero(np.diff(distance) > 3 * np.maximum(reach[1:], reach[:-1]))
        return cls(mesh, ends, location, sites, shares[order], distance, points[order], gaps)

    def at(self, location: Location) -> "Line":
        """The same line, for fields at `location`."""
        return self if location == self.location else self.across(self.mesh, *self.ends, location)

    def sample(self, values: Array) -> Array:
        """(..., M) from values (..., N)."""
        return self.blend(values[..., self.sites])

    def blend(self, at_sites: Array) -> Array:
        """(..., M) from values (..., 2 M) at `sites`."""
        count = len(self.shares)
        return np.asarray(
            (1 - self.shares) * at_sites[..., :count] + self.shares * at_sites[..., count:]
        )

    @property
    def axis(self) -> int | None:
        """The coordinate that the line runs along, if it does."""
        steps = np.abs(np.subtract(*self.ends))
        return int(steps.argmax()) if steps.min() <= 1e-9 * steps.max() else None

    @property
    def coordinate(self) -> Array:
        """(M,) what to plot against: that coordinate, or else the distance."""
        return self.distance if self.axis is None else self.points[:, self.axis]

    @property
    def psi_n(self) -> Array | None:
        if (flux := self.mesh.psi_n) is None:
            return None
        return self.sample(flux if self.location == "cell" else self.mesh.to_points(flux))

    @property
    def crossings(self) -> Array:
        """Where psi_n is 1, counted in samples: 2.5 is halfway from the third to the fourth."""
        if (flux := self.psi_n) is None:
            return np.empty(0)
        before = np.flatnonzero((flux[:-1] < 1) != (flux[1:] < 1))
        return np.asarray(before + (1 - flux[before]) / (flux[before + 1] - flux[before]))

    def at_separatrix(self, profile: Array) -> Array:
        """The values of `profile` (M,) at each of the `crossings`."""
        if not (crossings := self.crossings).size:
            return crossings
        return np.asarray(np.interp(crossings, np.arange(len(profile)), profile))


@lru_cache(maxsize=4)
def outer_midplane(mesh: Mesh) -> Line:
    """From the magnetic axis to the outer wall; without closed surfaces, across the middle."""
    start = magnetic_axis(mesh)
    if start is None:
        start = np.array([mesh.bounds[0, 0], mesh.bounds[:, 1].mean()])
    return Line.across(mesh, start.tolist(), (mesh.bounds[1, 0], start[1]))


def magnetic_axis(mesh: Mesh) -> Array | None:
    """The centre of the innermost flux surfaces, which a grid of the edge alone has too."""
    from scipy.sparse.csgraph import connected_components

    if mesh.psi_n is None or mesh.psi_n.min() >= 1:
        return None
    # psi_n is below 1 under an X-point as well, so this takes the largest separate region.
    inside = np.flatnonzero(mesh.psi_n < 1 - 0.1 * (1 - max(mesh.psi_n.min(), 0)))
    faces = faces_of(mesh)
    _, region = connected_components(faces.graph()[inside][:, inside], directed=False)
    core = inside[region == np.bincount(region, faces.areas[inside]).argmax()]
    flux = mesh.psi_n[core]
    depth = np.maximum(flux.min() + 0.1 * (1 - flux.min()) - flux, 0)
    return np.asarray(np.average(mesh.centres[core], axis=0, weights=depth * faces.areas[core]))


def decay_length(line: Line, profile: Array) -> float:
    """L = -f / (df/ds) in the near scrape-off layer, from a straight fit to ln f; NaN if none.

    The fit covers `NEAR_SOL` of the way from the separatrix to the line's outer end, and three
    samples at least. L is in the mesh's units.
    """
    flux, crossings = line.psi_n, line.at_separatrix(line.distance)
    if flux is None or not crossings.size or max(flux[0], flux[-1]) < 1:
        return np.nan
    outwards = line.distance - crossings[-1] if flux[-1] >= 1 else crossings[0] - line.distance
    beyond = np.sort(outwards[outwards >= 0])
    if len(beyond) < 3:
        return np.nan
    near = (outwards >= 0) & (outwards <= max(NEAR_SOL * beyond[-1], beyond[2]))
    if not (profile[near] > 0).all():
        return np.nan
    slope = np.polyfit(outwards[near], np.log(profile[near]), 1)[0]
    return float(-1 / slope) if slope < 0 else np.nan


def pressure_factors(names: Iterable[str]) -> tuple[str, ...]:
    """The fields whose product is the electron pressure, by their usual names; empty if unknown."""
    known = {name.casefold(): name for name in names}

    def find(aliases: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(known[alias] for alias in aliases if alias in known)[:1]

    factors = find(_DENSITIES) + find(_TEMPERATURES)
    return find(_PRESSURES) or (factors if len(factors) == 2 else ())
