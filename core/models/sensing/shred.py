"""Training SHRED, the shallow recurrent decoder of Williams, Zahn and Kutz."""

from collections.abc import Iterator

import numpy as np

from modescope.core.arrays import Array
from modescope.core.models.sensing import lessons
from modescope.core.models.sensing.compression import Leading
from modescope.core.models.sensing.course import Course, TrainingReport
from modescope.core.models.sensing.lessons import Lesson
from modescope.core.models.sensing.network import Encoding, Network
from modescope.core.models.sensing.probes import Probes
from modescope.core.models.sensing.tracks import between, field_sums
from modescope.core.models.sensing.training import LAYERS, Learner
from modescope.core.models.sensing.trajectory import TrajectoryFilter
from modescope.core.parallel import one_blas_thread

# The learning rate falls to nothing within each stage, which so ends in a usable network.
_STAGES = {"default": (120, 700), "quick": (300,)}
_LOGS, _PICKS, _MODES = 16, 30, 48
_RATE, _DECAY, _WARM = 2e-2, 0.6, 10
_POWER, _RIDGE, _FINAL_PICKS = 0.25, 2e-4, 40
_CHECK_EVERY = 40
_PAPER_LAGS, _PAPER_RANK, _PAPER_BATCH, _PAPER_EPOCHS, _PAPER_PATIENCE = 30, 20, 64, 500, 30


def train(course: Course, probes: Probes, seed: int) -> Iterator[TrainingReport]:
    """A report for each step. The last holds the best network."""
    recipe = _Windows if course.preset == "paper" else _Trajectories
    with one_blas_thread():
        yield from recipe(course, probes, np.random.default_rng(seed)).train()


class _Recipe:
    encoding: Encoding

    def __init__(self, course: Course, probes: Probes, random: np.random.Generator) -> None:
        self.course, self.probes, self.random = course, probes, random
        self.tracks, self.step = course.fitter.tracks, course.fitter.tracks.step
        self.readings = probes.readings[self.tracks.source]
        self.steady = len(self.tracks) == len(self.tracks.times)
        self.features = 3 * len(probes.sensors) + len(course.inputs)

    def scale_inputs(self, centre: Array, scale: Array, magnify: bool) -> None:
        rest = np.median(self.readings[self.tracks.starts[:-1]], axis=0)
        fine = 2 * self.probes.noise_levels[0]
        furthest = np.arcsinh(np.abs(self.readings - rest).max(axis=0) / fine)
        given = self.tracks.parameters[:, self.course.given]
        self.encoding = Encoding(
            centre,
            np.hypot(scale, 4 * self.probes.nominal_noise),
            rest,
            fine,
            magnify * 2 / np.maximum(furthest, 2),
            given.mean(axis=0),
            np.where(np.ptp(given, axis=0) > 0, 0.5 * given.std(axis=0), 1),
        )

    def encode(self, lesson: Lesson) -> Array:
        return self.encoding(lesson.readings, lesson.parameters[:, None, self.course.given])

    def all_modes(self, learner: Learner, leading: Leading) -> Array:
        """(401, K) the last layer and its bias, with zeros for the modes that were not learnt."""
        trained = np.vstack(learner.layers()[-1])
        layer = np.zeros((len(trained), self.tracks.states.shape[1]), np.float32)
        layer[:, leading.index] = trained
        return layer

    def network(self, learner: Learner, last: Array, lags: int, name: str) -> Network:
        layers = learner.layers()
        return Network(
            self.encoding,
            layers[:LAYERS],
            [*layers[LAYERS:-1], (last[:-1], last[-1])],
            origin=float(self.tracks.times[self.tracks.starts[:-1]].max()),
            step=self.step,
            lags=1 if self.steady else lags,
            inputs=self.course.inputs,
            takes_gaps=self.course.preset != "paper",
            description="SHRED" if name == "default" else f"SHRED ({name})",
        )


