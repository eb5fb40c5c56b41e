"""The embedded PyVista view, or the reason why there is none."""

import os
from functools import cache
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QOffscreenSurface, QOpenGLContext, QPixmap
from PySide6.QtWidgets import QWidget

from modescope.core.analysis.canvas import Canvas
from modescope.core.analysis.surfaces import Surface, first_view, outer_surface
from modescope.core.figures.charts import Layer, Picture, Scale
from modescope.gui.parts.colours import ColourBar, colour_table
from modescope.gui.parts.plot_card import PlotCard
from modescope.gui.parts.widgets import Label, column
from modescope.gui.state.state import State

NO_OPENGL = (
    "The 3-D view needs OpenGL 3.2, which this display does not offer. On Linux, Mesa's software "
    "driver (libgl1-mesa-dri) is enough.\nEverything else works, export included."
)


@cache
def opengl_works() -> bool:
    """Try before making an OpenGL widget: without a driver, one turns the whole window black."""
    if QGuiApplication.platformName() in ("offscreen", "minimal"):
        return False
    context, surface = QOpenGLContext(), QOffscreenSurface()
    surface.create()
    if not (context.create() and context.makeCurrent(surface)):
        return False
    version = context.format().majorVersion(), context.format().minorVersion()
    context.doneCurrent()
    return version >= (3, 2)


def _prepare(canvas: Canvas) -> Surface:
    os.environ.setdefault("QT_API", "pyside6")
    import pyvistaqt  # noqa: F401  The import takes a second, which the worker spends.

    return outer_surface(canvas.mesh, canvas)


class _ColourKey(PlotCard):
    """The colour bar under the view, with the menu that saves both."""

    has_numbers = False

    def __init__(self, viewer: "Viewer3D") -> None:
        super().__init__(viewer.state)
        self._viewer = viewer
        self.scale: Scale | None = None
        self.bar = ColourBar(self.plot, below=True)
        self.title.say("Drag to turn, wheel to zoom", "note")
        for side in ("left", "bottom"):
            self.plot.hideAxis(side)
        self.plot.vb.setFixedHeight(0)
        self.plot.setContentsMargins(120, 0, 120, 0)
        self.setFixedHeight(88)
        self.restyle()

    def restyle(self) -> None:
        super().restyle()
        self.style_axis(self.bar.axis)

    def content(self) -> Picture | None:
        if self.scale is None or (plotter := self._viewer.plotter) is None:
            return None
        plotter.set_background("white")
        pixels = np.array(plotter.screenshot())
        plotter.set_background(self.state.theme.base)
        return Picture(pixels, self.scale)

    def picture(self) -> QPixmap:
        return self._viewer.grab()

    def reset_view(self) -> None:
        self._viewer.reset_view()


class Viewer3D(QWidget):
    """Colours the outer surface of the mesh. A layer's values are a frame, with all its planes."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.state = state
        self.plotter: Any = None
        self.surface: Surface | None = None
        self._layer: Layer | None = None
        self._actor: Any = None
        self.key = _ColourKey(self)
        self.key.hide()
        self._scale: Scale | None = None
        self._theme: object = None
        self.notice = Label("Loading the 3-D view…" if opengl_works() else NO_OPENGL, "note", True)
        self.notice.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._box = column((self.notice, 1), self.key)
        self._box.setSpacing(0)
        self.setLayout(self._box)
        state.theme_changed.connect(self._render)
        self._canvas: Canvas | None = None
        self._follow_slice()

    def draw(self, layer: Layer) -> None:
        self._layer = layer
        self._follow_slice()
        self._render()

    def reset_view(self) -> None:
        if self.plotter is None or self.surface is None:
            return
        from pyvista import array_from_vtkmatrix

        window, camera = self.plotter.render_window, self.plotter.camera
        if not all(window.GetSize()):
            # Before the first paint VTK has no size, and would zoom to NaN.
            window.SetSize(self.width(), self.height() - self.key.height())
        self.plotter.view_vector(*first_view(self.state.dataset.mesh), render=False)
        # VTK fits the bounding box, which leaves a torus half the room.
        matrix = camera.GetCompositeProjectionTransformMatrix(np.divide(*window.GetSize()), -1, 1)
        seen = np.insert(self.surface.faces.points, 3, 1, axis=1) @ array_from_vtkmatrix(matrix).T
        camera.zoom(0.92 / np.abs(seen[:, :2] / seen[:, 3:]).max())
        self.plotter.render()

    def release(self) -> None:
        """Free the OpenGL resources, which must happen before the widget goes."""
        if self.plotter is not None:
            self.plotter.close()
            self.plotter = None

    def _follow_slice(self) -> None:
        if opengl_works() and (canvas := self.state.canvas) is not self._canvas:
            self._canvas = canvas
            self.state.jobs.submit(f"surface {id(self)}", lambda _: _prepare(canvas), self._build)

    def _embed(self) -> None:
        from pyvista import Light
        from pyvistaqt import QtInteractor

        self.plotter = QtInteractor(self, multi_samples=0, auto_update=False, lighting="none")
        self.plotter.add_light(Light(light_type="headlight"))
        self.plotter.setAcceptDrops(False)
        self.notice.hide()
        self._box.insertWidget(0, self.plotter, 1)
        self.key.show()
        self._box.activate()

    def _build(self, surface: Surface) -> None:
        if first := self.plotter is None:
            self._embed()
        self.surface, self._scale = surface, None
        surface.faces.cell_data["value"] = np.full(len(surface.source), np.nan, np.float32)
        self._actor = self.plotter.add_mesh(
            surface.faces,
            scalars="value",
            clim=(0, 1),
            show_scalar_bar=False,
            ambient=0.55,  # Faint shading keeps the colours close to those of the bar.
            diffuse=0.5,
            name="skin",
            reset_camera=False,
            render=False,
        )
        if first:
            self.reset_view()
        self._render()

    def _render(self) -> None:
        if self.plotter is None or self.surface is None or self._layer is None:
            return
        layer, theme, mesh = self._layer, self.state.theme, self.state.dataset.mesh
        scale = self.state.scales.get(layer.scale.key, layer.scale)
        shown: Any = self.surface.faces.cell_data["value"]
        if layer.values is None:
            shown[:] = np.nan
        elif layer.location == "point":
            planes = layer.values.reshape(-1, len(mesh.points))
            shown[:] = np.concatenate([mesh.to_cells(p) for p in planes])[self.surface.source]
        else:
            shown[:] = layer.values.ravel()[self.surface.source]
        if theme != self._theme:
            self._theme = theme
            self.plotter.set_background(theme.base)
            self.plotter.add_axes(color=theme.ink, viewport=(0, 0.82, 0.14, 1))
        if scale != self._scale:
            self._scale = scale
            table = self._actor.mapper.lookup_table
            table.values = colour_table(scale.colours)[1:]
            table.log_scale = scale.log
            self._actor.mapper.scalar_range = scale.limits
            self.key.bar.set(scale)
            self.key.scale = scale
        self.plotter.update()
