"""The parametric side of `fit`, `predict` and `export`."""

import sys
from collections.abc import Mapping

from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.parametric import ParametricModel, fit_mlp, fit_surrogate
from modescope.core.models.parametric.mlp import PAPER_RANK
from modescope.core.progress import Report, ignore


def fit(
    dataset: Dataset,
    kind: str,
    *,
    rank: int | None = None,
    cosine: bool = False,
    seed: int = 0,
    progress: Report = ignore,
) -> ParametricModel:
    """Fit an `mlp` or a `surrogate`, and say on standard error how far to trust the latter."""
    if kind == "mlp":
        return fit_mlp(
            dataset,
            rank=rank or PAPER_RANK,
            angle="sine-cosine" if cosine else "sine",
            seed=seed,
            progress=progress,
        )
    if cosine:
        raise ModescopeError("--cosine is an input of the network. Use it with --model mlp.")
    model = fit_surrogate(dataset, rank=rank, progress=progress)
    print(*model.summary(), sep="\n", file=sys.stderr)
    return model


def predict(model: ParametricModel, parameters: Mapping[str, float]) -> Run:
    return model.predict(parameters)