class _Trajectories(_Recipe):
    """One pass of the LSTM over each whole log, with the loss at steps all along it."""

    def __init__(self, course: Course, probes: Probes, random: np.random.Generator) -> None:
        super().__init__(course, probes, random)
        self.scale_inputs(self.readings.mean(axis=0), self.readings.std(axis=0), True)
        self.leading, method = Leading(course.fitter.columns, _MODES), course.fitter.fit(probes)
        self.logs = _LOGS * (_PICKS // 2 if self.steady else 1)
        self.source: lessons.Source
        self.checks = []
        if isinstance(method, TrajectoryFilter):
            self.source = lessons.Interpolated(method, self.leading.index)
            self.step = method.family.step
            # Fresh members of the family add to the validation runs, or stand in for them.
            self.checks.append(self.draw(32, 12, False))
        else:
            self.source = lessons.Recorded(course.split[0], probes, self.leading.index, self.step)
        if not self.checks or course.validation is not None:
            held_out = lessons.Recorded(course.split[1], probes, self.leading.index, self.step)
            self.checks.append(lessons.with_noise(held_out.everything(12, 40), probes, random))

    def draw(self, logs: int, picks: int, whole: bool) -> Lesson:
        clean = self.source.draw(self.random, logs, picks, whole)
        return lessons.with_faults(lessons.with_noise(clean, self.probes, self.random), self.random)

    def train(self) -> Iterator[TrainingReport]:
        field, targets = self.leading.field, self.tracks.states[:, self.leading.index]
        spread = targets.std(axis=0, dtype=float)
        largest = np.array([spread[field == number].max() for number in field])
        scale = 0.1 * spread**_POWER * largest ** (1 - _POWER)
        learner = Learner(self.features, targets.mean(axis=0), scale, field, self.random, True)
        stages = _STAGES[self.course.preset]
        done, steps, best, kept = 0, sum(stages), np.inf, learner.snapshot()
        for length in stages:
            for left in range(length, 0, -1):
                rate = _RATE * min((length - left + 1) / _WARM, 1, left / (_DECAY * length))
                lesson = self.draw(self.logs, _PICKS, False)
                loss = learner.learn(
                    self.encode(lesson), lesson.at, lesson.targets, lesson.weights, rate
                )
                done += 1
                checked = None if (left - 1) % _CHECK_EVERY else self.validate(learner)
                if checked is not None and checked < best:
                    best, kept = checked, learner.snapshot()
                if left > 1:
                    yield TrainingReport(done, steps, loss, checked)
            learner.restore(kept)
            last = self.last_layer(learner, done // 40 + 6)
            name = self.course.preset if done == steps else "still training"
            yield TrainingReport(done, steps, loss, best, self.network(learner, last, 0, name))

    def validate(self, learner: Learner) -> float:
        errors, fields = [], np.eye(len(self.leading.columns))[self.leading.field]
        for check in self.checks:
            misses = learner.predict(self.encode(check), check.at) - check.targets
            errors.append(
                (np.sqrt(misses.astype(float) ** 2 @ fields) * check.weights).mean(axis=0)
            )
        return float(np.mean(errors))

    def last_layer(self, learner: Learner, batches: int) -> Array:
        """The trained last layer, corrected and extended to all modes by weighted least squares."""
        columns, layer = self.leading.columns, self.all_modes(learner, self.leading)
        grams, sides = np.zeros((len(columns), len(layer), len(layer))), np.zeros(layer.shape)
        usual = None
        for _ in range(batches):
            lesson = self.draw(self.logs, _FINAL_PICKS, True)
            hidden = learner.hidden(self.encode(lesson), lesson.at)
            basis = np.column_stack([hidden, np.ones(len(hidden), np.float32)])
            misses = lesson.targets - basis @ layer
            errors = np.sqrt(field_sums(misses.astype(float) ** 2, columns)) * lesson.weights
            usual = np.median(errors, axis=0) if usual is None else usual
            # Dividing by the present error turns a sum of squares into the sum of the errors.
            roots = lesson.weights * self.tracks.sizes.mean(0) / np.sqrt(errors + usual / 2 + 1e-8)
            for field, part in enumerate(columns.values()):
                root = roots[:, field, None].astype(np.float32)
                weighted = basis * root
                grams[field] += weighted.T @ weighted
                sides[:, part] += weighted.T @ (misses[:, part] * root)
        for gram, part in zip(grams, columns.values(), strict=True):
            gram += _RIDGE * gram.trace() / len(gram) * np.eye(len(gram))
            layer[:, part] += np.linalg.solve(gram, sides[:, part])
        return layer


class _Windows(_Recipe):
    """The paper's recipe: a window of lags for each snapshot, min-max scaling, rank 20, Adam."""

    def __init__(self, course: Course, probes: Probes, random: np.random.Generator) -> None:
        super().__init__(course, probes, random)
        self.scale_inputs(self.readings.min(axis=0), np.ptp(self.readings, axis=0), False)
        self.leading = Leading(course.fitter.columns, _PAPER_RANK)
        self.lags = 1 if self.steady else _PAPER_LAGS
        self.training, self.validation = (
            lessons.Recorded(tracks, probes, self.leading.index, self.step)
            for tracks in course.split
        )

    def batch(self, source: lessons.Recorded, frames: Array) -> tuple[Array, Array, Array]:
        """The windows that end at `frames`, their last steps, and the coefficients there."""
        tracks = source.tracks
        owners = tracks.owner[frames]
        times = tracks.times[frames, None] - self.step * np.arange(self.lags)[::-1]
        rows = np.array([tracks.position(*each) for each in zip(owners, times, strict=True)])
        windows = between(source.readings, rows)
        # Before the log begins the sensors are absent, which no reading looks like.
        windows[times < tracks.times[tracks.starts[owners], None] - 0.02 * self.step] = np.nan
        at = np.arange(1, len(frames) + 1) * self.lags - 1
        lesson = Lesson(windows, tracks.parameters[owners], at, source.leading[frames], np.ones(0))
        return self.encode(lessons.with_noise(lesson, self.probes, self.random)), at, lesson.targets

    def train(self) -> Iterator[TrainingReport]:
        random, targets = self.random, self.training.leading
        span = np.ptp(targets, axis=0)
        learner = Learner(self.features, targets.min(0), span, self.leading.field, random, False)
        some = random.permutation(len(self.validation.leading))[:2000]
        inputs, at, truth = self.batch(self.validation, some)
        best, kept, found = np.inf, learner.snapshot(), 0
        for epoch in range(1, _PAPER_EPOCHS + 1):
            losses = []
            for frames in np.array_split(
                random.permutation(len(targets)), -(-len(targets) // _PAPER_BATCH)
            ):
                losses.append(learner.learn_squares(*self.batch(self.training, frames), 1e-3))
                if len(losses) % 8 == 0:
                    yield TrainingReport(epoch, _PAPER_EPOCHS + 1, float(np.mean(losses)))
            misses = (learner.predict(inputs, at) - truth) / np.maximum(span, 1e-30)
            loss, checked = float(np.mean(losses)), float(np.mean(misses**2))
            yield TrainingReport(epoch, _PAPER_EPOCHS + 1, loss, checked)
            if checked < best:
                best, kept, found = checked, learner.snapshot(), epoch
            elif epoch - found >= _PAPER_PATIENCE:
                break
        learner.restore(kept)
        network = self.network(learner, self.all_modes(learner, self.leading), self.lags, "paper")
        yield TrainingReport(epoch, epoch, loss, best, network)
