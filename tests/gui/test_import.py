import shutil
import threading
from dataclasses import replace
from unittest.mock import patch

import h5py
import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QFileDialog
from solver_files import contents, unpack_openfoam

from modescope.core import open_dataset
from modescope.core.formats import native
from modescope.gui.importer.dialog import ImportDialog
from modescope.gui.parts.export_dialog import ExportDialog
from modescope.gui.parts.exporting import ExportButtons


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return unpack_openfoam(tmp_path_factory.mktemp("openfoam"))


@pytest.fixture
def runs(cases, tmp_path):
    for name, case in (("B0_0.06", "ascii"), ("B0_0.1", "killed"), ("B0_0.3", "decomposed")):
        shutil.copytree(cases / case, tmp_path / "scan" / name)
    return tmp_path / "scan"


def drop(user, *paths):
    user.drop(user.window, *paths)
    user.settle()
    return user.window.findChild(ImportDialog)


def type_into(user, edit, text):
    QTest.keyClick(edit, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    QTest.keyClicks(edit, str(text))
    QTest.keyClick(edit, Qt.Key.Key_Return)
    user.settle()


def tick(user, view, item):
    box = view.visualItemRect(item)
    user.click(view.viewport(), QPoint(box.left() + 9, box.center().y()))
    user.settle()


def correct(user, table, row, column, text):
    user.click_cell(table, row, column)
    centre = table.visualItemRect(table.item(row, column)).center()
    QTest.mouseDClick(table.viewport(), Qt.MouseButton.LeftButton, pos=centre)
    type_into(user, table.viewport().focusWidget(), text)


def test_a_dropped_scan_is_corrected_imported_and_opened(user, runs):
    before, dialog = contents(runs), drop(user, runs)
    table = dialog.runs.table
    assert dialog.heading.full_text == "OpenFOAM: 3 runs, 870 cells in 2-D"
    assert [table.item(row, 1).text() for row in range(3)] == ["0.06", "0.1", "0.3"]
    assert "lacks T" in table.item(1, 4).text() and "T [K]" in dialog.caption.full_text
    correct(user, table, 2, 1, "abc")
    assert "not a number" in dialog.message.text() and table.item(2, 1).text() == "0.3"
    correct(user, table, 2, 1, "0,35")
    type_into(user, dialog.settings.density, 9806)
    user.click(dialog.settings.hydrostatic, QPoint(8, 8))
    type_into(user, dialog.settings.last, 2)
    tick(user, dialog.fields, dialog.fields.item(1))
    assert not dialog.in_place.isEnabled()
    user.click(dialog.go)
    user.settle()
    dataset = user.state.dataset
    assert dataset.source == str(runs.with_name("scan-modescope"))
    assert dataset.parameters().ravel().tolist() == [0.06, 0.1, 0.35]
    assert {name: info.units for name, info in dataset.fields.items()} == {"T": "K", "p": "Pa"}
    assert [run.times.tolist() for run in dataset.runs[:2]] == [[0.5, 0.75], [0.25, 0.5]]
    assert user.window.findChild(ImportDialog) is None and contents(runs) == before


def test_a_faulty_run_is_named_and_can_be_left_out(user, runs):
    (runs / "B0_0.06" / "0.25" / "U").unlink()
    dialog = drop(user, *runs.iterdir())
    assert "lacks the field U at time 0.25" in dialog.message.text() and not dialog.go.isEnabled()
    tick(user, dialog.runs.table, dialog.runs.table.item(0, 0))
    assert [run.name for run in dialog.dataset.runs] == ["B0_0.1", "B0_0.3"]
    tick(user, dialog.runs.table, dialog.runs.table.item(0, 0))
    assert not dialog.go.isEnabled()


def test_parameters_from_a_table_and_from_the_inputs(user, runs, tmp_path):
    (table := tmp_path / "runs.csv").write_text("run;Ha\nB0_0.06;1,5\nB0_0.1;2\nB0_0.3;3\n")
    dialog = drop(user, runs)
    with patch.object(QFileDialog, "getOpenFileName", return_value=(str(table), "")):
        user.click(dialog.runs.load)
    user.settle()
    QTimer.singleShot(50, lambda: user.pick("B0"))
    user.click(dialog.runs.choose)
    user.wait(lambda: QApplication.activePopupWidget() is None)
    user.settle()
    assert dialog.dataset.runs[0].parameters == {"Ha": 1.5, "B0": 0.06}


def test_doubtful_axes_are_mapped(user, tmp_path):
    values = np.random.default_rng(0).random((3, 5, 5))
    np.savez(tmp_path / "square.npz", x=np.arange(5), y=np.arange(5), t=[0, 1, 2], n=values)
    dialog = drop(user, tmp_path / "square.npz")
    assert dialog.axes.confirm.isVisible() and not dialog.go.isEnabled()
    np.testing.assert_array_equal(dialog.thumbnail.shown.values, values[-1].T.ravel())
    type_into(user, dialog.axes.boxes["n"].lineEdit(), "time,x,q")
    assert "does not fit" in dialog.message.text()
    type_into(user, dialog.axes.boxes["n"].lineEdit(), "time,x,y")
    user.click(dialog.go)
    user.settle()
    np.testing.assert_array_equal(user.state.dataset.runs[0].read("n"), values.reshape(3, 25))


def test_cancel_leaves_nothing_and_the_source_opens_in_place(user, runs, tmp_path):
    dialog, release, write = drop(user, runs), threading.Event(), native.write_mesh
    with patch.object(native, "write_mesh", lambda *given: (release.wait(9), write(*given))):
        user.click(dialog.go)
        user.click(dialog.cancel)
        release.set()
        user.settle()
    assert "Nothing was written" in dialog.message.text()
    assert {path.name for path in tmp_path.iterdir()} <= {"scan", "home"}
    user.click(dialog.in_place)
    user.settle()
    assert user.state.dataset.source == str(runs)


def test_a_restart_is_exported_into_a_copy_of_the_template(user, cases, tmp_path):
    user.window.document.open(str(cases / "binary"))
    user.settle()
    run = replace(user.state.dataset.runs[0], parameters={"Prt": 2})
    buttons = ExportButtons(user.state, lambda: (run, 2))
    user.window.statusBar().addWidget(buttons)
    user.pump(0.02)
    user.click(buttons.restart)
    dialog = user.window.findChild(ExportDialog)
    user.choose(dialog.format, "GBS")
    assert "No GBS run has confirmed" in dialog.remark.text()
    user.choose(dialog.format, "OpenFOAM")
    user.click(dialog.go)
    assert "Choose the template" in dialog.message.text()
    type_into(user, dialog.template.edit, cases / "ascii")
    type_into(user, dialog.output.edit, tmp_path / "restart")
    for expected in ("Written: T, U, p_rgh", "already exists"):
        user.click(dialog.go)
        user.settle()
        assert expected in dialog.message.text()
        assert ("the template has 1" in dialog.mismatch.text()) == ("Written" in expected)
    written = open_dataset(tmp_path / "restart").runs[0]
    np.testing.assert_array_equal(written.frame("T", 0), run.frame("T", 2))


def test_a_run_with_nan_is_left_out_from_the_banner(user, scan, tmp_path):
    shutil.copytree(scan, folder := tmp_path / "scan")
    with h5py.File(folder / "speed_0.75.h5", "r+") as file:
        file["fields/heat"][3, 5] = np.nan
    user.open(folder)
    assert "run speed_0.75 holds NaN" in user.failures.pop()
    user.click(user.window.banner.remedy)
    user.settle()
    user.click(user.window.findChild(ImportDialog).go)
    user.settle()
    names = [run.name for run in user.state.reduction.dataset.runs]
    assert len(names) == 8 and "speed_0.75" not in names


def test_import_takes_what_was_typed_just_before(user, runs):
    shutil.copytree(runs / "B0_0.06", runs / "base", ignore=shutil.ignore_patterns("0.*"))
    dialog = drop(user, runs)
    assert "Never ran" in dialog.runs.table.item(3, 4).text()
    assert not dialog.runs.table.item(0, 4).text() and "never" not in dialog.message.text()
    user.click(dialog.settings.density)
    QTest.keyClicks(dialog.settings.density, "9806")
    user.click(dialog.go)
    user.settle()
    assert user.state.dataset.fields["p_rgh"].units == "Pa"
