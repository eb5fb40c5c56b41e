import shutil
import subprocess
import sys
from unittest.mock import patch

import pytest
from driver import Driver
from PySide6.QtWidgets import QFileDialog

from modescope.core import open_dataset
from modescope.core.project import load_project, save_project
from modescope.gui.state.document import drafts
from modescope.gui.window import MainWindow


@pytest.fixture
def project(user, scan, tmp_path):
    """A saved project beside a copy of the scan, with one split and the view changed."""
    user.open(shutil.copytree(scan, tmp_path / "work/data"))
    user.state.set_splits({"speed_1": "validation"})
    user.settle()
    user.state.set_view(field="flow", k=3, frame=5)
    user.panel("Spectrum")
    with user.saving_to(tmp_path / "work/study"):
        user.window.commands["Save project"].trigger()
    user.settle()
    assert not user.window.isWindowModified() and drafts() == []
    user.open(scan)
    user.panel("Reconstruction")
    return tmp_path / "work/study.modescope"


def is_restored(user):
    view = user.state.view
    return user.state.dataset.run("speed_1").split == "validation" and (
        view.field,
        view.k,
        view.frame,
    ) == ("flow", 3, 5)


def test_project_moves_with_its_data(user, project, tmp_path):
    user.open(project.parent.rename(tmp_path / "elsewhere") / project.name)
    assert is_restored(user) and user.window.workspace.docks["Spectrum"].shown


def test_moved_data_are_relinked(user, project, tmp_path):
    moved = (project.parent / "data").rename(tmp_path / "archive")
    user.open(project)
    assert "no longer at" in user.window.banner.text.text()
    with patch.object(QFileDialog, "getExistingDirectory", return_value=str(moved)):
        user.click(user.window.banner.remedy)
    user.settle()
    assert is_restored(user) and user.window.isWindowModified()


def test_a_kill_during_a_save_leaves_the_old_file_whole(scan, tmp_path):
    path = tmp_path / "study.modescope"
    save_project(path, open_dataset(scan), {"version": "old"})
    script = f"""
import os
from modescope.core import open_dataset
from modescope.core.data.frames import LazyFrames
from modescope.core.project import save_project
work = {{"version": "new", "last": LazyFrames((1, 1), lambda _: os.kill(os.getpid(), 9))}}
save_project({str(path)!r}, open_dataset({str(scan)!r}), work, overwrite=True)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    assert load_project(path)[1] == {"version": "old"}


def test_work_is_offered_after_a_crash(user, scan):
    script = f"""
import os, sys
sys.path[:0] = {sys.path!r}
from driver import Driver
from modescope.core import home
from modescope.gui.app import start
user = Driver(start()[1])
user.open({str(scan)!r})
user.state.set_splits({{"speed_1": "test"}})
user.wait(lambda: list(home.folder("state").glob("*/*.modescope")))
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -9
    later = Driver(MainWindow())
    later.click(later.window.banner.remedy)
    later.settle()
    assert later.state.dataset.run("speed_1").split == "test" and later.window.isWindowModified()
    later.close()


def test_closing_keeps_unsaved_work(user, scan):
    user.open(scan)
    user.state.set_splits({"speed_1": "test"})
    user.window.close()
    assert load_project(drafts()[0])[0].run("speed_1").split == "test"
