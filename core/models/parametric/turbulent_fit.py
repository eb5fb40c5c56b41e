"""Fitting the surrogate to toroidal runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod

import numpy as np

from modescope.core.analysis.moments import Moments, run_moments
from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import FieldInfo, Run
from modescope.core.models.parametric.clock import Clock
from modescope.core.models.parametric.donors import Donors
from modescope.core.models.parametric.expansion import Expansion
from modescope.core.models.parametric.relation import Relation, find_relation
from modescope.core.models.parametric.response import Response, rechecked
from modescope.core.models.parametric.signs import never_negative
from modescope.core.models.parametric.space import ParameterSpace, spread_out
from modescope.core.models.parametric.turbulent import TurbulentSurrogate, level_sites, log_level
from modescope.core.progress import Progress, Report, ignore, stage

_RELATION_RUNS, _RELATION_PLANES = 3, 4
# Amplitudes are regressed as ln(sigma + this share of the weakest run's), since sigma can be zero.
_AMPLITUDE_SHIFT = 0.02
# A field's own kernels always look better on the errors that chose them.
_WORTH_OWN_KERNELS = 0.7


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
    equilibria, strengths = {}, {}
    for order, name in enumerate(names):
        progress(Progress(0.5 + 0.1 * order / len(names), f"Reducing {name}"))
        shift = _shift(means[name], name in positive) if name in unsigned else None
        equilibria[name] = expand(name, means[name], shift)
        strengths[name] = expand(name, sigmas[name], _amplitude_shift(sigmas[name]))
    responses = _regress(space, equilibria, linked, stage(progress, 0.6, 0.8, "Fitting equilibria"))
    amplitudes = _regress(space, strengths, (), stage(progress, 0.8, 0.95, "Fitting amplitudes"))
    remainder = None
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
        responses,
        amplitudes,
        Donors.choose(space, runs, names, levels, donor_bytes),
        linked,
        relation,
        remainder,
    )


def _regress(
    space: ParameterSpace, expansions: dict[str, Expansion], linked: Sequence[str], progress: Report
) -> dict[str, Response]:
    """One set of kernels for all fields, except where a field's own are clearly better.

    The fields of one plasma change regime together, so each helps to choose for the others. The
    `linked` fields always share theirs.
    """
    progress(Progress(0))
    responses = dict(zip(expansions, Response.fit(space, list(expansions.values())), strict=True))
    groups = [linked, *([name] for name in expansions if name not in linked)]
    for order, group in enumerate(groups):
        progress(Progress((order + 1) / (len(groups) + 1)))
        if 0 < len(group) < len(expansions):
            own = dict(zip(group, Response.fit(space, [expansions[n] for n in group]), strict=True))
            errors = [prod(each[n].validation.relative for n in group) for each in (own, responses)]
            if errors[0] < _WORTH_OWN_KERNELS ** len(group) * errors[1]:
                responses.update(own)
    return rechecked(responses)


def _amplitude_shift(sigmas: Array) -> float | None:
    """What to add to amplitudes (R, N) before the logarithm; None if they are all zero."""
    levels = sigmas.reshape(len(sigmas), -1).mean(axis=1)
    weakest = max(levels.min(), 0.05 * np.median(levels)) or levels.max()
    return float(_AMPLITUDE_SHIFT * weakest) or None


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
