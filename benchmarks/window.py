"""How quickly the window starts, and follows real mouse input, at 1366 x 768.

    xvfb-run -a -s "-screen 0 1600x1000x24" python benchmarks/window.py [DATA]

DATA may also be `paper`, `paper-x10` or `million`, which are made on first use. A frame lasts from
the mouse move until its result has been painted. The basis cache starts empty.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def since_launch() -> float:
    return float(time.time() - psutil.Process().create_time() - BOOT_ERROR)


# Process start times are counted from a boot time that is rounded to the second.
BOOT_ERROR = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()


def report(what: str, seconds: list[float]) -> None:
    late = quantiles(seconds, n=20)[-1]
    print(
        f"{what:34}{1e3 * median(seconds):6.1f} ms median {1e3 * late:6.1f} ms at 95%", flush=True
    )


def time_drag(
    user: Any, what: str, widget: Any, path: list[Any], drawn: Callable[[], bool]
) -> None:
    from driver import LEFT
    from PySide6.QtTest import QTest

    user.drag(widget, path[:3], release=False)
    seconds = []
    for point in path[3:]:
        user.pump(0.012)
        start = time.perf_counter()
        user.move(widget, point)
        while not drawn():
            time.sleep(0.0002)
            user.pump()
        user.pump()
        seconds.append(time.perf_counter() - start)
    QTest.mouseRelease(widget, LEFT, pos=path[-1])
    report(what, seconds)


def longest_pause(user: Any, finished: Callable[[], bool]) -> float:
    longest = 0.0
    while not finished():
        start = time.perf_counter()
        time.sleep(0.002)
        user.pump()
        longest = max(longest, time.perf_counter() - start)
    return longest


def time_sliders(user: Any) -> None:
    from driver import slider_path

    panel, window = user.panel("Reconstruction"), user.window
    sliders = {
        "k": window.selection_bar.k,
        "time": window.time_bar.frame,
        "plane": window.time_bar.plane,
    }
    for name, control in sliders.items():
        if control.isVisible():
            user.slide(control.slider, 0.0)
            user.settle()
            steps = min(60, control.slider.maximum() + 1)
            path = slider_path(control.slider, 1.0, steps)
            time_drag(
                user,
                f"{name} slider",
                control.slider,
                path,
                lambda: panel.settled and panel.now.full_text.startswith("This"),
            )


def time_sensors(user: Any) -> None:
    from driver import at, line

    panel = user.panel("Sensors")
    user.settle()
    card, bounds = panel.maps.maps[0], user.state.dataset.mesh.bounds
    for round_ in ("first", "second"):
        end = bounds[0] + (bounds[1] - bounds[0]) * (
            (0.9, 0.5) if round_ == "first" else (0.2, 0.5)
        )
        path = line(at(card, *panel.sensors.sensors[0].position), at(card, *end), 60)
        time_drag(
            user,
            f"sensor, {round_} drag",
            card.view.viewport(),
            path,
            lambda: panel.estimating.current and panel.settled,
        )
        start = time.perf_counter()
        pause = longest_pause(user, lambda: not panel.sensors.training)
        print(
            f"SHRED after the {round_} drag: {time.perf_counter() - start:.1f} s, "
            f"longest pause {1e3 * pause:.0f} ms"
        )
        user.settle()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", default="sample:channel")
    parser.add_argument("--no-sensors", action="store_true")
    options = parser.parse_args()
    from measuring import large_input

    source = large_input(options.data)
    with tempfile.TemporaryDirectory() as home:
        os.environ["MODESCOPE_HOME"] = home
        from modescope.gui.app import start

        _, window = start(source)
        from driver import Driver

        user, state = Driver(window), window.state
        user.pump()
        print(f"{options.data}\nwindow visible after {since_launch():.2f} s")
        docks = window.workspace.docks.values()
        user.wait(lambda: any(map(has_picture, (d.panel for d in docks if d.shown and d.panel))))
        print(f"first picture after {since_launch():.2f} s")
        user.wait(lambda: state.partial_reduction is not None)
        print(f"first spectrum after {since_launch():.2f} s")
        pause = longest_pause(user, lambda: state.reduction is not None)
        print(f"all bases after {since_launch():.2f} s, longest pause {1e3 * pause:.0f} ms")
        user.settle()
        time_sliders(user)
        if window.workspace.docks["Sensors"].offered and not options.no_sensors:
            time_sensors(user)
        print(
            f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB"
        )
        user.close()


def has_picture(panel: Any) -> bool:
    from modescope.gui.parts.field_maps import FieldMap

    return any(each.values is not None for each in panel.findChildren(FieldMap))


if __name__ == "__main__":
    main()
