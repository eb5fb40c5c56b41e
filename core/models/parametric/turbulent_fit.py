"""Fitting the surrogate to toroidal runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from modescope.core.analysis.moments import Moments, run_moments
from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import FieldInfo, Run
from modescope.core.models.parametric.donors import Donors
from modescope.core.models.parametric.expansion import Clock, Expansion
from modescope.core.models.parametric.relation import Relation, find_relation
from modescope.core.models.parametric.response import Response
from modescope.core.models.parametric.signs import never_negative
from modescope.core.models.parametric.space import ParameterSpace, spread_out
from modescope.core.models.parametric.turbulent import TurbulentSurrogate, level_sites, log_level
from modescope.core.progress import Progress, Report, ignore

_RELATION_RUNS, _RELATION_PLANES = 3, 4
# Amplitudes are regressed as ln(sigma + this share of the weakest run's), since sigma can be zero.
_AMPLITUDE_SHIFT = 0.02


def fit_turbulent(
    dataset: Dataset,
    space: ParameterSpace,
    fields: dict[str, FieldInfo],
    rank: int | None,
    donor_bytes: int,
    progress: Report,
) -> TurbulentSurrogate:
    runs, names = dataset.split("train"), list(fields)
    moments: list[Moments] = []
    for order, run in enumerate(runs):
        progress(Progress(0.4 * order / len(runs), f"Averaging {run.name}"))
        moments.append(run_moments(run, names))
    means = {name: np.array([m.mean[name] for m in moments]) for name in names}
    sigmas = {name: np.array([m.fluctuation[name] for m in moments]).clip(0) for name in names}
    del moments

    progress(Progress(0.4, "Looking for laws that the fields obey"))
    unsigned = [name for name in names if never_negative(runs, name, means[name], progress)]
    positive = tuple(name for name in unsigned if means[name].min() > 0)
    relation = _relation(dataset, space, fields, unsigned)
    members = (relation.target, *relation.sources) if relation else names
    linked = tuple(name for name in names if name in members and name not in unsigned)

    expand = partial(_expand, dataset, rank)
    responses: dict[str, Response] = {}
    amplitudes, remainder = {}, None
    if linked:
        shared = Response.fit(space, [expand(name, means[name]) for name in linked])
        responses.update(zip(linked, shared, strict=True))
    for order, name in enumerate(names):
        progress(Progress(0.55 + 0.4 * order / len(names), f"Fitting {name}"))
        if name not in linked:
            shift = _shift(means[name], name in positive) if name in unsigned else None
            (responses[name],) = Response.fit(space, [expand(name, means[name], shift)])
        strengths = sigmas[name].reshape(len(runs), -1).mean(axis=1)
        shift = _AMPLITUDE_SHIFT * max(strengths.min(), 0.05 * np.median(strengths))
        shift = shift or _AMPLITUDE_SHIFT * strengths.max() or None
        (amplitudes[name],) = Response.fit(space, [expand(name, sigmas[name], shift)])
    if relation and set(relation.sources) & set(unsigned):
        expansion = expand(relation.target, _remainders(relation, runs, means))
        remainder = Response(space, expansion, responses[relation.target].kernels)

    progress(Progress(0.95, "Choosing donors"))
    sites = level_sites(dataset.mesh)
    levels = np.mean([[log_level(s[sites]) for s in sigmas[name]] for name in names], axis=0)
    return TurbulentSurrogate(
        dataset.mesh,
        fields,
        space,
        np.zeros(1),
        runs[0].time_units,
        positive,
        {name: responses[name] for name in names},
        amplitudes,
        Donors.choose(space, runs, names, levels, donor_bytes),
        linked,
        relation,
        remainder,
    )


def _shift(means: Array, positive: bool) -> float:
    """What to add before the logarithm: nothing, unless some cells hold zero."""
    return 0.0 if positive else 0.1 * float(means[means > 0].min())


def _expand(
    dataset: Dataset, rank: int | None, name: str, maps: Array, shift: float | None = None
) -> Expansion:
    """The expansion of one map (N,) for each training run."""
    # Logarithms are taken here, in double precision, as shifts can be below single's range.
    rows = (maps if shift is None else np.log(maps + shift)).astype(np.float32)
    runs = [
        Run(run.name, run.parameters, np.zeros(1), {name: row[None]}, run.info, "train")
        for run, row in zip(dataset.split("train"), rows, strict=True)
    ]
    steady = Dataset(replace(dataset.mesh, phi=None), runs, dataset.source)
    clock = Clock(np.zeros(1), np.ones((len(runs), 1), bool), final_only=True)
    limits = np.array([maps.min(), maps.max()])
    return replace(
        Expansion.fit(steady, name, clock, None, rank, ignore, single=True),
        shift=shift,
        limits=limits,
    )


def _relation(
    dataset: Dataset, space: ParameterSpace, fields: Mapping[str, FieldInfo], unsigned: list[str]
) -> Relation | None:
    runs = dataset.split("train")
    chosen = [runs[number] for number in spread_out(space.even(space.inputs), _RELATION_RUNS)]
    planes = slice(None, None, -(-dataset.planes // _RELATION_PLANES))
    snapshots = {
        name: np.array([run.frame(name, -1)[planes] for run in chosen])
        for name, info in fields.items()
        if info.location == "cell" and not info.components
    }
    return find_relation(dataset.mesh, snapshots, unsigned)


def _remainders(relation: Relation, runs: Sequence[Run], means: Mapping[str, Array]) -> Array:
    """(R, N): the part of the target's equilibrium that the relation does not explain."""
    if relation.linear:
        return np.asarray(means[relation.target] - relation(means.__getitem__))
    # The mean of a product does not follow from the means, so this takes the snapshots.
    return np.array(
        [
            (run.frame(relation.target, -1) - relation(partial(run.frame, index=-1))).mean(axis=0)
            for run in runs
        ]
    )
