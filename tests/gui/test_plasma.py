"""The Profiles, Parameters, Restart and Verify panels, driven with the mouse."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from helpers import wave_scan
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from torus import AXIS, torus_mesh, torus_scan

from modescope.core import Dataset, fit_mlp, load_model, open_dataset, write_dataset
from modescope.core.analysis.rank_sweep import sweep_ranks
from modescope.core.models.parametric.network import Recipe
from modescope.core.project import save_project
from modescope.gui.state import parametric

BRIEF = Recipe(steps=60)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("plasma") / "torus"
    write_dataset(path, torus_scan(6, 2, 1, torus_mesh(20, 24, 8)))
    return path


@pytest.fixture(autouse=True)
def brief_training(monkeypatch):
    monkeypatch.setattr(parametric, "fit_mlp", partial(fit_mlp, recipe=BRIEF))
    monkeypatch.setattr(parametric, "sweep_ranks", partial(sweep_ranks, ranks=(1, 5), recipe=BRIEF))


def opened(user, source, title):
    user.open(source)
    panel = user.panel(title)
    user.settle()
    return panel


def curve(plot, name):
    return next(each for each in plot.chart.curves if each.name.startswith(name))


def type_into(user, box, text):
    box.selectAll()
    QTest.keyClicks(box, text)
    QTest.keyClick(box, Qt.Key.Key_Return)
    user.settle()


def run_script(panel):
    names = {}
    exec(panel.script(), names)  # noqa: S102
    return names


def test_profiles_follow_the_rank_and_the_dragged_line(user, folder):
    panel = opened(user, folder, "Profiles")
    names = run_script(panel)
    line, truth = names["line"], names["truth"]
    assert curve(panel.mean_plot, "Simulation").y == pytest.approx(line.sample(truth.mean["n"]))
    predicted = names["model"].mean("n", user.state.run.parameters).value
    assert curve(panel.mean_plot, "Surrogate").y == pytest.approx(line.sample(predicted), rel=1e-4)
    assert curve(panel.level_plot, "Surrogate").band and curve(panel.level_plot, "Paper")
    assert panel.mean_plot.chart.marks[0][0] == pytest.approx(3.6, abs=0.02)
    assert len(curve(panel.length_plot, "Surrogate").x) and panel.table.rowCount() == 3

    levels = []
    for k in (1, 40):
        user.state.set_view(k=k)
        user.settle()
        levels.append(curve(panel.level_plot, "rank k").y.mean())
    assert levels[1] > 2 * levels[0]

    user.drag_on(panel.maps.maps[0], AXIS, (2.5, -0.6))
    user.settle()
    assert panel.feature.profile.ends[0] == pytest.approx((2.5, -0.6), abs=0.06)
    assert panel.mean_plot.chart.x_label.startswith("distance")
    assert len(panel.mean_plot.chart.marks) == 2
    user.state.undo.undo()
    user.settle()
    assert panel.mean_plot.chart.x_label == "R"

    user.state.set_view(field="v_par_e")
    user.choose(panel.source, "Paper")
    user.click(panel.shown["surrogate"], QPoint(6, panel.shown["surrogate"].height() // 2))
    user.settle()
    assert panel.level_plot.chart.y_label == "σ(v_par_e)" and panel.table.rowCount() == 2
    assert panel.maps.maps[0].layer.title.startswith("Paper")


def test_the_prediction_follows_sliders_marker_and_typing(user, folder):
    panel = opened(user, folder, "Parameters")
    feature, rows, seen = panel.feature, panel.controls.rows, []
    start = dict(feature.query)

    def look():
        seen.append(panel.maps.maps[0].values.max())

    user.slide(rows["fuel"].slider, 0.8, each=look)
    assert (np.diff(seen) > 0).all()
    user.state.undo.undo()
    user.settle()
    assert feature.query == start

    user.drag_on(panel.runs.plot, (start["nu"], start["fuel"]), (0.3, 0.45))
    assert (feature.query["nu"], feature.query["fuel"]) == pytest.approx((0.3, 0.45), abs=0.015)
    user.settle()
    assert panel.maps.maps[0].values == pytest.approx(run_script(panel)["estimate"].value, rel=1e-4)

    type_into(user, rows["nu"].box, "1,5")
    assert (
        feature.query["nu"] == 1.5 and "outside the training range" in panel.controls.notice.text()
    )
    type_into(user, rows["nu"].box, "much")
    assert rows["nu"].box.text() == "1.5"
    type_into(user, rows["fuel"].box, "-1e9")
    user.click(panel.runs.suggest)
    user.settle()
    assert feature.space.inside(feature.query) and curve(panel.runs.plot, "suggested")

    user.click_tab("Error against k")
    user.settle()
    user.click(panel.sweep)
    user.settle()
    assert curve(panel.full_plot, "n").x.tolist() == [1, 5]


def test_restart_exports_the_state_on_show_and_refuses_a_broken_one(user, folder, tmp_path):
    panel = opened(user, folder, "Restart")
    checked = []
    user.slide(
        panel.controls.rows["nu"].slider, 0.6, each=lambda: checked.append(panel.table.isEnabled())
    )
    user.settle()
    assert not checked[-1] and panel.table.isEnabled()
    for button, name in ((panel.export.hdf5, "state.h5"), (panel.controls.save, "model.h5")):
        with user.saving_to(tmp_path / name):
            user.click(button)
        user.settle()
    (run,) = open_dataset(tmp_path / "state.h5").runs
    assert (
        run.parameters == panel.feature.query and run.attributes["donor"] in panel.caption.full_text
    )
    again = load_model(tmp_path / "model.h5").predict(run.parameters)
    assert run.read("Te") == pytest.approx(again.read("Te"), rel=1e-4)
    assert run_script(panel)["check"].rows()[0][1] == panel.table.item(0, 1).text()

    type_into(user, panel.controls.rows["fuel"].box, "-1e9")
    assert not panel.export.hdf5.isEnabled() and "nearer" in panel.verdict.text()


def test_models_follow_the_splits_and_choices_survive_in_a_project(user, folder):
    panel = opened(user, folder, "Parameters")
    user.choose(panel.controls.model, "MLP, sin")
    type_into(user, panel.controls.rows["nu"].box, "0.33")
    assert panel.feature.model().angle == "sine-cosine"
    user.state.set_splits({"run_00": "test"})
    user.settle()
    assert "run_00" not in panel.feature.model().space.runs
    restored = parametric.Parametric(user.state, panel.feature.to_tree())
    assert (restored.kind, restored.query["nu"]) == ("mlp", 0.33)

    user.state.set_splits({f"run_0{number}": "test" for number in range(2, 6)})
    user.settle()
    assert "two or more training runs" in panel.controls.notice.text()
    for title in ("Profiles", "Restart"):
        user.panel(title)
        user.settle()


def test_a_transient_vector_field_without_planes(user, tmp_path):
    write_dataset(tmp_path / "waves", wave_scan())
    panel = opened(user, tmp_path / "waves", "Parameters")
    assert not user.window.workspace.docks["Profiles"].offered
    user.state.set_view(field="flow", component=0, frame=7)
    user.settle()
    predicted, _, simulated = (each.values for each in panel.maps.maps)
    assert predicted == pytest.approx(simulated, abs=0.02)
    assert "Against" in panel.captions[0].full_text


def test_a_project_keeps_its_models_until_the_data_change(user, tmp_path, monkeypatch):
    scan, project = torus_scan(4, 1, 1, torus_mesh(10, 12, 4)), tmp_path / "work.modescope"
    write_dataset(tmp_path / "scan", scan)
    feature = opened(user, tmp_path / "scan", "Profiles").feature
    query = feature.query
    before = {kind: feature.model(kind).predict(query).read("n") for kind in ("surrogate", "mlp")}
    user.window.document.save(project)
    user.settle()

    with monkeypatch.context() as patch:
        for name in ("fit_surrogate", "fit_mlp"):
            patch.setattr(parametric, name, None)
        feature = opened(user, project, "Profiles").feature
        for kind, state in before.items():
            assert feature.model(kind).predict(query).read("n") == pytest.approx(state, rel=1e-5)

    doubled = [replace(run, fields={**run.fields, "n": 2 * run.read("n")}) for run in scan.runs]
    write_dataset(tmp_path / "scan", Dataset(scan.mesh, doubled), overwrite=True)
    model = opened(user, project, "Profiles").feature.model()
    assert model.predict(query).read("n") == pytest.approx(2 * before["surrogate"], rel=1e-2)


def test_a_project_that_holds_no_models_has_them_fitted(user, folder, tmp_path):
    choices = {"kind": "mlp", "angle": "sine", "query": {"nu": 0.33}, "ends": [[3, 0], [4, 1]]}
    user.open(folder)
    work = user.state.to_tree() | {"features": {"parametric": choices, "verification": {}}}
    save_project(path := tmp_path / "old.modescope", user.state.dataset, {"state": work})
    feature = opened(user, path, "Parameters").feature
    assert (feature.model().kind, feature.query["nu"]) == ("mlp", 0.33)
    assert feature.profile.line().ends == ((3, 0), (4, 1))


def test_verify_runs_the_solver_and_a_project_keeps_the_result(user, tmp_path, monkeypatch):
    pytest.importorskip("numba")
    from modescope.gui.state import verification
    from modescope.sample_data.edge_solver import states
    from modescope.sample_data.edge_solver.machine import Machine
    from modescope.sample_data.edge_solver.simulation import Simulation

    # The real solver, on a grid coarse enough to take seconds.
    coarse = Machine(cells_r=24, cells_z=32, spacing=15.0, wall_thickness=45.0)
    monkeypatch.setattr(states.is_solver_mesh, "__defaults__", (coarse,))
    monkeypatch.setattr(
        verification, "verify_restart", partial(verification.verify_restart, machine=coarse)
    )
    runs = []
    for nu0, split in ((0.8, "train"), (1.0, "test"), (1.2, "train")):
        simulation = Simulation({"nu0": nu0, "s_n0": 0.3, "s_T0": 0.15}, machine=coarse)
        simulation.advance(50 if split == "train" else 1)
        runs.append(replace(simulation.snapshot(simulation.advance(20), f"nu_{nu0}"), split=split))
    write_dataset(tmp_path / "scan", Dataset(coarse.mesh, runs))
    panel = opened(user, tmp_path / "scan", "Verify")
    user.click(panel.start)
    user.settle(300)
    ((_, result),) = panel.runs.finished
    assert result.parameters == panel.feature.query
    flat, restart = (result.band.excess(each)[1][0] for each in (result.flat, result.restart))
    assert restart < flat / 3
    start = panel.feature.prediction()[0].frame("n", 0).mean()
    assert result.restart.particles[0] == pytest.approx(start, rel=1e-3)

    user.window.document.save(tmp_path / "work.modescope")
    user.settle()
    panel = opened(user, tmp_path / "work.modescope", "Verify")
    assert panel.table.item(0, 5).text() == f"{result.flat_time:.3g}"
    marks = [time for time, _ in panel.plots[1].chart.marks]
    assert marks == [time for time in (result.flat_time, result.restart_time) if time]
