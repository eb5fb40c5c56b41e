"""Everything about sensors on one dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal, Protocol

import numpy as np

from modescope.core.analysis import scores
from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.models.reduction import Reduction
from modescope.core.models.sensing import calibration
from modescope.core.models.sensing.course import Course
from modescope.core.models.sensing.estimate import Estimate
from modescope.core.models.sensing.family import Family
from modescope.core.models.sensing.live import LiveFitter
from modescope.core.models.sensing.model import SensorModel
from modescope.core.models.sensing.probes import Probes, Reader
from modescope.core.models.sensing.screening import Screen
from modescope.core.models.sensing.sensor import Sensor
from modescope.core.models.sensing.space import Space
from modescope.core.models.sensing.tracks import Tracks
from modescope.core.parallel import one_blas_thread
from modescope.core.progress import Progress, Report, ignore

# Above this, a run says too little about its neighbours at the same time: see `Family.skill`.
_COHERENT = 0.6
_WITNESSES = 200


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
        self._references: dict[str, dict[str, tuple[scores.Errors, scores.Errors, Array]]] = {}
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
        readings = self.reader.read(self.runs, sensors, exact, sites)
        spans = np.array([self.reader.span(sensor.field) for sensor in sensors])
        return Probes(tuple(sensors), readings, spans)

    @cached_property
    def witnesses(self) -> dict[str, tuple[Array, Array]]:
        """Some entries of each field, and their values in all training and validation frames."""
        random, found = np.random.default_rng(0), {}
        for name, pod in self.space.pods.items():
            entries = random.integers(len(pod.mean_), size=_WITNESSES)
            exact = self.reader.fits(name)
            found[name] = entries, self.reader.entries(self.runs, name, entries, exact)
        return found

    def noise(self, sensors: Sequence[Sensor]) -> Array:
        """(sensors,) each sensor's stated or default standard deviation."""
        return self.probes(sensors).noise

    def readings(
        self, run: Run, sensors: Sequence[Sensor], noisy: bool = False, seed: int = 0
    ) -> Array:
        """(T, sensors) what they read in a run, with bias and lag, and with noise if `noisy`."""
        readings = self.reader.read([run], sensors, False)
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
        """How an estimate of all frames of `run` compares with it, field by field."""
        if run.name not in self._references:
            self._references[run.name] = {
                name: (
                    scores.floor(self.reduction, run, name, len(pod.modes_)),
                    scores.baseline(self.reduction, run, name),
                    self.space.means(name, self.reduction.coefficients(run, name)),
                )
                for name, pod in self.space.pods.items()
            }
        return {
            name: FieldScore(
                scores.errors(self.reduction, run, name, coefficients),
                *self._references[run.name][name],
                self.space.means(name, coefficients),
            )
            for name, coefficients in estimate.coefficients.items()
        }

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
