"""Random use of the window, checking after each act that nothing stale passes as current.

    xvfb-run -a python tests/monkey.py --actions 5000

It presses whatever is visible and enabled, so a new control is covered without being named here.
"""

import argparse
import faulthandler
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil
from driver import LEFT, Driver, at, line
from helpers import wave_scan
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QDialog,
    QFileDialog,
    QMessageBox,
    QSlider,
    QTabBar,
    QTableWidget,
)

from modescope.core import write_dataset
from modescope.gui.parts.plot_card import PlotCard

_COMMANDS = [
    "Undo",
    "Undo",
    "Redo",
    "Dark theme",
    "Play or pause",
    "Reset zoom",
    "Reset layout",
    "Copy as Python",
    "Save project",
    "One mode less",
    "Next frame",
]


class Monkey:
    def __init__(self, make_window, sources, folder, seed):
        self.make_window, self.sources, self.folder = make_window, [str(s) for s in sources], folder
        self.random, self.done, self.problems = random.Random(seed), Counter(), []
        self.user = None
        self.restart()

    def run(self, count):
        weights = {
            self.restart: 0.3,
            self.open: 1,
            self.press: 20,
            self.tab: 14,
            self.choose: 8,
            self.slide: 10,
            self.cell: 6,
            self.drag_plot: 8,
            self.drag_sensor: 16,
            self.command: 8,
            self.cancel: 3,
            self.rest: 5,
        }
        with ExitStack() as dialogs:
            for owner, name, answer in [
                (
                    QFileDialog,
                    "getSaveFileName",
                    lambda _, __, name, *___: (str(self.folder / Path(name).name), ""),
                ),
                (QFileDialog, "getOpenFileName", lambda *_: ("", "")),
                (QFileDialog, "getExistingDirectory", lambda *_: ""),
                (QMessageBox, "question", lambda *_: QMessageBox.StandardButton.Yes),
                (QDialog, "exec", lambda *_: 0),
            ]:
                dialogs.enter_context(patch.object(owner, name, answer))
            for _ in range(count):
                (act,) = self.random.choices(list(weights), list(weights.values()))
                faulthandler.dump_traceback_later(120, exit=True, file=sys.__stderr__)
                try:
                    act()
                except RuntimeError as error:
                    # Data that finish opening take the widget from under the mouse. The
                    # product's own exceptions never come this way, but through Qt.
                    if "already deleted" not in str(error):
                        raise
                self.done[act.__name__] += 1
                self.tidy()
                self.check()
            faulthandler.cancel_dump_traceback_later()

    def visible(self, kind):
        found = self.user.window.findChildren(kind)
        shown = [w for w in found if w.isVisible() and w.isEnabled() and w.visibleRegion()]
        return self.random.choice(shown) if shown else None

    def point_in(self, widget):
        return QPoint(
            self.random.randint(0, widget.width()), self.random.randint(0, widget.height())
        )

    def restart(self):
        if self.user:
            self.user.close()
        self.user = Driver(self.make_window())
        self.open()
        self.user.wait(lambda: self.user.state.has_data)

    def open(self):
        projects = [str(path) for path in sorted(self.folder.glob("*.modescope"))]
        self.user.window.open(self.random.choice(self.sources + projects[:1]))

    def press(self):
        if (button := self.visible(QAbstractButton)) and not button.objectName().startswith("qt_"):
            QTest.mouseClick(button, LEFT, pos=QPoint(8, button.height() // 2))

    def tab(self):
        if (bar := self.visible(QTabBar)) and bar.count():
            self.user.click(bar, bar.tabRect(self.random.randrange(bar.count())).center())

    def choose(self):
        if choice := self.visible(QComboBox):
            QTest.keyClick(choice, self.random.choice([Qt.Key.Key_Up, Qt.Key.Key_Down]))

    def slide(self):
        if slider := self.visible(QSlider):
            self.user.slide(slider, self.random.random(), steps=2)

    def cell(self):
        if table := self.visible(QTableWidget):
            self.user.click(table.viewport(), self.point_in(table.viewport()))

    def drag_plot(self):
        if card := self.visible(PlotCard):
            view = card.view.viewport()
            self.user.drag(view, line(self.point_in(view), self.point_in(view), 2))

    def drag_sensor(self):
        if self.user.window.workspace.docks["Sensors"].offered and (panel := self.shown("Sensors")):
            if panel.sensors.placed:
                card = self.random.choice(panel.maps.maps)
                start = at(
                    card,
                    *self.user.state.canvas.from_space(
                        self.random.choice(panel.sensors.sensors).position
                    ),
                )
                self.user.drag(card.view.viewport(), line(start, self.point_in(card.view), 3))
        else:
            self.tab()

    def command(self):
        self.user.window.commands[self.random.choice(_COMMANDS)].trigger()

    def cancel(self):
        if self.user.window.status.cancel.isVisible():
            self.user.click(self.user.window.status.cancel)

    def rest(self):
        self.user.pump(self.random.choice([0.05, 0.2, 0.6]))

    def tidy(self):
        """Choose from a menu that has opened, and close any dialog."""
        self.user.pump()
        if menu := QApplication.activePopupWidget():
            entries = [action.text() for action in menu.actions() if action.isEnabled()]
            if entries := [text for text in entries if text and "animation" not in text]:
                self.user.pick(self.random.choice(entries))
            if menu := QApplication.activePopupWidget():
                menu.close()
        for dialog in self.user.window.findChildren(QDialog):
            dialog.close()
        self.user.pump()

    def shown(self, title):
        dock = self.user.window.workspace.docks[title]
        return dock.panel if dock.shown and dock.panel and dock.panel.settled else None

    def check(self):
        state, view = self.user.state, self.user.state.view
        # Refusals with a reason are the product working; anything unexpected is not.
        self.problems += [text for text in self.user.failures if "unexpectedly" in text]
        self.user.failures.clear()
        assert not self.problems, self.problems
        if (panel := self.shown("Reconstruction")) and panel.now.full_text.startswith("This"):
            expected = state.reduction or state.partial_reduction
            values = expected.reconstruct(state.run, view.field, view.frame, view.k, view.plane)
            assert_shows(panel, state.scalar(values))
            self.done["checked a reconstruction"] += 1
        if (panel := self.shown("Sensors")) and panel.maps.maps[1].values is not None:
            outcome, title = panel.estimating.outcome, panel.maps.maps[1].title.full_text
            if "STALE" not in title and outcome.model.kind != "ensemble":
                assert outcome.model.sensors == panel.sensors.sensors and outcome.run is state.run
                assert title.startswith("Live" if outcome.model.kind == "live" else "SHRED")
                values = outcome.estimate.frame(view.field, view.frame)
                assert_shows(panel, state.scalar(values))
                self.done["checked an estimate"] += 1


def assert_shows(panel, values):
    # The last bit depends on how many threads BLAS has at the moment.
    rounding = 1e-6 * np.abs(values).max()
    np.testing.assert_allclose(panel.maps.maps[1].layer.values, values, 0, rounding)


def main():
    from modescope.gui.app import start
    from modescope.gui.memory import Collector
    from modescope.gui.window import MainWindow

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MODESCOPE_HOME"] = scratch
        write_dataset(Path(scratch, "waves"), wave_scan())
        _, first = start()
        first.hide()

        def make_window():
            Collector((window := MainWindow()).state)
            return window

        sources = [Path(scratch, "waves"), "sample:channel", "sample:plasma"]
        monkey, began = Monkey(make_window, sources, Path(scratch), options.seed), time.monotonic()
        report = sys.excepthook
        sys.excepthook = lambda *error: (monkey.problems.append(repr(error[1])), report(*error))
        for tenth in range(1, 11):
            monkey.run(options.actions // 10)
            # Memory is compared in the same situation each time: at rest, on the small scan.
            for _ in range(2):
                monkey.user.open(sources[0])
                monkey.user.pump(0.7)
            print(
                f"{tenth * options.actions // 10} actions, {time.monotonic() - began:.0f} s: "
                f"{psutil.Process().memory_info().rss / 1e6:.0f} MB resident, "
                f"{len(sys.modules)} modules loaded",
                flush=True,
            )
        monkey.user.close()
        print(dict(monkey.done))


if __name__ == "__main__":
    main()
