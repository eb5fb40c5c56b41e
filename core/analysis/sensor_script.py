"""The script that reproduces a sensor estimate."""

from collections.abc import Sequence

from modescope.core import scripts
from modescope.core.analysis.sensor_views import Outcome
from modescope.core.models.reduction import Reduction
from modescope.core.models.sensing.ensemble_model import Ensemble
from modescope.core.models.sensing.estimate import Estimate


def sensor_script(
    reduction: Reduction,
    outcome: Outcome,
    recipe: tuple[str, int],
    noisy: bool,
    off: Sequence[int],
    known: bool,
) -> str:
    """Fits the model of `outcome` again, and prints its errors, or for a log its key figures.

    recipe: the preset and the seed of a SHRED.
    """
    model = outcome.model
    imports = [
        "from modescope.core import Sensor, SensorStudy",
        "from modescope.core.analysis import scores, sensor_views",
    ]
    lines = ["study = SensorStudy(reduction)"]
    if isinstance(model, Ensemble):
        imports.append("from modescope.core.models.sensing.ensemble import fit_ensemble")
        lines += ["groups = [", *(f"    {member.sensors!r}," for member in model.members), "]"]
        lines += ["model = fit_ensemble(study, groups)"]
    else:
        lines += ["sensors = [", *(f"    {sensor!r}," for sensor in model.sensors), "]"]
        if model.network is None:
            lines += ["model = study.fit_live(sensors)"]
        else:
            options = f"{recipe[0]!r}, {recipe[1]}, inputs={model.network.inputs!r}"
            lines += [f"model = study.fit_shred(sensors, {options})"]
    if outcome.run is None:
        assert isinstance(outcome.estimate, Estimate)
        imports.append("from numpy import array, nan")
        lines += [
            f"times = array({outcome.times.tolist()!r})",
            f"readings = array({outcome.estimate.readings.tolist()!r})",
            "outcome = sensor_views.measured(model, times, readings)",
            "for summary, _ in sensor_views.summaries(outcome):",
            '    print(summary.label, summary.value[-1], "+-", summary.std[-1], summary.units)',
        ]
    else:
        lines += [
            f"run = dataset.run({outcome.run.name!r})",
            f"options = dict(noisy={noisy}, off={off}, known={known})",
            "outcome = sensor_views.simulated(study, model, run, **options)",
            "for field, score in outcome.score.items():",
            "    for measure in scores.MEASURES:",
            "        errors = score.errors, score.floor, score.baseline",
            "        print(field, measure, *(each.mean(measure) for each in errors))",
        ]
    return scripts.script(reduction, "\n".join(lines) + "\n", imports)
