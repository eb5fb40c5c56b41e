"""Judging a model on runs that it has not seen: its errors, and the size of its error bars."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.belief import Method
from modescope.core.models.sensing.estimate import Z_90, cell_deviation
from modescope.core.models.sensing.live import LiveFitter
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.probes import Probes
from modescope.core.models.sensing.tracks import Tracks
from modescope.core.parallel import one_blas_thread

if TYPE_CHECKING:
    from modescope.core.models.sensing.study import SensorStudy

_LOGS, _FRAMES, _MAX_ROWS = 48, 480, 600
_SCALES = 0.4, 8.0


def left_out(whole: LiveFitter, probes: Probes) -> list[tuple[Method, Tracks]]:
    """The live method fitted without each fold of the training runs, and that fold."""
    return [(fitter.fit(probes), tracks) for fitter, tracks in whole.folds]


def cross_validate(fitter: LiveFitter, probes: Probes, logs: int = 12) -> Array:
    """(fields,) the live estimator's mean relative error on training runs left out, with noise."""
    errors = []
    for method, tracks, rows, readings in _logs(left_out(fitter, probes), probes, logs):
        states = method.follow({}, True).feed(tracks.times[rows], readings).states
        errors.append(tracks.errors(rows, states, fitter.columns).mean(axis=0))
    return np.asarray(np.mean(errors, axis=0))


def std_scales(study: "SensorStudy", probes: Probes, model: SensorModel) -> dict[str, float]:
    """Factors that put 90% of the errors on left-out runs within 1.645 standard deviations.

    The errors are those of the true values in a sample of cells, so truncation counts. A network
    cannot be trained again for each fold: beside a trajectory filter, its departure from the
    filter's answer is added to that of the filter without the fold; otherwise it is judged on
    the frames held out of its training.
    """
    with one_blas_thread():
        return _std_scales(study, probes, model)


def _std_scales(study: "SensorStudy", probes: Probes, model: SensorModel) -> dict[str, float]:
    space, random = study.space, np.random.default_rng(0)
    if model.network is not None and study.fitter.family is None:
        logs = list(_logs([(model.method, study.course().split[1])], probes, _LOGS))
    else:
        logs = list(_logs(left_out(study.fitter, probes), probes, _LOGS // 2))
        if study.validation is not None:
            # These lie as far from the training runs as a new run does; left-out runs, further.
            share = min(_LOGS // 2, 8 * len(study.validation))
            logs += _logs([(model.method, study.validation)], probes, share)
    sampled = space.restricted({name: entries for name, (entries, _) in study.witnesses.items()})
    ratios: dict[str, list[Array]] = {name: [] for name in space.fields}
    for method, tracks, rows, readings in logs:
        times = tracks.times[rows]
        belief = method.follow({}, True).feed(times, readings)
        states = belief.states
        if model.network is not None:
            names = space.parameter_names
            given = dict(zip(names, tracks.parameters[tracks.owner[rows.start]], strict=True))
            answers = model.network.follow({name: given[name] for name in model.network.inputs})
            full = model.method.follow({}, True).feed(times, readings).states
            states = states + answers.feed(times, readings)[0] - full
        count = min(len(times), max(1, _FRAMES // len(logs)))
        for row in ((np.arange(count) + random.random()) * len(times) / count).astype(int):
            scatter = belief.spread.scatter(row, states[row])
            for name, part in space.columns.items():
                truth = study.witnesses[name][1][tracks.source[rows][row]]
                error = sampled.pods[name].inverse_transform(states[row, part]) - truth
                ratios[name].append(
                    np.abs(error) / (cell_deviation(sampled, name, scatter) + 1e-37)
                )
    # Leaving runs out widens the gaps, so 88% there comes to 90% between the training runs.
    level = 0.9 if study.fitter.family is None else 0.88
    # A handful of runs is too little evidence to narrow the error bars on.
    lowest = 1.0 if study.fitter.family and len(study.training) < 6 else _SCALES[0]
    return {
        name: float(np.clip(np.quantile(found, level) / Z_90, lowest, _SCALES[1]))
        for name, found in ratios.items()
    }


def _logs(
    cases: list[tuple[Method, Tracks]], probes: Probes, count: int
) -> Iterator[tuple[Method, Tracks, slice, Array]]:
    """About `count` noisy logs: of each track several times, or of some if there are many."""
    random, levels = np.random.default_rng(0), probes.noise_levels
    tracks = [(method, part, track) for method, part in cases for track in range(len(part))]
    repeats = max(1, count // len(tracks))
    for method, part, track in tracks[:: max(1, len(tracks) // (4 * count))] * repeats:
        rows = part.rows(track)
        rows = slice(rows.start, min(rows.stop, rows.start + _MAX_ROWS))
        clean = probes.readings[part.source[rows]]
        noise = levels[random.integers(len(levels))] * (probes.noise > 0)
        yield method, part, rows, clean + noise * random.standard_normal(clean.shape)
