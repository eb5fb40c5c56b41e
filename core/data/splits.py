"""Which runs train a model, which tune it and which judge it."""

from collections.abc import Sequence

import numpy as np

from modescope.core.data.run import Run, Split


def choose_splits(runs: Sequence[Run]) -> list[Split]:
    """Keep the splits that runs state, the others training; where none does, choose them.

    From five runs on, a tenth is held out for testing, and from eight on as many again for
    validation. They are spread evenly over the scan, and never hold the extreme of a parameter, so
    that they measure interpolation. Repeats of one parameter set stay in training together.
    """
    splits: list[Split] = [run.split or "train" for run in runs]
    if any(run.split for run in runs) or len(runs) < 5:
        return splits
    values = np.array([[run.parameters[name] for name in runs[0].parameters] for run in runs])
    varying = values[:, np.ptp(values, axis=0) > 0]
    free = np.ones(len(runs), bool)
    if varying.size:
        _, group, sizes = np.unique(varying, axis=0, return_inverse=True, return_counts=True)
        free = sizes[group.ravel()] == 1
        free[varying.argmin(axis=0)] = free[varying.argmax(axis=0)] = False
    candidates = np.flatnonzero(free)
    kinds: list[Split] = ["test", "validation"] if len(runs) >= 8 else ["test"]
    held_out = (kinds * max(1, round(len(runs) / 10)))[: len(candidates)]
    for order, kind in enumerate(held_out):
        splits[candidates[int((order + 0.5) * len(candidates) / len(held_out))]] = kind
    return splits
