"""Make the pictures in docs/images, by using the window as the guides describe.

xvfb-run -a -s "-screen 0 1600x1000x24" python benchmarks/screenshots.py
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))


def shoot(user: Any, name: str, settle: bool = True) -> None:
    from PIL import Image

    if settle:
        user.settle(600)
    user.state.told.emit("")
    user.pump(0.4)
    path = ROOT / "docs" / "images" / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    user.window.grab().save(str(path))
    Image.open(path).convert("RGB").save(path, optimize=True)


def channel(user: Any) -> None:
    user.click(user.window.welcome.samples["sample:channel"])
    user.settle()
    user.panel("Spectrum")
    shoot(user, "spectrum")
    panel = user.panel("Sensors")
    user.drag_on(panel.maps.maps[0], panel.sensors.sensors[1].position, (0.088, 0.009))
    shoot(user, "sensors")
    user.click(panel.training.automatic)
    user.click_tab("Place")
    user.click(panel.placement.search)
    user.settle()
    user.click(panel.placement.trace)
    user.click_tab("Key figures")
    user.choose(panel.third, "uncertainty")
    shoot(user, "placement")
    user.click_tab("Ensemble")
    user.click_tab("Histories")
    panel.ensemble.count.setValue(8)
    user.click(panel.ensemble.random)
    user.settle()
    user.click(panel.ensemble.train)
    shoot(user, "ensemble")


def plasma(user: Any) -> None:
    user.window.toggle_theme()
    user.open("sample:plasma")
    for title in ("Reconstruction", "Profiles", "Parameters", "Restart"):
        user.panel(title)
        shoot(user, f"plasma-{title.lower()}")
    user.click(user.panel("Verify").start)
    shoot(user, "plasma-verify")


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["MODESCOPE_HOME"] = home
        from driver import Driver

        from modescope.gui.app import start

        user = Driver(start()[1])
        for guide in sys.argv[1:] or ("channel", "plasma"):
            {"channel": channel, "plasma": plasma}[guide](user)
        user.close()
        sys.exit("\n".join(user.failures) or 0)


if __name__ == "__main__":
    main()
