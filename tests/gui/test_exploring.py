import csv
import threading
from dataclasses import replace

import numpy as np
import pytest
import pyvista
from driver import at
from helpers import wave_scan
from PIL import Image
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog

from modescope.core import Dataset, Reduction, open_dataset, write_dataset
from modescope.core.figures.printing import save_figure
from modescope.gui.parts import viewer3d


@pytest.fixture
def panel(user, scan):
    user.open(scan)
    return user.panel("Reconstruction")


def right_click(user, card, entry):
    card.menu().popup(card.mapToGlobal(card.rect().center()))
    user.pick(entry)


def test_empty_window_opens_a_sample_that_fits_a_small_screen(user):
    user.click(user.window.welcome.samples["sample:channel"])
    user.settle()
    assert len(user.state.dataset.runs) == 19
    for title, dock in user.window.workspace.docks.items():
        if dock.offered:
            user.panel(title)
            user.settle()
    assert (user.window.width(), user.window.height()) == (1366, 768)


def test_drop_opens_data(user, scan):
    user.drop(user.window, scan)
    user.settle()
    assert user.state.dataset.source == str(scan)


def test_sliders_show_the_rank_k_projection(user, panel):
    user.slide(user.window.time_bar.frame.slider, 0.1)
    user.slide(user.window.selection_bar.k.slider, 0)
    user.key(Qt.Key.Key_BracketRight)
    user.settle()
    state, (truth, estimate, error) = user.state, (each.values for each in panel.maps.maps)
    assert state.view.k == 2 and state.view.frame < 6
    rows = np.concatenate([run.load("heat") for run in state.dataset.split("train")]).astype(float)
    mean, roots = rows.mean(axis=0), np.sqrt(state.dataset.mesh.volumes)
    modes = np.linalg.svd((rows - mean) * roots, full_matrices=False)[2][:2]
    assert np.array_equal(truth, state.run.frame("heat", state.view.frame))
    np.testing.assert_allclose(
        estimate, mean + (truth - mean) * roots @ modes.T @ modes / roots, atol=0.01
    )
    np.testing.assert_allclose(error, estimate - truth)
    assert f"{user.run_script()['errors'].mean('physical'):.3g} K" in panel.overall.full_text


def test_vector_component_and_readout(user, panel):
    user.choose(user.window.selection_bar.field, "flow")
    user.choose(user.window.selection_bar.component, "flow_y")
    user.settle()
    card, cell = panel.maps.maps[0], user.state.dataset.mesh.nearest((1.22, 0.24))
    for position in ((1, 0.1), user.state.dataset.mesh.centres[cell]):
        QTest.mouseMove(card.view.viewport(), at(card, *position))
        user.pump(0.05)
    value = user.state.run.frame("flow", user.state.view.frame)[cell, 1]
    assert f"cell {cell} " in user.window.status.remark.full_text
    assert f"flow_y [m/s] = {value:.6g}" in user.window.status.remark.full_text


def test_maps_zoom_together_and_keep_their_zoom(user, panel):
    card, whole = panel.maps.maps[2], panel.maps.maps[0].plot.vb.viewRect()
    point = QPointF(at(card, 1, 0.2))
    buttons = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
    wheel = QWheelEvent(
        point, card.view.mapToGlobal(point), QPoint(), QPoint(0, 480), *buttons, False
    )
    QApplication.sendEvent(card.view.viewport(), wheel)
    user.click_cell(user.panel("Data").runs, 0, 0)
    user.settle()
    assert user.state.view.run == "speed_0.5"
    assert panel.maps.maps[0].plot.vb.viewRect().width() < whole.width() / 2
    user.key(Qt.Key.Key_R)
    assert panel.maps.maps[0].plot.vb.viewRect().width() == pytest.approx(whole.width(), rel=0.02)


def test_play_advances_with_colours_held_still(user, panel):
    scale, start = panel.maps.maps[0].layer.scale, user.state.view.frame
    user.click(user.window.time_bar.play)
    user.wait(lambda: user.state.view.frame >= start + 3)
    user.click(user.window.time_bar.play)
    assert panel.maps.maps[0].layer.scale == scale


