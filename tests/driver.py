"""Drives the window with real mouse and key events; shared by tests, benchmarks and screenshots."""

import time
from unittest.mock import patch

from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog, QStyle, QStyleOptionSlider, QTabBar

LEFT, PLAIN = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier


class Driver:
    def __init__(self, window, size=(1366, 768)):
        self.window, self.state = window, window.state
        self.failures = []
        """Messages of failed jobs. A test that expects one takes it out."""
        self.state.jobs.failed.connect(lambda text, details: self.failures.append(text + details))
        window.resize(*size)
        window.show()
        QTest.qWaitForWindowExposed(window)
        window.activateWindow()

    def close(self):
        self.window.close()
        self.window.deleteLater()
        self.pump()

    def pump(self, seconds=0.0):
        """Run the event loop. Unlike qWait, sleeping lets the workers have the interpreter."""
        end = time.monotonic() + seconds
        while True:
            QApplication.processEvents()
            QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            if time.monotonic() >= end:
                return
            time.sleep(0.002)

    def wait(self, condition, timeout=90):
        end = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < end, "timed out"
            self.pump(0.005)

    def settle(self, timeout=90):
        """Wait until no job runs and every shown panel is drawn."""

        def idle():
            self.pump(0.02)
            panels = self.window.workspace.shown_panels()
            return not self.state.jobs.busy() and all(panel.settled for panel in panels)

        self.wait(lambda: idle() and idle(), timeout)

    def open(self, source):
        self.window.open(str(source))
        self.settle()

    def panel(self, title):
        """Click the panel's tab, and return the panel."""
        dock = self.window.workspace.docks[title]
        if not dock.shown:
            self.click_tab(title)
        self.wait(lambda: dock.panel is not None and dock.panel.settled, 30)
        self.pump(0.02)
        return dock.panel

    def click_tab(self, text):
        for bar in self.window.findChildren(QTabBar):
            for index in range(bar.count()):
                if bar.tabText(index) == text and bar.isVisible() and bar.visibleRegion():
                    return self.click(bar, bar.tabRect(index).center())
        raise AssertionError(f"no tab {text}")

    def click(self, widget, position=None, button=LEFT):
        assert widget.isVisible() and widget.isEnabled()
        QTest.mouseClick(widget, button, PLAIN, position or widget.rect().center())
        self.pump()

    def click_cell(self, table, row, column):
        self.click(table.viewport(), table.visualItemRect(table.item(row, column)).center())

    def pick(self, text):
        """Click an entry of the menu that is open."""
        menu = QApplication.activePopupWidget()
        action = next(action for action in menu.actions() if action.text() == text)
        self.click(menu, menu.actionGeometry(action).center())

    def choose(self, choice, text):
        """Select in a drop-down list with the arrow keys."""
        target = next(i for i in range(choice.count()) if choice.itemText(i).startswith(text))
        for _ in range(abs(steps := target - choice.currentIndex())):
            QTest.keyClick(choice, Qt.Key.Key_Down if steps > 0 else Qt.Key.Key_Up)
        self.pump()

    def drag(self, widget, path, modifiers=PLAIN, each=None, release=True):
        """Press at the first point, move through the rest, calling `each` after every move."""
        # Not QTest.mouseMove: it moves the X pointer, whose late event would end the drag.
        self.pump(0.012)
        self.move(widget, path[0], held=Qt.MouseButton.NoButton)
        QTest.mousePress(widget, LEFT, modifiers, path[0])
        for point in path[1:]:
            self.pump(0.012)  # pyqtgraph drops moves that come faster than 100 a second.
            self.move(widget, point, modifiers)
            if each:
                each()
        if release:
            QTest.mouseRelease(widget, LEFT, modifiers, path[-1])
            self.pump()

    def move(self, widget, point, modifiers=PLAIN, held=LEFT):
        """One step of a drag, up to the repaint."""
        place = QPointF(point), QPointF(widget.mapToGlobal(point))
        event = QMouseEvent(QEvent.Type.MouseMove, *place, Qt.MouseButton.NoButton, held, modifiers)
        QApplication.sendEvent(widget, event)
        for _ in range(3):
            self.pump()

    def drag_on(self, card, start, end, steps=5, **options):
        """Drag between two positions in a plot's own coordinates."""
        self.drag(card.view.viewport(), line(at(card, *start), at(card, *end), steps), **options)

    def slide(self, slider, share, steps=4, **options):
        """Drag a slider's handle to a share of its length."""
        self.drag(slider, slider_path(slider, share, steps), **options)

    def key(self, key, modifiers=PLAIN):
        QTest.keyClick(QApplication.focusWidget() or self.window, key, modifiers)
        self.pump()

    def drop(self, widget, *paths):
        content = QMimeData()
        content.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        how = Qt.DropAction.CopyAction, content, LEFT, PLAIN
        QApplication.sendEvent(widget, QDragEnterEvent(QPointF(widget.rect().center()), *how))
        QApplication.sendEvent(widget, QDropEvent(QPointF(widget.rect().center()), *how))

    def run_script(self):
        """Copy as Python and run it; returns the script's variables."""
        QApplication.clipboard().clear()
        self.window.commands["Copy as Python"].trigger()
        exec(QApplication.clipboard().text(), variables := {})  # noqa: S102
        return variables

    def saving_to(self, path):
        """Answer the file dialog, which on most systems is not Qt's to drive."""
        return patch.object(QFileDialog, "getSaveFileName", return_value=(str(path), ""))


def at(card, x, y):
    """The pixel of a plot's viewport that shows (x, y)."""
    return card.view.mapFromScene(card.plot.vb.mapViewToScene(QPointF(x, y)))


def line(start, end, steps):
    return [start + (end - start) * (step / steps) for step in range(steps + 1)]


def slider_path(slider, share, steps):
    option = QStyleOptionSlider()
    slider.initStyleOption(option)
    control, part = QStyle.ComplexControl.CC_Slider, QStyle.SubControl.SC_SliderHandle
    handle = slider.style().subControlRect(control, option, part, slider).center()
    return line(handle, QPoint(round(share * slider.width()), handle.y()), steps)
