"""The parametric models and their panels at the plasma paper's size: 320 x 240 x 80, seven fields.

    python benchmarks/plasma_speed.py models [DATA]
    xvfb-run -a -s "-screen 0 1600x1000x24" python benchmarks/plasma_speed.py window [DATA]

Without DATA, a synthetic scan of 26 training and 2 test runs (4.8 GB) is made on first use.
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from measuring import CLI, WORK, measure

from modescope.core import fit_mlp, load_model, open_dataset, write_dataset

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def paper_scan() -> str:
    from torus import torus_mesh, torus_scan

    folder = WORK / "plasma-paper"
    if not folder.exists():
        write_dataset(folder, torus_scan(26, 2, 1, torus_mesh(240, 320, 80), lazy=True))
    return str(folder)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_models(source: str, scratch: Path) -> None:
    dataset, path = open_dataset(source), scratch / "surrogate.h5"
    fitted = measure(CLI, "fit", source, "--model", "surrogate", "-o", path)
    print(
        f"surrogate: fit and save {fitted.seconds:.1f} s, {fitted.gigabytes:.2f} GB of memory, "
        f"file {path.stat().st_size / 1e9:.2f} GB"
    )
    parameters = dataset.split("test")[0].parameters
    query = [part for name, value in parameters.items() for part in ("--param", f"{name}={value}")]
    for kind, name in (("h5", "state.h5"), ("vtk", "state.vts")):
        command = CLI, "export", path, *query, "--format", kind, "--overwrite", "-o", scratch / name
        each = sorted(measure(*command).seconds for _ in range(3))
        print(f"export as {kind}, from launch to exit:", *(f"{s:.2f} s" for s in each))

    start = time.perf_counter()
    network = fit_mlp(dataset)
    print(f"mlp: bases, import of torch and all networks {time.perf_counter() - start:.1f} s")
    name = next(iter(dataset.fields))
    for model in (load_model(path), network):
        mean, level = (
            median(seconds(partial(ask, name, parameters)) for _ in range(21))
            for ask in (model.mean, model.fluctuation)
        )
        print(f"{model.kind}: mean map {1e3 * mean:.1f} ms, fluctuation map {1e3 * level:.1f} ms")


def time_window(source: str, scratch: Path) -> None:
    os.environ.setdefault("MODESCOPE_HOME", str(scratch))
    from modescope.gui.app import start

    _, window = start(source)
    from driver import Driver, at, line, slider_path
    from window import time_drag

    user = Driver(window)
    user.wait(lambda: user.state.reduction is not None, 600)

    def show(title: str) -> Any:
        panel = user.panel(title)
        user.settle(600)
        return panel

    def drawn(panel: Any) -> bool:
        return bool(panel.settled and not user.state.jobs.busy())

    def slide(what: str, slider: Any, panel: Any) -> None:
        user.slide(slider, 0.1)
        user.settle()
        time_drag(user, what, slider, slider_path(slider, 1.0, 50), lambda: drawn(panel))

    def drag(what: str, card: Any, handle: Any, by: tuple[int, int], panel: Any) -> None:
        grip = at(card, *handle.pos())
        path = line(grip, grip + type(grip)(*by), 50)
        time_drag(user, what, card.view.viewport(), path, lambda: drawn(panel))
        user.settle()

    panel = show("Profiles")
    slide(f"Profiles, k up to {user.state.rank}", window.selection_bar.k.slider, panel)
    drag("Profiles, the line", panel.maps.maps[0], panel.handles.start, (-20, 55), panel)
    panel = show("Parameters")
    slider = next(iter(panel.controls.rows.values())).slider
    slide("Parameters, slider", slider, panel)
    user.slide(slider, 0.7)
    drag("Parameters, query point", panel.runs.plot, panel.runs.marker, (-70, 50), panel)
    panel = show("Restart")
    slide("Restart, slider", next(iter(panel.controls.rows.values())).slider, panel)
    print(f"Restart, the last state drawn {seconds(user.settle):.2f} s after the drag")
    user.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["models", "window"])
    parser.add_argument("data", nargs="?")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        part = time_models if options.part == "models" else time_window
        part(options.data or paper_scan(), Path(folder))