def test_colour_limits_are_shared(user, panel):
    right_click(user, panel.maps.maps[1], "Colour scale…")
    dialog = panel.findChild(QDialog)
    dialog.high.selectAll()
    QTest.keyClicks(dialog.high, "700,5")
    user.settle()
    assert [each.bar.axis.range[1] for each in panel.maps.maps[:2]] == [700.5, 700.5]


def test_dragging_the_marker_sets_k(user, scan):
    user.open(scan)
    spectrum = user.panel("Spectrum")
    plot, k = spectrum.decays["cumulative"], user.state.view.k
    user.drag_on(plot, (k, 0.8), (100, 0.8))
    assert abs(user.state.view.k - 100) <= 1
    user.click(spectrum.suggestion)
    assert user.state.view.k == k == 4
    assert np.array_equal(user.run_script()["pod"].modes_, user.state.reduction.pods["heat"].modes_)
    user.click_tab("Modes")
    QTest.keyClick(spectrum.mode.slider, Qt.Key.Key_Right)
    user.settle()
    assert np.array_equal(
        spectrum.shapes.maps[0].values, user.state.reduction.pods["heat"].modes_[1]
    )


def test_editing_a_split_refits_and_can_be_undone(user, panel):
    data, before = user.panel("Data"), user.state.reduction.pods["heat"].n_snapshots_
    user.click_cell(data.runs, 0, 1)
    user.pick("test")
    assert user.state.reduction is None
    user.settle()
    assert user.state.reduction.pods["heat"].n_snapshots_ == before - 30
    user.window.commands["Undo"].trigger()
    user.settle()
    assert user.state.reduction.pods["heat"].n_snapshots_ == before


def test_a_failed_worker_is_shown_and_the_window_goes_on(user, scan, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Reduction, "fit", lambda *_, **__: 1 / 0)
        user.open(scan)
    assert "ZeroDivisionError" in user.failures.pop()
    assert user.window.banner.isVisible() and user.window.banner.more.isVisible()
    user.click(user.panel("Data").compute)
    user.settle()
    assert user.panel("Reconstruction").maps.maps[1].values is not None


def test_a_newer_job_supersedes_and_cancel_delivers_nothing(user):
    gate, results = threading.Event(), []
    user.state.jobs.submit("job", lambda _: gate.wait() and "old", results.append)
    user.state.jobs.submit("job", lambda _: "new", results.append)
    user.state.jobs.submit("other", lambda _: gate.wait(), results.append, label="Waiting")
    user.wait(user.window.status.cancel.isVisible)
    user.click(user.window.status.cancel)
    gate.set()
    user.settle()
    assert results == ["new"]


def test_3d_view_follows_the_frame(user, scan, opengl, tmp_path):
    user.open(scan)
    viewer = user.panel("3-D").viewer
    user.settle()
    pictures = []
    for share in (0, 1):
        user.slide(user.window.time_bar.frame.slider, share)
        user.settle()
        pictures.append(viewer.plotter.screenshot().astype(int))
    assert (abs(pictures[0] - pictures[1]).max(axis=2) > 20).mean() > 0.02
    with user.saving_to(tmp_path / "view.png"):
        right_click(user, viewer.key, "Save figure…")
    user.settle()
    assert np.ptp(np.array(Image.open(tmp_path / "view.png"))[:300, :, :3], axis=2).max() > 50


def test_export_works_without_opengl(user, scan, tmp_path, monkeypatch):
    monkeypatch.setattr(viewer3d, "opengl_works", lambda: False)
    user.open(scan)
    solid = user.panel("3-D")
    assert "OpenGL" in solid.viewer.notice.text() and solid.viewer.notice.isVisible()
    for button, name in ((solid.export.vtk, "state.vtu"), (solid.export.hdf5, "state.h5")):
        with user.saving_to(tmp_path / name):
            user.click(button)
        user.settle()
    truth = user.state.run.frame("heat", user.state.view.frame)
    assert np.array_equal(pyvista.read(tmp_path / "state.vtu")["heat"], truth)
    assert np.array_equal(open_dataset(tmp_path / "state.h5").runs[0].frame("heat", -1), truth)


