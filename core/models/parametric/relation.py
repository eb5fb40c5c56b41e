"""The law that ties a vorticity to a potential, found in the snapshots and not by name.

Drift-reduced codes define Omega = lap(phi + tau Ti), or div(n grad phi) + tau lap(n Ti), in units
and under names of their own. Sparse regression over such terms finds which one a dataset obeys.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import prod
from typing import Self

import numpy as np

from modescope.core.analysis.faces import Diffusion, faces_of
from modescope.core.arrays import Array
from modescope.core.data.mesh import Mesh
from modescope.core.models.storage import Tree

_MAX_MISFIT = 0.3
_MAX_TERMS, _MAX_FACTORS, _MAX_CELLS = 5, 5, 3000
_WORTH_A_TERM = 1.05

Fields = Callable[[str], Array]


@dataclass(frozen=True)
class Term:
    """div(weight grad (product of factors)); with no weight, a Laplacian."""

    factors: tuple[str, ...]
    weight: str = ""

    def __call__(self, diffusion: Diffusion, fields: Fields) -> Array:
        first, *others = (fields(name) for name in self.factors)
        product = prod((other.astype(float) for other in others), start=first) if others else first
        return diffusion(product, fields(self.weight) if self.weight else None)

    def __str__(self) -> str:
        product = " ".join(self.factors)
        return f"div({self.weight} grad {product})" if self.weight else f"lap({product})"

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.factors, self.weight) if self.weight else self.factors


@dataclass(frozen=True, eq=False)
class Relation:
    """target = sum of coefficients x terms in the cells `active` (N,), to a relative `misfit`."""

    mesh: Mesh
    target: str
    terms: tuple[Term, ...]
    coefficients: tuple[float, ...]
    cylindrical: bool
    misfit: float
    active: Array

    def __call__(self, fields: Fields) -> Array:
        """The right-hand side, for fields (N,) or (planes, N)."""
        sources = {name: fields(name) for name in self.sources}
        total = np.empty_like(sources[self.sources[0]])
        # One plane at a time stays in the processor's cache, even in double precision.
        for index in np.ndindex(total.shape[:-1]):
            plane = {name: values[index].astype(float) for name, values in sources.items()}
            total[index] = self.active * sum(
                coefficient * term(self._diffusion, plane.__getitem__)
                for term, coefficient in zip(self.terms, self.coefficients, strict=True)
            )
        return total

    def __str__(self) -> str:
        parts = zip(self.coefficients, self.terms, strict=True)
        total = " + ".join(
            f"{coefficient:.3g} {term}".removeprefix("1 ") for coefficient, term in parts
        )
        return f"{self.target} = {total.replace('+ -', '- ')}"

    @property
    def sources(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for name in term.names))

    @property
    def linear(self) -> bool:
        return all(len(term.names) == 1 for term in self.terms)

    @cached_property
    def _diffusion(self) -> Diffusion:
        return Diffusion(self.mesh, self.cylindrical)

    def to_tree(self) -> Tree:
        return {
            "target": self.target,
            "terms": [[term.factors, term.weight] for term in self.terms],
            "coefficients": self.coefficients,
            "cylindrical": self.cylindrical,
            "misfit": self.misfit,
            "active": self.active,
        }

    @classmethod
    def from_tree(cls, mesh: Mesh, tree: Tree) -> Self:
        terms = tuple(Term(tuple(factors), weight) for factors, weight in tree["terms"])
        return cls(mesh, **{**tree, "terms": terms, "coefficients": tuple(tree["coefficients"])})


def find_relation(
    mesh: Mesh, snapshots: Mapping[str, Array], positive: Sequence[str]
) -> Relation | None:
    """The best relation among scalar cell fields, from `snapshots` (runs, planes, N), if any holds.

    Its target is a signed field, and at least one of its sources is another.
    """
    signed = [name for name in snapshots if name not in positive]
    interior = np.flatnonzero(faces_of(mesh).interior)
    if len(signed) < 2 or len(interior) < 16:
        return None
    factors = [name for name in snapshots if name in positive][:_MAX_FACTORS]
    terms = [Term((name,)) for name in snapshots]
    terms += [Term(pair) for pair in combinations(factors, 2)]
    terms += [Term((name,), weight) for name in signed for weight in factors]
    cells = np.random.default_rng(0).permutation(interior)[:_MAX_CELLS]
    runs = len(snapshots[signed[0]])
    rows = {name: values.reshape(-1, mesh.n_cells) for name, values in snapshots.items()}

    def sampled(values: Array) -> Array:
        """(2, runs, planes, cells): whole snapshots, and their fluctuating parts."""
        whole = values[:, cells].reshape(runs, -1, len(cells)).astype(float)
        return np.stack([whole, whole - whole.mean(axis=1, keepdims=True)])

    found = []
    for cylindrical in (False, True) if mesh.bounds[0, 0] > 0 else (False,):
        diffusion = Diffusion(mesh, cylindrical)
        library = np.array([sampled(term(diffusion, rows.__getitem__)) for term in terms])
        for target in signed:
            allowed = [i for i, term in enumerate(terms) if target not in term.names]
            chosen, coefficients, misfit = _sparse_fit(library[allowed], sampled(rows[target]))
            picked = tuple(terms[allowed[i]] for i in chosen)
            if misfit < _MAX_MISFIT and any(term.factors[0] in signed for term in picked):
                found.append((misfit, target, picked, coefficients, cylindrical))
    if not found:
        return None
    misfit, target, picked, coefficients, cylindrical = min(found, key=lambda item: item[0])
    active = np.ones(mesh.n_cells, bool)
    relation = Relation(mesh, target, picked, coefficients, cylindrical, misfit, active)
    # At walls, and in cells that the solver masks, the relation may explain nothing.
    remainder = rows[target] - relation(rows.__getitem__)
    active &= (remainder**2).sum(axis=0) < (rows[target].astype(float) ** 2).sum(axis=0)
    return relation


def _sparse_fit(library: Array, target: Array) -> tuple[list[int], tuple[float, ...], float]:
    """Stepwise least squares of `target` (2, runs, planes, cells) on `library` (terms, ...).

    Returns the terms chosen, their coefficients and the relative misfit.
    """
    level = np.sqrt((target**2).mean(axis=(1, 2), keepdims=True))
    live = level > 1e-6 * level.max()
    if not live.any():
        return [], (), np.inf
    # Quiet cells count too, but not so much that their rounding decides.
    weights = live / (level + 0.3 * level.mean(axis=-1, keepdims=True) + 1e-300)
    for _ in range(2):
        columns, wanted = (library * weights).reshape(len(library), -1), (target * weights).ravel()
        scales = np.linalg.norm(columns, axis=1) + 1e-300
        columns /= scales[:, None]
        chosen, solution, misfit = _stepwise(columns @ columns.T, columns @ wanted, wanted @ wanted)
        # A second pass ignores the tenth of the cells that fit worst, such as those by a mask.
        misses = ((wanted - solution @ columns[chosen]).reshape(target.shape) ** 2).sum((0, 1, 2))
        weights = weights * (misses <= np.quantile(misses[live[0, 0, 0]], 0.9))
        if misfit > 0.9 or not weights.any():
            break
    return chosen, tuple((solution / scales[chosen]).tolist()), misfit


def _stepwise(gram: Array, overlap: Array, total: float) -> tuple[list[int], Array, float]:
    def solve(chosen: list[int]) -> Array:
        return np.linalg.lstsq(gram[np.ix_(chosen, chosen)], overlap[chosen])[0]

    def misfit(chosen: list[int]) -> float:
        return float(np.sqrt(max(1 - solve(chosen) @ overlap[chosen] / total, 1e-10)))

    chosen: list[int] = []
    for _ in range(min(_MAX_TERMS, len(gram))):
        chosen = min(([*chosen, i] for i in range(len(gram)) if i not in chosen), key=misfit)
    while len(chosen) > 1:
        fewer = min(([i for i in chosen if i != dropped] for dropped in chosen), key=misfit)
        if misfit(fewer) > _WORTH_A_TERM * misfit(chosen):
            break
        chosen = fewer
    return sorted(chosen), solve(sorted(chosen)), misfit(chosen)
