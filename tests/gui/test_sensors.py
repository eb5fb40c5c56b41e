import subprocess
import sys

import numpy as np
import pytest
from driver import at, line
from helpers import stepped_mesh, wave_run
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from scipy.spatial.distance import pdist
from sensing.scans import make

from modescope.core import Dataset, SensorStudy, load_model, open_dataset, write_dataset


@pytest.fixture
def panel(user, scan):
    user.open(scan)
    panel = user.panel("Sensors")
    user.settle()
    user.click(panel.training.automatic)
    user.choose(panel.training.preset, "quick")
    return panel


def positions(panel):
    return np.array([sensor.position for sensor in panel.sensors.sensors])


def title(panel):
    return panel.maps.maps[1].title.full_text


def drag_sensor(user, panel, index, to, **options):
    user.drag_on(panel.maps.maps[1], positions(panel)[index], to, **options)


def type_into(user, table, row, column, text):
    user.click_cell(table, row, column)
    user.key(Qt.Key.Key_F2)
    QTest.keyClicks(table.focusWidget(), text)
    QTest.keyClick(table.focusWidget(), Qt.Key.Key_Return)
    user.settle()


def test_the_estimate_follows_a_drag_which_is_one_undo_step(user, panel):
    before, seen = positions(panel), []

    def look():
        user.wait(lambda: panel.estimating.current and panel.settled)
        seen.append((panel.figures.item(0, 1).text(), panel.maps.maps[1].values.sum()))

    drag_sensor(user, panel, 0, (0.3, 0.1), each=look)
    user.settle()
    assert len(set(seen)) > 2 and title(panel).startswith("Live")
    np.testing.assert_allclose(positions(panel), [(0.3, 0.1), *before[1:]], atol=0.01)
    study, run = SensorStudy(user.state.reduction), user.state.run
    readings = study.readings(run, panel.sensors.sensors, noisy=True)
    expected = study.estimate(study.fit_live(panel.sensors.sensors), run, readings)
    np.testing.assert_allclose(
        panel.maps.maps[1].values, expected.frame("heat", user.state.view.frame)
    )
    error = user.run_script()["outcome"].score["heat"].errors.mean("relative")
    assert panel.figures.item(0, 1).text() == f"{100 * error:.3g}%"
    user.window.commands["Undo"].trigger()
    assert np.array_equal(positions(panel), before) and not user.state.undo.canUndo()


def test_all_sensors_move_together(user, panel):
    before = positions(panel)
    user.drag_on(panel.maps.maps[0], before.mean(axis=0), before.mean(axis=0) - (0.06, 0))
    np.testing.assert_allclose(positions(panel)[2], before[2] - (0.06, 0), atol=0.015)
    drag_sensor(user, panel, 2, before[2], modifiers=Qt.KeyboardModifier.ShiftModifier)
    np.testing.assert_allclose(positions(panel), before, atol=0.03)


def test_no_sensor_lands_in_a_wall(user, panel):
    drag_sensor(user, panel, 0, (0.7, 0.05))
    x, y = positions(panel)[0]
    assert 0.05 < abs(x - 0.7) < 0.15 and user.state.dataset.mesh.contains((x, y))
    type_into(user, panel.training.table, 0, 1, "0,7")
    assert positions(panel)[0, 0] == x and "wall" in user.window.banner.text.text()
    type_into(user, panel.training.table, 0, 1, "1,5")
    assert positions(panel)[0, 0] == 1.5