def test_plots_are_saved_with_names_as_text(user, tmp_path):
    scan, name = wave_scan(runs=3, frames=4), "=$a_$<b>"
    write_dataset(
        tmp_path / "odd",
        Dataset(scan.mesh, [replace(run, fields={name: run.fields["heat"]}) for run in scan.runs]),
    )
    user.open(tmp_path / "odd")
    for title, entry, file in [
        ("Reconstruction", "Save figure…", "maps.pdf"),
        ("Reconstruction", "Save numbers…", "maps.csv"),
        ("Reconstruction", "Save animation…", "maps.gif"),
        ("Spectrum", "Save figure…", "decay.svg"),
        ("Spectrum", "Save numbers…", "decay.csv"),
    ]:
        panel = user.panel(title)
        with user.saving_to(tmp_path / file):
            right_click(
                user, panel.decays["values"] if title == "Spectrum" else panel.maps.maps[0], entry
            )
        user.settle()
    assert (tmp_path / "maps.pdf").read_bytes().startswith(b"%PDF")
    assert Image.open(tmp_path / "maps.gif").n_frames == 4
    assert "=$a_$&lt;b&gt;" in (tmp_path / "decay.svg").read_text()
    truth = np.loadtxt(tmp_path / "maps.csv", np.float32, delimiter=",", skiprows=1)[:, 2]
    assert np.array_equal(truth, user.state.truth_snapshot())
    with (tmp_path / "decay.csv").open(encoding="utf-8-sig") as stream:
        header, _, second, *_ = csv.reader(stream)
    values = user.state.reduction.pods[name].singular_values_
    assert header[1].startswith("'=") and float(second[1]) == values[1] / values[0]


def test_markers_that_touch_share_a_label(panel, tmp_path):
    panel.maps.markers = [("T1", 1.0, 0.3), ("T2", 0.3, 0.3), ("T3", 1.02, 0.31)]
    save_figure(tmp_path / "maps.svg", panel.maps.content())
    drawing = (tmp_path / "maps.svg").read_text()
    assert ">T1, T3<" in drawing and ">T2<" in drawing


def test_the_readout_goes_with_the_pointer(user, panel):
    card = panel.maps.maps[0]
    user.move(card.view.viewport(), at(card, 1.5, 0.2), held=Qt.MouseButton.NoButton)
    assert "cell" in user.window.status.remark.full_text
    QApplication.sendEvent(panel.maps, QEvent(QEvent.Type.Leave))
    assert user.window.status.remark.full_text == ""


def test_the_spectrum_shows_only_what_the_data_hold(user, tmp_path):
    for frames in (1, 60):
        write_dataset(folder := tmp_path / str(frames), wave_scan(runs=1, frames=frames))
        user.open(folder)
        spectrum = user.panel("Spectrum")
        chart = spectrum.decays["values"].content()
        # Two travelling harmonics have four modes, of the 60 that are computed.
        assert chart is None if frames == 1 else 4 < chart.x_range[1] < 20


def test_a_volume_opens_at_the_slice(user, opengl, tmp_path):
    x, y, z = (np.arange(count) + 0.5 for count in (10, 6, 5))
    heat = np.random.default_rng(0).random((2, 10, 6, 5))
    volume = Dataset.from_arrays({"T": heat}, x=x, y=y, z=z, times=[0, 1], axes="time,x,y,z")
    write_dataset(tmp_path / "volume", volume)
    user.open(tmp_path / "volume")
    viewer = user.panel("3-D").viewer
    user.settle()
    assert viewer.surface.faces.bounds == pytest.approx((0, 10, 0, 6, 0, 3))
    user.choose(user.window.time_bar.axis, "across x")
    user.slide(user.window.time_bar.cut, 0.25)
    user.settle()
    assert viewer.surface.faces.bounds == pytest.approx((2, 10, 0, 6, 0, 5))
    shown = user.state.truth_snapshot()[viewer.surface.source]
    np.testing.assert_allclose(viewer.surface.faces.cell_data["value"], shown, rtol=1e-6)


def test_no_job_outlives_the_data_that_it_was_for(user, scan):
    user.open(scan)
    state, delivered = user.state, []

    def ask_again():
        state.jobs.submit("second", lambda _: 2, delivered.append)

    state.jobs.submit("first", lambda _: 1, delivered.append, stopped=ask_again)
    state.adopt(state.dataset, state.canvas)
    user.settle()
    assert delivered == []
