"""Everything about sensors on one dataset."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Literal, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from modescope.core.analysis import scores
from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.pod import POD
from modescope.core.models.projection import Projection
from modescope.core.models.reduction import Reduction, project_runs
from modescope.core.models.sensing import calibration
from modescope.core.models.sensing.course import Course
from modescope.core.models.sensing.estimate import Estimate
from modescope.core.models.sensing.family import Family
from modescope.core.models.sensing.live import LiveFitter
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.probes import Probes, Reader
from modescope.core.models.sensing.screening import Screen
from modescope.core.models.sensing.sensor import MAX_SENSORS, Sensor
from modescope.core.models.sensing.space import Space
from modescope.core.models.sensing.tracks import Tracks
from modescope.core.models.torch_library import preload_torch
from modescope.core.parallel import one_blas_thread
from modescope.core.progress import Progress, Report, ignore

# Above this, a run says too little about its neighbours at the same time: see `Family.skill`.
_COHERENT = 0.6
_WITNESSES = 200
_Reference = tuple[Projection, scores.Errors, scores.Errors, Array]


@dataclass(frozen=True, eq=False)
class FieldScore:
    """One field of one run: errors over time, and volume averages (T,) or (T, components)."""

    errors: scores.Errors
    floor: scores.Errors
    baseline: scores.Errors
    true_mean: Array
    mean: Array


class HasCoefficients(Protocol):
    @property
    def space(self) -> Space: ...

    @property
    def coefficients(self) -> dict[str, Array]: ...


def require_plain(dataset: Dataset) -> None:
    """Refuse data that sensor models do not serve."""
    if dataset.mesh.toroidal:
        raise ModescopeError(
            f"{dataset.source} has toroidal planes, and sensor models need plain 2-D or 3-D data. "
            "Use a parametric model for it."
        )


class SensorStudy:
    """Prepares a reduced dataset once, so that any sensors can then be tried in milliseconds.

    Models are fitted to the training runs. Validation runs pick SHRED's best weights and help to
    size error bars. Test runs are only ever scored.

    method: the live method. "auto" takes the trajectory filter where each training run can be
    told from the others at the same time, and kernel ridge regression elsewhere. With several
    parameters, it takes whichever does better on training runs left out.
    """

    def __init__(
        self,
        reduction: Reduction,
        progress: Report = ignore,
        method: Literal["auto", "filter", "ridge"] = "auto",
    ) -> None:
        self.reduction, self.dataset = reduction, reduction.dataset
        require_plain(self.dataset)
        self.reader = Reader(reduction)
        self.runs = self.dataset.split("train") + self.dataset.split("validation")
        self._references: WeakKeyDictionary[POD, dict[str, _Reference]] = WeakKeyDictionary()
        with one_blas_thread():
            progress(Progress(0, "Preparing for sensors"))
            self.space = Space.of(reduction)
            tracks = Tracks.of(reduction, self.runs)
            trains = tracks.owner < len(self.dataset.split("train"))
            self.training = tracks.keep(trains)
            self.validation = None if trains.all() else tracks.keep(~trains)
            progress(Progress(0.3, "Interpolating the runs"))
            self.fitter = self._choose(method)
            progress(Progress(0.8, "Preparing for sensors"))
            for name, pod in self.space.pods.items():
                self.space.means(name, np.zeros(len(pod.modes_)))
            self.prepare(self.default_field)

    @property
    def notes(self) -> list[str]:
        """What users should know about how the training runs are used."""
        short = len(self.training) - len(self.fitter.tracks)
        message = (
            f"{short} of {len(self.training)} training runs cover less time than the others. "
            "They shape the bases, but the sensor models do not learn from them."
        )
        return [message] if short else []

    @property
    def default_field(self) -> str:
        """What a new sensor reads: of the fields that vary, a temperature, else a scalar."""
        fields, pods = self.space.fields, self.space.pods
        return min(
            fields,
            key=lambda f: (not pods[f].energy_, bool(fields[f].components), fields[f].units != "K"),
        )

    @property
    def default_sensor(self) -> Sensor:
        """A sensor of the `default_field`, to copy to other positions."""
        info = self.space.fields[self.default_field]
        position = tuple(self.dataset.mesh.sites(info.location)[0])
        return Sensor(self.default_field, position, 0 if info.components else None)

    def prepare(self, name: str) -> None:
        """Load a field for sensors to read. The first sensor on it otherwise waits for this."""
        self.dataset.field(name)
        self.reader.hold(name)

    def probes(
        self, sensors: Sequence[Sensor], exact: bool = False, sites: Array | None = None
    ) -> Probes:
        """The sensors, with their readings in the training and validation runs.

        `sites`, the numbers of their cells or points, saves looking these up.
        """
        return self.probes_of_groups([sensors], exact, sites)[0]

    def probes_of_groups(
        self, groups: Sequence[Sequence[Sensor]], exact: bool, sites: Array | None = None
    ) -> list[Probes]:
        """The same for several sets of sensors, in one pass over the data."""
        for group in groups:
            if not 0 < len(group) <= MAX_SENSORS:
                raise ModescopeError(f"There are {len(group)} sensors. Use 1 to {MAX_SENSORS}.")
        readings = self.reader.read(self.runs, [*chain(*groups)], exact, sites)
        parts = np.split(readings, np.cumsum([len(group) for group in groups])[:-1], axis=1)
        return [
            Probes(tuple(group), part.copy(), np.array([self.reader.span(s.field) for s in group]))
            for group, part in zip(groups, parts, strict=True)
        ]

    @cached_property
    def witnesses(self) -> dict[str, tuple[Array, Array]]:
        """Some entries of each field, and their values in all training and validation frames."""
        random, found = np.random.default_rng(0), {}
        for name, pod in self.space.pods.items():
            entries = random.integers(len(pod.mean_), size=_WITNESSES)
            found[name] = entries, self.reader.entries(self.runs, name, entries, exact=True)
        return found

    def noise(self, sensors: Sequence[Sensor]) -> Array:
        """(sensors,) each sensor's stated or default standard deviation."""
        return self.probes(sensors).noise

    def readings(
        self, run: Run, sensors: Sequence[Sensor], noisy: bool = False, seed: int = 0
    ) -> Array:
        """(T, sensors) what they read in a run, with bias and lag, and with noise if `noisy`."""
        readings = self.reader.read([run], sensors, exact=True)
        if noisy:
            # Drawn sensor by sensor, so that adding one leaves the others' noise as it was.
            draws = np.random.default_rng(seed).standard_normal(readings.shape[::-1]).T
            readings += self.noise(sensors) * draws
        return readings

    def fit_live(self, sensors: Sequence[Sensor], exact: bool = False) -> SensorModel:
        """The live estimator, in about a millisecond.

        On a field too large for memory it learns from the readings of the POD approximation;
        `exact` reads the files instead.
        """
        return self.live_model(self.probes(sensors, exact))

    def live_model(self, probes: Probes) -> SensorModel:
        return SensorModel(
            self.space,
            probes.sensors,
            Screen.fit(self.training, probes),
            self.fitter.fit(probes),
            None,
            partial(calibration.std_scales, self, probes),
        )

    def fit_shred(
        self,
        sensors: Sequence[Sensor],
        preset: str = "default",
        seed: int = 0,
        progress: Report = ignore,
        *,
        inputs: Sequence[str] = (),
    ) -> SensorModel:
        """Train SHRED. Reports carry a `TrainingReport` as their detail.

        preset: "default", "quick" or "paper". inputs: parameters that will be known in use.
        """
        course, probes = self.course(preset, inputs), self.probes(sensors, exact=True)
        progress(Progress(0, "Loading torch"))
        preload_torch()
        from modescope.core.models.sensing.shred import train

        model = self.live_model(probes)
        for report in train(course, probes, seed):
            if report.network is not None:
                model = replace(model, network=report.network)
                if report.step == report.steps:
                    _ = model.std_scales
                report = replace(report, model=model)
            progress(Progress(report.step / report.steps, "Training SHRED", report))
        return model

    def course(self, preset: str = "default", inputs: Sequence[str] = ()) -> Course:
        names = self.space.parameter_names
        return Course(self.fitter, self.validation, names, preset, tuple(inputs))

    def estimate(
        self,
        model: SensorModel,
        run: Run,
        readings: Array | None = None,
        parameters: Mapping[str, float] | None = None,
    ) -> Estimate:
        """A model's estimate of a simulated run, by default from its noise-free readings."""
        readings = self.readings(run, model.sensors) if readings is None else readings
        inputs = model.network.inputs if model.network else ()
        known = {**{name: run.parameters[name] for name in inputs}, **(parameters or {})}
        return model.estimate(run.times, readings, known, on_clock=True)

    def score(self, run: Run, estimate: HasCoefficients) -> dict[str, FieldScore]:
        """How an estimate of all frames of `run` compares with it, field by field.

        The model may have other bases than the study, as a stored one has.
        """
        found = {}
        for name, coefficients in estimate.coefficients.items():
            truth, floor, baseline, mean = self._reference(run, name, estimate.space.pods[name])
            errors = scores.errors(self.reduction, run, name, coefficients, truth)
            found[name] = FieldScore(
                errors, floor, baseline, mean, estimate.space.means(name, coefficients)
            )
        return found

    def _reference(self, run: Run, name: str, pod: POD) -> _Reference:
        """The run in the basis `pod`, with its floor there, its baseline and its true mean."""
        known, reduction = self._references.setdefault(pod, {}), self.reduction
        if run.name not in known:
            if len(pod.mean_) != math.prod(self.dataset.snapshot_shape(name)):
                raise ModescopeError("The model was fitted on another mesh. Fit it on these data.")
            truth = reduction.projections[name][run.name]
            if pod is not reduction.pods[name]:
                truth = project_runs(self.dataset, [run], name, pod)[run.name]
            known[run.name] = (
                truth,
                scores.errors(reduction, run, name, truth.coefficients, truth),
                scores.baseline(reduction, run, name),
                self.space.means(name, reduction.coefficients(run, name)),
            )
        return known[run.name]

    def cross_validate(self, sensors: Sequence[Sensor]) -> dict[str, float]:
        """The live estimator's relative errors on training runs left out, with their noise."""
        errors = calibration.cross_validate(self.fitter, self.probes(sensors))
        return dict(zip(self.space.fields, errors.tolist(), strict=True))

    def _choose(self, method: str) -> LiveFitter:
        if method not in ("auto", "filter", "ridge"):
            raise ModescopeError(f"There is no method {method!r}. Choose auto, filter or ridge.")
        found = None if method == "ridge" else self._filter(method == "filter")
        if found and found.family and (method == "filter" or not found.family.coarse):
            return found
        if method == "filter":
            raise ModescopeError(
                f"{self.dataset.source}: the trajectory filter needs three or more training runs "
                "over the same stretch of time. Use the method ridge."
            )
        like, random = self.default_sensor, np.random.default_rng(0)
        sites = self.dataset.mesh.sites(self.space.fields[like.field].location)
        trials = [
            self.probes([replace(like, position=at) for at in random.choice(sites, 3)])
            for _ in range(3)
        ]
        ridge = LiveFitter(self.training, self.space.columns, None)
        ridge.tune(trials[:2])

        def error(fitter: LiveFitter) -> float:
            errors = [calibration.cross_validate(fitter, probes, 2) for probes in trials]
            return float(np.log(np.add(errors, 1e-6)).mean())

        return min(found, ridge, key=error) if found else ridge

    def _filter(self, insist: bool) -> LiveFitter | None:
        """The trajectory filter, on the runs' own clock or else on the time since their start."""
        tracks, columns = self.training, self.space.columns
        for elapsed in (False, True)[: 1 + bool(np.ptp(tracks.times[tracks.starts[:-1]]))]:
            shared = (tracks.from_start() if elapsed else tracks).overlapping()
            if shared is not None and len(shared) >= 3:
                family = Family.fit(shared, columns, elapsed)
                if family and (insist or family.skill(shared, columns) < _COHERENT):
                    return LiveFitter(shared, columns, family)
        return None
