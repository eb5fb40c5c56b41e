"""Which panels there are, and which data each is offered for."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

from modescope.core.data.dataset import Dataset
from modescope.gui.panels.base import Panel
from modescope.gui.state.state import State


@dataclass(frozen=True)
class Entry:
    """`where` is module:class under `gui.panels`; it is imported when the panel is first shown."""

    title: str
    where: str
    offered: Callable[[Dataset], bool] = lambda _: True
    prominence: int = 0
    """Of the panels offered, the most prominent starts in front."""
    uses_rank: bool = False
    uses_plane: bool = False

    def make(self, state: State) -> Panel:
        module, name = self.where.split(":")
        panel: Panel = getattr(import_module(f"modescope.gui.panels.{module}"), name)(state)
        return panel


def takes_sensors(dataset: Dataset) -> bool:
    """Sensors learn from histories, or from enough steady states, in a plane or a volume."""
    enough = len(dataset.runs) >= 5 or all(len(run.times) > 1 for run in dataset.runs)
    return enough and not dataset.mesh.toroidal


def has_parameters(dataset: Dataset) -> bool:
    return bool(dataset.parameter_names) and len(dataset.runs) > 2


def has_solver(dataset: Dataset) -> bool:
    """Whether the data lie on the grid of the solver that made the plasma sample."""
    if not (dataset.mesh.toroidal and has_parameters(dataset)):
        return False
    from modescope.sample_data.edge_solver.states import is_solver_mesh

    return is_solver_mesh(dataset.mesh)


PANELS = (
    Entry("Data", "data:DataPanel"),
    Entry("Spectrum", "spectrum:SpectrumPanel", uses_rank=True, uses_plane=True),
    Entry(
        "Reconstruction",
        "reconstruction:ReconstructionPanel",
        prominence=1,
        uses_rank=True,
        uses_plane=True,
    ),
    Entry("Sensors", "sensors.panel:SensorsPanel", takes_sensors, prominence=3),
    Entry(
        "Profiles", "plasma.profiles:ProfilesPanel", lambda data: data.mesh.toroidal, uses_rank=True
    ),
    Entry("Parameters", "plasma.parameters:ParametersPanel", has_parameters),
    Entry("Restart", "plasma.restart:RestartPanel", has_parameters),
    Entry("Verify", "plasma.verify:VerifyPanel", has_solver),
    Entry("3-D", "solid:SolidPanel", uses_rank=True),
)
