"""Small datasets of every shape that sensor models must serve. Each has a `heat` field."""

from dataclasses import replace
from functools import cache

import numpy as np
from helpers import stepped_mesh

from modescope.core import Dataset, FieldInfo, Mesh, Reduction, Run, Sensor, SensorStudy

TIMES = np.linspace(0.05, 3, 60)
INFO = {"heat": FieldInfo("K"), "flow": FieldInfo("m/s"), "p": FieldInfo("Pa")}
POSITIONS = [(0.42, 0.3), (1.02, 0.13), (1.62, 0.33)]


def front(sites, speed, strength=1.0, times=TIMES, parameters=None, name=None, split=None):
    """A warm, rippled front that enters at x = 0 and travels at `speed` into fluid at 600 K."""
    x, y = sites.T[:2]
    behind = speed * times[:, None] - x
    inside = np.clip(2 * behind, 0, 1) ** 2 * (3 - 2 * np.clip(2 * behind, 0, 1))
    fields = {
        "heat": 600 + strength * inside * (30 + 40 * y + 8 * np.sin(5 * behind)),
        "flow": np.stack([speed * (1 + 0.2 * inside), 0.1 * inside * np.sin(8 * y)], axis=-1),
        "p": 50 * speed**2 * (2.1 - x) * (1 + 0.1 * inside),
    }
    return Run(
        name or f"run_{speed:.4f}_{strength:.4f}",
        {"speed": float(speed)} if parameters is None else parameters,
        times,
        {field: values.astype(np.float32) for field, values in fields.items()},
        INFO,
        split,
    )


def line(sites, speeds=(0.5, 0.56, 0.63, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2), clock=lambda: TIMES):
    runs = [front(sites, speed, times=clock(), split="train") for speed in speeds]
    return runs + [front(sites, speed, times=clock(), split="test") for speed in (0.665, 0.95)]


def eddies(sites, seed, times, **options):
    """Travelling waves of random phase: no run says anything of another at the same time."""
    x, y = sites.T[:2]
    random = np.random.default_rng(seed)
    waves = [
        np.sin(k * x - rate * times[:, None] + random.uniform(0, 7)) / k
        for k, rate in ((2, 3.1), (3, 7.3), (5, 11.9))
    ]
    heat = 600 + 20 * sum(waves) * (1 + y)
    fields = {"heat": heat.astype(np.float32), "p": (9 + sum(waves) ** 2).astype(np.float32)}
    return Run(f"eddies_{seed}", options.pop("parameters", {}), times, fields, INFO, **options)


def box_mesh(nx=16, ny=4, nz=3):
    axes = np.linspace(0, 2, nx + 1), np.linspace(0, 0.4, ny + 1), np.linspace(0, 0.3, nz + 1)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    number = np.arange(points[..., 0].size).reshape(points.shape[:3])
    ring = ((0, 0), (1, 0), (1, 1), (0, 1))
    corners = [number[i : nx + i, j : ny + j, k : nz + k] for k in (0, 1) for i, j in ring]
    count = nx * ny * nz
    return Mesh(
        points.reshape(-1, 3),
        np.stack(corners, axis=-1).ravel(),
        np.ones(count),
        offsets=8 * np.arange(count + 1),
        cell_types=np.full(count, 12, np.uint8),
    )


def make(kind):
    mesh, random = box_mesh() if kind == "3-D" else stepped_mesh(), np.random.default_rng(1)
    sites = mesh.points if kind == "points" else mesh.centres
    if kind in ("line", "3-D", "points"):
        runs = line(sites)
    elif kind == "own clocks":
        runs = line(sites, clock=lambda: np.linspace(0.05, 3, random.integers(40, 80)))
    elif kind == "own lengths":
        runs = line(sites, clock=lambda: TIMES[: random.integers(25, 60)])
    elif kind == "three runs":
        runs = line(sites, (0.6, 0.8, 1.0))
    elif kind == "two runs":
        runs = line(sites, (0.65, 0.98))
    elif kind == "no parameters":
        runs = [replace(run, parameters={}) for run in line(sites)]
    elif kind == "repeats":
        runs = [*line(sites), front(sites, 0.8, 1.02, split="train")]
    elif kind == "two parameters":
        grid = [(a, b) for a in np.linspace(0.5, 1.2, 6) for b in (0.6, 1, 1.4)]
        runs = [
            front(sites, a, b, parameters={"speed": a, "strength": b, "fixed": 2.0}, split=split)
            for pairs, split in ((grid, "train"), ([(0.71, 0.8), (1.0, 1.25)], "test"))
            for a, b in pairs
        ]
    elif kind == "steady":
        runs = [front(sites, speed, times=TIMES[35:36]) for speed in np.linspace(0.5, 1.2, 40)]
    elif kind == "turbulent":
        runs = [eddies(sites, n, 2 * TIMES, parameters={"drive": n}) for n in range(10)]
    elif kind == "one run":
        long = np.arange(400) * 0.1
        runs = [eddies(sites, 0, long, split="train"), eddies(sites, 1, long[:80], split="test")]
    return Dataset(mesh, runs, kind)


@cache
def study_of(kind):
    return SensorStudy(Reduction.fit(make(kind), 30))


def triplet(study, **options):
    depth = (0.15,) * (study.dataset.mesh.dimension - 2)
    return [Sensor("heat", (*position, *depth), **options) for position in POSITIONS]


def gain(study, model, readings=None, field="heat"):
    """The error on the test runs as a share of the error without sensors."""
    shares = []
    for run in study.dataset.split("test"):
        given = study.readings(run, model.sensors)
        estimate = study.estimate(model, run, readings(given) if readings else given)
        score = study.score(run, estimate)[field]
        shares.append([score.errors.mean("physical"), score.baseline.mean("physical")])
    error, baseline = np.mean(shares, axis=0)
    return error / baseline
