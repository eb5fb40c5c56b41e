"""Choosing the live method that suits a set of training runs."""

from functools import cached_property
from itertools import product

import numpy as np

from modescope.core.models.sensing.belief import Method
from modescope.core.models.sensing.family import Family
from modescope.core.models.sensing.probes import Probes
from modescope.core.models.sensing.ridge import DelayRidge, Samples
from modescope.core.models.sensing.tracks import Tracks, field_sums
from modescope.core.models.sensing.trajectory import TrajectoryFilter

_WIDTHS, _PENALTIES = (1.5, 4.0), (3e-4, 1e-2, 1e-1)


class LiveFitter:
    """All that a live fit needs and no sensor changes: a `family`, or else the ridge's settings."""

    def __init__(
        self,
        tracks: Tracks,
        columns: dict[str, slice],
        family: Family | None,
        settings: tuple[float, float] = (1.0, 3e-3),
    ) -> None:
        self.tracks, self.columns, self.family, self.settings = tracks, columns, family, settings

    @cached_property
    def samples(self) -> Samples:
        return Samples.of(self.tracks)

    def fit(self, probes: Probes) -> Method:
        readings, noise = probes.readings[self.tracks.source], probes.noise_levels
        if self.family is not None:
            return TrajectoryFilter.fit(self.family, readings, probes.spans, noise)
        return DelayRidge.fit(self.samples, readings, noise, *self.settings)

    @cached_property
    def folds(self) -> list[tuple["LiveFitter", Tracks]]:
        """The same method without each fold, and the frames of that fold."""
        fold = self.tracks.folds()
        result = []
        for number in np.unique(fold[fold >= 0]):
            out = fold == number
            kept = self.tracks.keep(out if out.all() else ~out)
            family = self.family and Family.fit(kept, self.columns, self.family.elapsed)
            fitter = LiveFitter(kept, self.columns, family, self.settings)
            result.append((fitter, self.tracks.keep(out)))
        return result

    def tune(self, trials: list[Probes]) -> None:
        """Set the ridge's kernel width and penalty by cross-validation with `trials`."""

        def error(settings: tuple[float, float]) -> float:
            total = 0.0
            for probes in trials:
                readings = probes.readings[self.tracks.source]
                model = DelayRidge.fit(self.samples, readings, probes.noise_levels, *settings)
                errors = model.solution(np.ones(len(probes.sensors), bool)).held_out[1][
                    :, : self.samples.rank
                ]
                squares = field_sums(np.square(errors, dtype=float), self.columns)
                total += np.log(np.sqrt(squares).mean(0) + 1e-100).sum()
            return total

        self.settings = min(product(_WIDTHS, _PENALTIES), key=error)
