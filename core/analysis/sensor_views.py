"""What the Sensors panel shows for one choice of model and readings."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.run import Run
from modescope.core.models.sensing.ensemble_model import Ensemble, EnsembleEstimate
from modescope.core.models.sensing.estimate import Estimate, Interval
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.sensor import Sensor
from modescope.core.models.sensing.space import Space
from modescope.core.models.sensing.study import FieldScore, SensorStudy
from modescope.core.models.sensing.summaries import Summary, true_summary


@dataclass(frozen=True, eq=False)
class Outcome:
    """An estimate from simulated readings of `run`, or from measured ones, which have no score."""

    model: SensorModel | Ensemble
    estimate: Estimate | EnsembleEstimate
    times: Array
    run: Run | None = None
    score: dict[str, FieldScore] = field(default_factory=dict)
    parameters: dict[str, Interval] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()


class Glimpse:
    """One field of a `space` at only some `cells`, such as those under the pixels of a map.

    Expanding a million cells reads 400 MB of modes, which is half the time of a frame.
    """

    def __init__(self, space: Space, name: str, cells: Array) -> None:
        self.space, self.name, self.cells = space, name, cells
        width = max(1, space.fields[name].components)
        self._entries = (cells[:, None] * width + np.arange(width)).ravel()
        self._pod = space.restricted({name: self._entries}).pods[name]

    def frame(self, coefficients: Array) -> Array:
        """As `Space.expand` of one frame, but NaN in all other cells."""
        values = np.full(self.space.shape(self.name), np.nan, self._pod.modes_.dtype)
        values.put(self._entries, self._pod.inverse_transform(coefficients))
        return values


def simulated(
    study: SensorStudy,
    model: SensorModel | Ensemble,
    run: Run,
    noisy: bool = False,
    off: Sequence[int] = (),
    known: bool = False,
) -> Outcome:
    """From `run`'s own readings, without the sensors `off`, and with its parameters if `known`."""
    estimate: Estimate | EnsembleEstimate
    if isinstance(model, Ensemble):
        estimate = model.estimate_run(study, run, noisy=noisy)
        parameters, warnings = {}, []
    else:
        readings = study.readings(run, model.sensors, noisy)
        readings[:, list(off)] = np.nan
        estimate = study.estimate(model, run, readings, run.parameters if known else None)
        parameters = estimate.parameters
        warnings = [flag.message for flag in estimate.flags]
    score = study.score(run, estimate)
    return Outcome(model, estimate, run.times, run, score, parameters, warnings)


def measured(model: SensorModel, times: Array, readings: Array, off: Sequence[int] = ()) -> Outcome:
    """From a log (n, sensors) at any rate and with any start."""
    readings = readings.astype(float)
    readings[:, list(off)] = np.nan
    estimate = model.estimate(times, readings)
    warnings = [flag.message for flag in estimate.flags]
    return Outcome(
        model, estimate, times, None, {}, estimate.parameters, warnings, estimate.remarks
    )


def summaries(outcome: Outcome) -> list[tuple[Summary, Array | None]]:
    """Each summary with its truth, if there is one. This calibrates the model: it takes a while."""
    if not isinstance(estimate := outcome.estimate, Estimate):
        return []
    _ = estimate.model.std_scales
    space, run = estimate.space, outcome.run
    return [
        (summary, true_summary(space, run, summary.field) if run else None)
        for summary in estimate.summaries
    ]


def first_sensors(study: SensorStudy, count: int = 3) -> tuple[Sensor, ...]:
    """Sensors to start from: in stretches along the mesh's long side, where the field varies most.

    Only cells away from the walls count, so that the markers are easy to see and to grab.
    """
    name, mesh = study.default_field, study.dataset.mesh
    info, pod = study.space.fields[name], study.space.pods[name]
    squares = (np.square(mode, dtype=float) for mode in pod.modes_[:20])
    spread = sum(map(np.multiply, pod.singular_values_**2, squares), np.zeros(()))
    variance = spread.reshape(-1, max(1, info.components))[:, 0]
    sites = mesh.sites(info.location)
    share = (sites - mesh.bounds[0]) / np.ptp(mesh.bounds, axis=0)
    along = share[:, np.ptp(mesh.bounds, axis=0).argmax()]
    variance = np.where((abs(share - 0.5) < 0.4).all(axis=1), 1, 1e-6) * (variance + 1e-30)
    stretches = np.array_split(np.argsort(along, kind="stable"), 2 * count + 1)[1::2]
    chosen = [stretch[variance[stretch].argmax()] for stretch in stretches if len(stretch)]
    return tuple(Sensor(name, tuple(sites[i]), 0 if info.components else None) for i in chosen)
