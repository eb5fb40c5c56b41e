"""Cross-validated risk of a set of sensors, for a thousand candidates for one more at once.

A judge first makes a `dossier` of each candidate from its readings in the training runs. Then
`risks(chosen, candidates)` ranks the candidates as additions to those chosen.
"""

from typing import Protocol

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing.compression import Leading
from modescope.core.models.sensing.interpolation import distances
from modescope.core.models.sensing.live import LiveFitter
from modescope.core.models.sensing.probes import Probes
from modescope.core.models.sensing.ridge import window_means
from modescope.core.models.sensing.tracks import Tracks, between, smooth
from modescope.core.models.sensing.trajectory import log_likelihood, novelty

_MEMBERS, _CASES_PER_FOLD, _FRAMES, _CHECKS = 112, 4, 120, 13
_SAMPLES, _MODES, _STAGES = 900, 12, 6


class Judge(Protocol):
    def dossiers(self, probes: Probes) -> Array:
        """(sensors, ...). A dossier of zeros stands for a sensor that tells nothing."""

    def risks(self, chosen: list[Array], candidates: Array) -> Array:
        """(candidates,) a measure of the summed relative errors of all fields."""


class FilterJudge:
    """The trajectory filter's expected distance from each left-out run, over its whole history.

    Evidence adds over sensors, so a dossier is a sensor's accumulated log likelihood of each
    member, for each left-out run at a few times: (runs x times, members).
    """

    def __init__(self, folds: list[tuple[LiveFitter, Tracks]]) -> None:
        self.folds, priors, costs = [], [], []
        for fitter, left in folds:
            if (family := fitter.family) is None:
                continue
            members = np.arange(0, len(family.mixing), max(1, len(family.mixing) // _MEMBERS))
            members = members[np.linspace(0, len(members) - 1, _MEMBERS).round().astype(int)]
            frames = np.arange(0, len(family.clock), -(-len(family.clock) // _FRAMES))
            # Checks are dense at the start, where the error falls fastest.
            edges = np.geomspace(4, len(frames) + 4, _CHECKS + 1) - 4
            checks = ((edges[1:] + edges[:-1]) / 2).astype(int)
            self.shares = np.diff(edges) / len(frames)
            cases = np.unique(np.linspace(0, len(left) - 1, _CASES_PER_FOLD).round().astype(int))
            rows = np.array([left.position(case, family.clock[frames]) for case in cases])
            truths, norms = (
                between(left.states, rows[:, checks]),
                between(left.sizes, rows[:, checks]),
            )
            cost = np.empty((len(cases), _CHECKS, _MEMBERS, 2, len(fitter.columns)), np.float32)
            for check, frame in enumerate(frames[checks]):
                states = family.states(members, np.full(_MEMBERS, float(frame))).astype(float)
                for field, part in enumerate(fitter.columns.values()):
                    weights = norms[:, check, field, None] / family.sizes[field, frame, members]
                    apart = distances(truths[:, check, part].astype(float), states[:, part])
                    cost[:, check, :, 0, field] = weights * apart / norms[:, check, field, None]
                    cost[:, check, :, 1, field] = weights
            costs.append(cost.reshape(len(cases) * _CHECKS, _MEMBERS, -1))
            priors.append(np.tile(family.log_prior[members], (len(cases) * _CHECKS, 1)))
            self.folds.append((fitter, family, left, members, frames, checks, rows))
        self.prior, self.costs = np.concatenate(priors), np.concatenate(costs)

    def dossiers(self, probes: Probes) -> Array:
        readings = ((probes.readings - probes.readings.mean(0)) / probes.spans).astype(np.float32)
        noise = (probes.nominal_noise / probes.spans).astype(np.float32)[:, None]
        parts = []
        for fitter, family, left, members, frames, checks, rows in self.folds:
            anchors, residuals = family.interpolate(readings[fitter.tracks.source])
            expected = anchors[:, frames] @ family.mixing[members].T
            squares = smooth(residuals.transpose(1, 0, 2) ** 2, 3)[frames].transpose(1, 0, 2)
            variance = squares @ family.doubt[members].T
            so_far = (np.arange(len(frames)) <= checks[:, None]) * novelty(variance, noise)[:, None]
            for observed in between(readings[left.source], rows):
                misses = expected - observed.T[..., None]
                parts.append(so_far @ log_likelihood(misses, variance, noise[..., None]))
        return np.concatenate(parts, axis=1)

    def risks(self, chosen: list[Array], candidates: Array) -> Array:
        base, risks = sum(chosen, self.prior), []
        for start in range(0, len(candidates), 32):
            weights = candidates[start : start + 32] + base
            weights -= weights.max(axis=2, keepdims=True)
            np.exp(np.maximum(weights, -50, out=weights), out=weights)
            distance, total = np.split(weights.transpose(1, 0, 2) @ self.costs, 2, axis=2)
            by_run = self.shares @ (distance / total).sum(axis=2).reshape(-1, _CHECKS, len(weights))
            # The root of the mean square, so that no run is given up for the others.
            risks.append(np.sqrt((by_run**2).mean(axis=0)))
        return np.concatenate(risks)


class RegressionJudge:
    """The error on left-out folds of a linear regression on delayed, noisy readings.

    A dossier is a sensor's features (samples, features): its window means, and its present
    reading at each stage of a log's age, since early in a run the same reading means more.
    """

    def __init__(self, fitter: LiveFitter) -> None:
        self.source, samples = fitter.tracks.source, fitter.samples
        some = slice(None, None, -(-len(samples.rows) // _SAMPLES))
        self.windows, self.oldest = samples.windows[some], samples.oldest[some]
        leading, fold = Leading(fitter.columns, _MODES), samples.folds[some]
        sizes = fitter.tracks.sizes.mean(axis=0)[leading.field]
        ages, knots = samples.ages[some, 0], np.linspace(0, samples.ages.max() + 1e-9, _STAGES)
        self.stages = np.column_stack([np.interp(ages, knots, one) for one in np.eye(_STAGES)])
        self.targets = (samples.targets[some][:, leading.index] / sizes).astype(np.float32)
        self.fields = np.eye(len(fitter.columns), dtype=np.float32)[leading.field]
        self.folds = [fold == number for number in np.unique(fold[fold >= 0])]

    def dossiers(self, probes: Probes) -> Array:
        readings, noise = probes.readings[self.source], probes.nominal_noise
        scale = np.hypot(readings.std(axis=0), 4 * noise)
        features = window_means((readings - readings.mean(0)) / scale, self.windows, self.oldest)
        for number, sensor in enumerate(probes.sensors):
            # Seeded by position, so that a sensor is judged alike in any company.
            random = np.random.default_rng(np.array(sensor.position).view(np.uint32))
            draws = random.standard_normal(features.shape[:2])
            features[:, :, number] += 0.5 * draws * noise[number] / scale[number]
        # A squashed reading tells an early trickle from none.
        first = readings[self.oldest].mean(axis=0) - readings.mean(axis=0)
        early = np.tanh((features[:, :1] - first / scale) * scale / (4 * noise + 0.1 * scale))
        features = np.hstack([features, early * self.stages[:, :-1, None]])
        return np.ascontiguousarray(features.transpose(2, 0, 1), np.float32)

    def risks(self, chosen: list[Array], candidates: Array) -> Array:
        base = np.hstack([self.stages, *chosen], dtype=np.float32)
        squares = np.zeros((len(candidates), self.targets.shape[1]))
        for out in self.folds:
            kept = out if out.all() else ~out
            # Whatever the chosen sensors explain is taken out of targets and candidates alike.
            gram = base[kept].T @ base[kept] + 1e-4 * kept.sum() * np.eye(base.shape[1])
            fitter = np.linalg.solve(gram, (base * kept[:, None]).T).astype(np.float32)
            targets = self.targets - base @ (fitter @ self.targets)
            fresh = candidates - base @ (fitter @ candidates)
            learnt, tested = fresh[:, kept].mT, fresh[:, out]
            penalty = 1e-4 * kept.sum() * np.eye(fresh.shape[2])
            slopes = np.linalg.solve(learnt @ learnt.mT + penalty, learnt @ targets[kept])
            squares += (targets[out] ** 2).sum(axis=0)
            squares += (slopes * (tested.mT @ tested @ slopes - 2 * tested.mT @ targets[out])).sum(
                1
            )
        return np.asarray(np.sqrt(squares.clip(0) @ self.fields / len(self.targets)).sum(axis=1))
