"""Time and peak memory of each feature through the command line, the API and the window.

    xvfb-run -a -s "-screen 0 1600x1000x24" python benchmarks/features.py [SIZE...]

SIZE is any DATA, or `paper`, `paper-x10` or `million`; by default the two samples and those three.
The command line's times include starting Python and reading the data. The API's are those of the
step alone, with the earlier steps' results in memory.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from measuring import CLI, large_input, measure

from modescope.core import Reduction, SensorStudy, export_state, fit_surrogate, open_dataset
from modescope.core.analysis.sensor_views import first_sensors
from modescope.core.formats.readings import write_readings
from modescope.core.formats.vtk_export import vtk_suffix
from modescope.core.models.sensing.placement import Placer

SIZES = ["sample:channel", "sample:plasma", "paper", "paper-x10", "million"]
T = TypeVar("T")


def api(what: str, step: Callable[[], T]) -> T:
    start = time.perf_counter()
    result = step()
    print(f"API  {what:28}{time.perf_counter() - start:8.3f} s", flush=True)
    return result


def cli(what: str, *arguments: object) -> None:
    run = measure(CLI, *arguments)
    print(f"CLI  {what:28}{run.seconds:8.2f} s {run.gigabytes:6.2f} GB", flush=True)


def time_features(source: str, out: Path, slow: bool) -> None:
    dataset = api("open", lambda: open_dataset(source))
    field, run = next(iter(dataset.fields)), dataset.runs[len(dataset.runs) // 2]
    cli("--help", "--help")
    cli("info", "info", source)
    cli("pod, rank 20", "pod", source, "--field", field, "--rank", 20, "-o", out / "20.h5")
    cli("pod, default rank", "pod", source, "--field", field, "-o", out / "pod.h5")
    cli("convert", "convert", source, "-o", out / "copy")
    reduction = api("reduce all fields", lambda: Reduction.fit(dataset))
    added = run.frame(field, -1) if dataset.mesh.toroidal else dataset.snapshots(run, field)
    api("add a run to one basis", lambda: reduction.pods[field].updated(added))
    api("one rank-k frame", lambda: reduction.reconstruct(run, field, 0, 200))
    surrogate = api("fit surrogate", lambda: fit_surrogate(dataset))
    vtk = out / f"state{vtk_suffix(dataset.mesh)}"
    api(
        "predict, export VTK",
        lambda: export_state(vtk, dataset.mesh, surrogate.predict(run.parameters), "vtk"),
    )
    parameters = [f"--param={name}={value}" for name, value in run.parameters.items()]
    cli("fit surrogate", "fit", source, "-o", out / "surrogate.h5")
    cli("predict --param", "predict", out / "surrogate.h5", *parameters, "-o", out / "p.h5")
    if dataset.mesh.toroidal:
        cli("fit mlp", "fit", source, "--model", "mlp", "-o", out / "mlp.h5")
        return
    study = api("prepare sensors", lambda: SensorStudy(reduction))
    sensors = first_sensors(study)
    live = api("fit live", lambda: study.fit_live(sensors))
    api("estimate and score a run", lambda: study.score(run, study.estimate(live, run)))
    api("place three", lambda: Placer(study, sensors[0]).place(3))
    write_readings(
        out / "log.csv", run.times, study.readings(run, sensors), sensors, dataset.fields
    )
    options = [f"--sensor={sensor}" for sensor in sensors]
    for kind in ("live", "shred") if slow else ("live",):
        cli(f"fit {kind}", "fit", source, "--model", kind, *options, "-o", out / f"{kind}.h5")
    cli(
        "predict --readings",
        "predict",
        out / "live.h5",
        "--readings",
        out / "log.csv",
        "-o",
        out / "r.h5",
    )
    cli("place", "place", source)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=SIZES)
    parser.add_argument("--quick", action="store_true", help="leave out SHRED and the window")
    options = parser.parse_args()
    for size in options.sizes:
        print(f"\n{size}", flush=True)
        with tempfile.TemporaryDirectory() as out:
            time_features(large_input(size), Path(out), not options.quick)
        if not options.quick:
            print(measure(sys.executable, Path(__file__).with_name("window.py"), size).out)


if __name__ == "__main__":
    main()