def test_add_from_the_palette_switch_off_and_delete(user, panel):
    chip, card = panel.training.palette_of_sensors.chips[2], panel.maps.maps[0]
    target = chip.mapFromGlobal(card.view.viewport().mapToGlobal(at(card, 1.5, 0.3)))
    user.drag(chip, line(chip.rect().center(), target, 3))
    user.settle()
    added = panel.sensors.sensors[3]
    assert (added.field, added.component) == ("flow", 1)
    np.testing.assert_allclose(added.position, (1.5, 0.3), atol=0.01)
    table = panel.training.table
    box = table.visualItemRect(table.item(3, 0))
    user.click(table.viewport(), box.topLeft() + QPoint(10, box.height() // 2))
    user.settle()
    assert np.isnan(panel.estimating.outcome.estimate.readings).all(axis=0).tolist() == [0, 0, 0, 1]
    user.click(card.view.viewport(), at(card, *positions(panel)[0]))
    user.key(Qt.Key.Key_Delete)
    assert len(panel.sensors.sensors) == 3 and panel.sensors.sensors[2] == added
    for _ in range(3):
        user.click_cell(table, 0, 1)
        user.click(panel.training.remove)
        user.settle()
    assert "palette" in title(panel) and panel.maps.maps[1].values is None


def test_shred_trains_on_release_is_superseded_goes_stale_and_is_saved(user, panel, tmp_path):
    user.click(panel.training.automatic)
    drag_sensor(user, panel, 0, (0.3, 0.1))
    user.wait(lambda: panel.sensors.losses)
    drag_sensor(
        user, panel, 0, (0.4, 0.3), each=lambda: panel.sensors.dragging and assert_idle(panel)
    )
    user.settle()
    assert title(panel) == "SHRED" and panel.sensors.shred.model.sensors == panel.sensors.sensors
    user.wait(panel.training.loss.content)
    shown = panel.maps.maps[1].values
    user.click_tab("Readings")
    for button, name in ((panel.files.save_model, "m.h5"), (panel.files.save_onnx, "m.onnx")):
        with user.saving_to(tmp_path / name):
            user.click(button)
    with user.saving_to(tmp_path / "work"):
        user.window.commands["Save project"].trigger()
    user.settle()
    assert load_model(tmp_path / "m.h5").kind == "shred" and (tmp_path / "m.onnx").exists()
    user.choose(panel.model, "SHRED only")
    drag_sensor(user, panel, 1, (1.2, 0.1))
    user.click_tab("Layout")
    user.click(panel.training.train)
    assert not panel.sensors.training
    user.settle()
    assert "STALE" in title(panel)
    user.open(tmp_path / "work.modescope")
    panel = user.panel("Sensors")
    user.settle()
    assert title(panel) == "SHRED" and np.array_equal(panel.maps.maps[1].values, shown)
    user.state.set_splits({"speed_1": "test"})
    user.settle()
    assert title(panel).startswith("Live")


def assert_idle(panel):
    assert not panel.sensors.training


def test_closing_during_training_exits_cleanly(scan):
    script = f"""
import sys
sys.path[:0] = {sys.path!r}
from driver import Driver
from PySide6.QtCore import QTimer
from modescope.gui.app import start
application, window = start()
user = Driver(window)
user.open({str(scan)!r})
panel = user.panel("Sensors")
user.settle()
user.click(panel.training.train)
user.wait(lambda: panel.sensors.losses)
QTimer.singleShot(0, window.close)
sys.exit(application.exec() or not panel.sensors.losses)
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, timeout=120, check=False
    )
    assert result.returncode == 0 and b"Traceback" not in result.stderr, result.stderr


def test_placement_keeps_to_the_zone_and_the_pins(user, panel):
    table, pinned = panel.training.table, panel.sensors.sensors[0]
    table.item(0, 4).setCheckState(Qt.CheckState.Checked)
    user.click_tab("Place")
    user.click(panel.placement.draw_zone)
    user.drag_on(panel.maps.maps[0], (1.2, 0.05), (1.6, 0.35))
    user.click(panel.placement.search)
    user.settle()
    assert panel.sensors.sensors[0] == pinned
    assert (abs(positions(panel)[1:] - (1.4, 0.2)) < (0.21, 0.16)).all()
    assert "%" in panel.placement.result.text()
    user.click(panel.placement.trace)
    user.settle()
    assert panel.placement.curve.content().curves[0].x[-1] == 8
    drag_sensor(user, panel, 1, (1.5, 0.2), release=False)
    user.wait(lambda: panel.placing.help and panel.settled)
    allowed = np.isfinite(panel.maps.maps[0].values)
    assert allowed.any() and (abs(user.state.dataset.mesh.centres[allowed, 0] - 1.4) < 0.21).all()
    QTest.mouseRelease(panel.maps.maps[1].view.viewport(), Qt.MouseButton.LeftButton)


def test_ensemble_is_ranked_and_a_click_selects_a_member(user, panel):
    user.click_tab("Ensemble")
    page = panel.ensemble
    page.count.setValue(2)
    user.click(page.random)
    user.settle()
    assert len(page.dots.points()) == 6
    user.click(page.train)
    user.choose(panel.third, "uncertainty")
    user.settle()
    assert title(panel) == "Mean of 2 SHREDs (6 sensors)" and page.table.rowCount() == 2
    assert panel.maps.maps[2].values.max() > 0
    user.click_cell(page.table, 1, 0)
    user.settle()
    group = panel.estimating.members.groups[int(page.table.item(1, 0).text()) - 1]
    assert title(panel) == "SHRED" and panel.sensors.sensors == group
    again = user.run_script()["outcome"].estimate.frame("heat", user.state.view.frame)
    np.testing.assert_allclose(again, panel.maps.maps[1].values, atol=1e-3)


def test_dropped_readings_give_fields_and_flags(user, panel, tmp_path):
    run = user.state.run
    readings = panel.sensors.study.readings(run, panel.sensors.sensors)

    def drop(values):
        rows = [
            ";".join(f"{v:.6f}" for v in (t, *row))
            for t, row in zip(run.times, values, strict=True)
        ]
        text = "Rig 4\n\ntime;heat1;heat2;heat3\n" + "\n".join(rows).replace(".", ",")
        (tmp_path / "log.csv").write_text(text)
        user.drop(panel, tmp_path / "log.csv")
        user.settle()

    drop(readings)
    assert panel.maps.maps[0].values is None and panel.maps.maps[2].values.min() > 0
    assert abs(panel.maps.maps[1].values - run.frame("heat", -1)).mean() < 1.5
    np.testing.assert_allclose(
        user.run_script()["outcome"].estimate.frame("heat", -1),
        panel.maps.maps[1].values,
        rtol=1e-6,
    )
    solid = user.panel("3-D")
    user.choose(solid.source, "Sensor estimate")
    with user.saving_to(tmp_path / "state.h5"):
        user.click(solid.export.hdf5)
    user.settle()
    exported = open_dataset(tmp_path / "state.h5").runs[0].frame("heat", -1)
    np.testing.assert_allclose(exported, panel.maps.maps[1].values, rtol=1e-6)
    user.panel("Sensors")
    drop(readings - 273.15)
    assert panel.status.full_text.startswith("⚠")


@pytest.mark.parametrize("offset", [(6, 0), (-4, 5), (0, -6)])
def test_a_marker_is_grabbed_anywhere_on_its_disc(user, panel, offset):
    card, before = panel.maps.maps[1], positions(panel)[0]
    start = at(card, *before) + QPoint(*offset)
    user.drag(card.view.viewport(), line(start, start + QPoint(20, 0), 2))
    assert positions(panel)[0][0] > before[0] + 0.05


def test_a_steady_scan_gets_sensors_and_a_table_of_key_figures(user, tmp_path):
    write_dataset(tmp_path / "steady", make("steady"))
    user.open(tmp_path / "steady")
    panel = user.panel("Sensors")
    user.settle()
    user.click(panel.training.automatic)
    drag_sensor(user, panel, 2, (0.9, 0.3))
    user.settle()
    table, speed = panel.histories.steady, user.state.run.parameters["speed"]
    assert table.isVisible() and table.item(0, 1).text() == f"{speed:.3g}"
    assert float(table.item(0, 0).text().split()[2]) == pytest.approx(speed, abs=0.03)
    assert abs(panel.maps.maps[2].values).max() < 0.1 * np.ptp(panel.maps.maps[0].values)


def test_the_readout_and_the_uncertainty_follow_the_frame(user, panel):
    card = panel.maps.maps[0]
    user.choose(panel.third, "uncertainty")
    user.move(card.view.viewport(), at(card, 1.21, 0.31), held=Qt.MouseButton.NoButton)
    user.state.set_view(frame=3)
    user.settle()
    truth = user.state.run.frame("heat", 3)[user.state.dataset.mesh.nearest((1.21, 0.31))]
    assert f"{truth:.6g}" in user.window.status.remark.full_text
    expected = panel.estimating.outcome.estimate.std("heat", 3)
    np.testing.assert_array_equal(panel.maps.maps[2].values, expected)


def test_placement_keeps_each_kind_of_sensor_and_keeps_them_apart(user, panel):
    user.click(panel.training.palette_of_sensors.chips[2])
    user.click_tab("Place")
    user.settle()
    before = positions(panel)
    user.click(panel.placement.search)
    user.settle()
    kinds = [(sensor.field, sensor.component) for sensor in panel.sensors.sensors]
    assert kinds == [("heat", None)] * 3 + [("flow", 1)] and (positions(panel) != before).any()
    assert pdist(positions(panel)).min() >= float(panel.placement.spacing.text()) > 0


@pytest.mark.parametrize("field", ["heat", "flow"])
def test_a_drag_on_a_fine_mesh_draws_the_same_picture_from_fewer_cells(user, tmp_path, field):
    mesh = stepped_mesh(1000, 250)
    runs = [wave_run(mesh, speed, frames=3) for speed in (0.5, 0.6, 0.7, 0.8)]
    write_dataset(tmp_path / "fine", Dataset(mesh, runs))
    user.open(tmp_path / "fine")
    panel = user.panel("Sensors")
    user.choose(user.window.selection_bar.field, field)
    user.click(panel.training.automatic)
    user.settle()
    drag_sensor(user, panel, 0, (0.3, 0.1), each=user.settle, release=False)
    estimate = panel.maps.maps[1]
    picture, computed = estimate.image.image.copy(), np.isfinite(estimate.values).mean()
    QTest.mouseRelease(estimate.view.viewport(), Qt.MouseButton.LeftButton)
    user.settle()
    assert computed < 0.4 and np.isfinite(estimate.values).all()
    assert np.abs(picture.astype(int) - estimate.image.image).max() <= 1


def test_markers_keep_to_their_places_in_a_zoom_and_hide_outside_it(user, panel):
    card, discs = panel.maps.maps[1], [each[1] for each in panel.markers.discs]
    x, y = positions(panel)[0]
    card.plot.vb.setRange(xRange=(x - 0.05, x + 0.15), yRange=(y - 0.02, y + 0.01))
    user.pump(0.2)
    assert [disc.isVisible() for disc in discs] == [True, False, False]
    assert (card.view.mapFromScene(discs[0].scenePos()) - at(card, x, y)).manhattanLength() <= 1
