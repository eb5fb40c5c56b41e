"""One contender's POD: `pod_fit.py NAME SNAPSHOTS.npy RANK RESULT.npz`.

Peers are handed snapshots that are already centred, outside the time that is measured.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np


def contender(name: str) -> Callable[[Any, int], tuple[Any, Any]]:
    """A function from snapshots (M, N) and rank to singular values and modes (rank, N)."""
    if name == "Modescope":
        from modescope.core import POD

        return lambda rows, rank: ((pod := POD(rank).fit(rows)).singular_values_, pod.modes_)
    if name == "scikit-learn":
        from sklearn.utils.extmath import randomized_svd

        return lambda rows, rank: randomized_svd(rows, rank, random_state=0)[1:]
    if name == "pyMOR":
        from pymor.algorithms.pod import pod
        from pymor.vectorarrays.numpy import NumpyVectorSpace

        def unchecked(rows: Any, rank: int) -> tuple[Any, Any]:
            vectors = NumpyVectorSpace.from_numpy(rows.T)
            modes, values = pod(vectors, modes=rank, orth_tol=np.inf)[:2]
            return values, modes.to_numpy().T

        return unchecked
    from modulo_vki import ModuloVKI

    def modulo(rows: Any, rank: int) -> tuple[Any, Any]:
        modes, _, values = ModuloVKI(data=rows.T, n_Modes=rank).POD()
        return values, modes.T

    return modulo


if __name__ == "__main__":
    name, source, rank, result = sys.argv[1:]
    fit, rows = contender(name), np.load(source)
    if name != "Modescope":
        rows -= rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
    fit(rows[:600, :12000].copy(), 30)  # Deferred imports are no part of the contest.
    times = []
    for _ in range(3):
        start = time.perf_counter()
        values, modes = fit(rows, int(rank))
        times.append(time.perf_counter() - start)
    np.savez(result, seconds=min(times), values=values, modes=modes)
