"""Solve (screening - laplacian) f = g on every plane, with f = 0 on the box.

Five-point differences, inverted directly: a sine transform in R and a tridiagonal solve in Z.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modescope.sample_data.edge_solver.lanes import filled, kernel, load, store
from modescope.sample_data.edge_solver.machine import Machine

Work = NDArray[np.float32]


class Elliptic(NamedTuple):
    forward: Work  # (cells_r, cells_r)
    backward: Work
    pivots: Work  # (cells_r, cells_z) reciprocal pivots of each sine mode's tridiagonal matrix


def factorise(machine: Machine, screening: float) -> Elliptic:
    count = machine.cells_r
    wavenumbers = np.pi * np.arange(1, count + 1) / count
    sines = np.sin(np.outer(wavenumbers, np.arange(count) + 0.5))
    sines /= np.linalg.norm(sines, axis=1, keepdims=True)
    diagonal = 4 - 2 * np.cos(wavenumbers) + screening * machine.spacing**2
    pivots = np.zeros(machine.shape)
    for j in range(machine.cells_z):
        at_wall = j in (0, machine.cells_z - 1)
        pivots[:, j] = 1 / (diagonal + at_wall - (pivots[:, j - 1] if j else 0))
    parts = sines * machine.spacing**2, sines.T, pivots
    return Elliptic(*(np.ascontiguousarray(part, np.float32) for part in parts))


@kernel
def _transform(matrix: Work, source: Work, target: Work) -> None:
    """target = matrix @ source along R. Not BLAS, whose threads would fight one run per core."""
    rows = len(matrix)
    height = len(source) // rows
    for j in range(0, height, 8):
        for k in range(0, rows, 4):
            a = b = c = d = filled(0.0, 8)
            for i in range(rows):
                block = load(source, i * height + j, 0, 8)
                a = a + matrix[k, i] * block
                b = b + matrix[k + 1, i] * block
                c = c + matrix[k + 2, i] * block
                d = d + matrix[k + 3, i] * block
            store(target, k * height + j, 0, a)
            store(target, (k + 1) * height + j, 0, b)
            store(target, (k + 2) * height + j, 0, c)
            store(target, (k + 3) * height + j, 0, d)


@kernel
def solve(problem: Elliptic, source: Work, scratch: Work, result: Work) -> None:
    """All arrays are (cells, 1, PLANES); `result` may be `source`."""
    _transform(problem.forward, source, scratch)
    pivots = problem.pivots
    rows, height = pivots.shape
    for k in range(rows):
        carried = filled(0.0, 1)
        for j in range(height):
            carried = pivots[k, j] * (load(scratch, k * height + j, 0, 1) + carried)
            store(scratch, k * height + j, 0, carried)
        for j in range(height - 2, -1, -1):
            carried = load(scratch, k * height + j, 0, 1) + pivots[k, j] * carried
            store(scratch, k * height + j, 0, carried)
    _transform(problem.backward, scratch, result)
