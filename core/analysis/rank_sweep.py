"""The error of the paper's network against the size of its basis: that paper's figure 5."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.parametric.mlp import (
    PAPER_RECIPE,
    Angle,
    PaperModel,
    paper_samples,
    train_on,
)
from modescope.core.models.parametric.network import Recipe
from modescope.core.models.reduction import Reduction
from modescope.core.progress import Progress, Report, ignore, stage

RANKS = (1, 2, 5, 10, 20, 50, 100, 200)


@dataclass(frozen=True)
class RankSweep:
    """Relative L2 errors by field, each (ranks,), averaged over the snapshots of the `split` runs.

    With a the coefficients of a snapshot x in the basis U, and a' the network's: `reduced` is
    |a - a'| / |a|, `full` is |x - U a'| / |x|, and `floor`, the best possible, is |x - U a| / |x|.
    """

    split: str
    ranks: Array
    reduced: dict[str, Array]
    full: dict[str, Array]
    floor: dict[str, Array]


def sweep_ranks(
    dataset: Dataset,
    ranks: Sequence[int] = RANKS,
    *,
    angle: Angle = "sine",
    recipe: Recipe = PAPER_RECIPE,
    progress: Report = ignore,
) -> RankSweep:
    """Train networks at each rank. After each, the sweep so far is reported as the `detail`."""
    held_out = dataset.split("test") or dataset.split("validation")
    if not held_out:
        raise ModescopeError("Errors are measured on test runs, and there are none. Mark some.")
    samples = paper_samples(dataset, dataset.split("train") + held_out, None)
    reduction = Reduction.fit(samples, max(ranks), centre=False, progress=_quiet(progress))
    most = min(len(pod.modes_) for pod in reduction.pods.values())
    done, tried = [], sorted({min(rank, most) for rank in ranks})
    runs = [samples.run(run.name) for run in held_out]
    for order, rank in enumerate(tried):
        start, stop = (0.3 + 0.7 * step / len(tried) for step in (order, order + 1))
        report = stage(progress, start, stop, f"Training with {rank} modes")
        model = train_on(reduction, rank, angle, recipe, progress=report)
        done.append([_errors(reduction, model, name, runs) for name in model.fields])
        columns = (dict(zip(model.fields, part, strict=True)) for part in np.array(done).T)
        sweep = RankSweep(str(runs[0].split), np.array(tried[: order + 1]), *columns)
        report(Progress(1, detail=sweep))
    return sweep


def _quiet(progress: Report) -> Report:
    """The share of the bases, without the partial ones that they report."""
    return lambda step: progress(Progress(0.3 * step.fraction, step.message))


def _errors(reduction: Reduction, model: PaperModel, name: str, runs: Sequence[Run]) -> Array:
    """(3,): reduced, full and floor."""
    ratios = []
    for run in runs:
        truth = reduction.projections[name][run.name]
        predicted = model.coefficients(name, run.parameters, run.times)
        kept, beyond = np.split(truth.coefficients.astype(float), [predicted.shape[1]], axis=1)
        inside, miss = np.vecdot(kept, kept), np.vecdot(kept - predicted, kept - predicted)
        outside = np.vecdot(beyond, beyond) + truth.residual
        known = inside > 0
        whole = (inside + outside)[known]
        ratios.append(
            [miss[known] / inside[known], (miss + outside)[known] / whole, outside[known] / whole]
        )
    joined = np.sqrt(np.concatenate(ratios, axis=1))
    return np.asarray(joined.mean(axis=1)) if joined.size else np.full(3, np.nan)
