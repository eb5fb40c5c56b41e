from monkey import Monkey

from modescope.gui.window import MainWindow


def test_random_use(user, scan, tmp_path):
    user.window.hide()
    monkey = Monkey(MainWindow, [scan], tmp_path, seed=1)
    try:
        monkey.user.settle()
        monkey.run(250)
    finally:
        monkey.user.close()
    assert monkey.done["checked an estimate"] and not monkey.problems
