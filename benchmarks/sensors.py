"""Accuracy and speed of the sensor models on a dataset's test runs.

    python benchmarks/sensors.py DATA TRIPLETS.csv live shred placement coverage ensemble

TRIPLETS.csv has rows x1, y1, x2, y2, x3, y3. Errors are the relative L2 errors of min-max scaled
fields, in %, averaged over time, for each test run in turn; of several triplets, the median.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from modescope.core import Placer, Reduction, Sensor, SensorStudy, fit_ensemble, open_dataset
from modescope.core.arrays import Array
from modescope.core.formats.readings import read_groups
from modescope.core.models.sensing.estimate import Z_90
from modescope.core.models.sensing.model import SensorModel
from modescope.core.parallel import one_blas_thread
from modescope.core.progress import Progress

NOISE = 0.5
Group = Sequence[Sensor]


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        reduction = Reduction.fit(open_dataset(options.data))
        start = time.perf_counter()
        self.study = SensorStudy(reduction)
        print(f"Study prepared in {time.perf_counter() - start:.2f} s")
        self.like = replace(self.study.default_sensor, noise=0)
        self.groups = read_groups(options.triplets, self.like)[: options.count]
        self.runs, self.options = self.study.dataset.split("test"), options
        print("Test runs:", ", ".join(run.name for run in self.runs))

    def errors(self, model: SensorModel, noise: float = 0, seed: int = 0) -> Array:
        """(fields, test runs) in %, with the start time left for the model to find."""
        rows, random = [], np.random.default_rng(seed)
        for run in self.runs:
            readings = self.study.readings(run, model.sensors)
            estimate = model.estimate(run.times, random.normal(readings, noise))
            rows.append(
                [s.errors.mean("relative") for s in self.study.score(run, estimate).values()]
            )
        return 100 * np.transpose(rows)

    def show(self, label: str, values: Array, more: str = "") -> None:
        pairs = zip(self.study.space.fields, values, strict=True)
        cells = [f"{name} {' / '.join(f'{value:.2f}' for value in row)}" for name, row in pairs]
        print(f"{label:42} {'   '.join(cells)}   {more}", flush=True)

    def live(self) -> None:
        study, run = self.study, self.runs[0]
        scores = [
            study.score(r, study.estimate(study.fit_live(self.groups[0]), r)) for r in self.runs
        ]
        for part in ("floor", "baseline"):
            means = [[getattr(s, part).mean("relative") for s in each.values()] for each in scores]
            self.show(part, 100 * np.transpose(means))
        for stated, actual in ((0, 0), (None, 0), (None, 0.1), (NOISE, NOISE)):
            models = (study.fit_live(with_noise(group, stated)) for group in self.groups)
            errors = [self.errors(model, actual, seed) for seed, model in enumerate(models)]
            self.show(f"live, noise stated {stated}, actual {actual}", np.median(errors, axis=0))
        ridge = SensorStudy(study.reduction, method="ridge")
        errors = [self.errors(ridge.fit_live(group)) for group in self.groups]
        self.show("live, kernel ridge", np.median(errors, axis=0))
        for name, chosen in (("filter", study), ("ridge", ridge)):
            seconds = []
            for group in self.groups:
                moved = with_noise(group, None)
                start = time.perf_counter()
                chosen.score(run, chosen.estimate(chosen.fit_live(moved), run))
                seconds.append(time.perf_counter() - start)
            print(f"Fit, estimate and score, {name}: {1e3 * np.median(seconds):.1f} ms")
        self.stream(study.fit_live(with_noise(self.groups[0], None)))

    def stream(self, model: SensorModel) -> None:
        run, stream, seconds = self.runs[0], model.stream(), []
        for row in zip(run.times, self.study.readings(run, model.sensors, True), strict=True):
            start = time.perf_counter()
            stream.step(*row)
            seconds.append(1e3 * (time.perf_counter() - start))
        print(
            f"A step, {model.kind}: median {np.median(seconds):.2f} ms, most {max(seconds):.2f} ms"
        )

    def shred(self) -> None:
        results = [list(self.train(group)) for group in self.groups]
        for stage in zip(*results, strict=True):
            seconds = np.median([taken for taken, _ in stage])
            errors = np.median([self.errors(model) for _, model in stage], axis=0)
            self.show(stage[0][1].description, errors, f"{seconds:.1f} s of CPU")
        self.stream(results[-1][-1][1])

    def train(self, group: Group) -> Iterator[tuple[float, SensorModel]]:
        """Each usable model, with the processor time up to it."""
        found, start = [], time.process_time()

        def note(step: Progress) -> None:
            if step.detail and step.detail.model:
                found.append((time.process_time() - start, step.detail.model))

        self.study.fit_shred(group, self.options.preset, progress=note)
        return iter(found)

    def placement(self) -> None:
        study, start = self.study, time.perf_counter()
        sensors = Placer(study, study.default_sensor).place(3).sensors
        print(f"Placed {' '.join(map(str, sensors))} in {time.perf_counter() - start:.1f} s")
        sets = {"placed": [sensors], "random": self.groups}
        if self.options.compare:
            sets[self.options.compare.name] = read_groups(self.options.compare, self.like)
        for noise in (0, NOISE):
            for name, groups in sets.items():
                models = [study.fit_live(with_noise(group, noise)) for group in groups]
                self.noisy(f"live, {name}, noise {noise}", models, noise)
            model = study.fit_shred(with_noise(sensors, noise))
            self.noisy(f"SHRED, placed, noise {noise}", [model], noise)

    def noisy(self, label: str, models: list[SensorModel], noise: float) -> None:
        errors = [np.mean([self.errors(m, noise, seed) for seed in range(5)], 0) for m in models]
        self.show(label, np.median(errors, axis=0))
        if len(models) > 1:
            self.show("  at worst", np.max(errors, axis=0))

    def coverage(self) -> None:
        """The share of cells and times, in %, at which the truth is within 1.645 std."""
        placed = Placer(self.study, self.study.default_sensor).place(3).sensors
        groups = [with_noise(group, NOISE) for group in (placed, *self.groups[:3])]
        for fit in (self.study.fit_live, self.study.fit_shred):
            models = [fit(group) for group in groups]
            shares = [[self.covered(model, seed) for seed in range(4)] for model in models]
            overall = np.mean(shares, axis=(0, 1, 3)).round(1)
            self.show(
                f"coverage, {models[0].kind}", np.mean(shares, axis=(0, 1)), f"all: {overall}"
            )

    def covered(self, model: SensorModel, seed: int) -> Array:
        shares = np.zeros((len(model.fields), len(self.runs)))
        for column, run in enumerate(self.runs):
            readings = self.study.readings(run, model.sensors, True, 100 * seed + column)
            estimate = model.estimate(run.times, readings)
            for row, name in enumerate(model.fields):
                inside = [
                    np.abs(estimate.frame(name, at) - run.frame(name, at))
                    <= Z_90 * estimate.std(name, at)
                    for at in range(2 * seed, len(run.times), 8)
                ]
                shares[row, column] = 100 * np.mean(inside)
        return shares

    def ensemble(self) -> None:
        start, processor = time.perf_counter(), time.process_time()
        members = fit_ensemble(self.study, self.groups).members
        taken = (
            f"{time.perf_counter() - start:.0f} s, {time.process_time() - processor:.0f} s of CPU"
        )
        errors = np.array([self.errors(member) for member in members])
        self.show(f"{len(members)} members", np.median(errors, axis=0), taken)
        self.show("  at worst", errors.max(axis=0))
        for number, member in enumerate(errors[:5], 1):
            self.show(f"  member {number}", member)


def with_noise(group: Group, noise: float | None) -> Group:
    return [replace(sensor, noise=noise) for sensor in group]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("triplets", type=Path)
    parser.add_argument(
        "parts", nargs="+", choices=["live", "shred", "placement", "coverage", "ensemble"]
    )
    parser.add_argument("--count", type=int, help="use only the first triplets")
    parser.add_argument("--preset", default="default", help="for the part shred")
    parser.add_argument("--compare", type=Path, help="other triplets for the part placement")
    options = parser.parse_args()
    with one_blas_thread():
        bench = Bench(options)
        for part in options.parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
