"""Reading one frame through VTK, with its faults raised rather than logged."""

import logging
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from modescope.core.errors import ModescopeError
from modescope.core.formats.hdf5 import open_hdf5

XDMF = (".xdmf", ".xmf")
_vtk_lock = threading.Lock()  # VTK reports errors through one global window


@dataclass(frozen=True)
class Step:
    """One frame: the files that hold its parts and, in an XDMF file, which of its times."""

    time: float
    files: tuple[Path, ...]
    within: int | None = None


@contextmanager
def _quietly() -> Iterator[None]:
    """PyVista repeats each of VTK's complaints in the log and as a warning."""

    def not_pyvista(record: logging.LogRecord) -> bool:
        return "pyvista" not in record.pathname

    logging.root.addFilter(not_pyvista)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeFilter(not_pyvista)


@contextmanager
def vtk_reader(path: Path) -> Iterator[Any]:
    """VTK logs a fault and carries on with part of the data; here it raises."""
    import pyvista

    if not path.is_file():
        raise ModescopeError(f"{path} is missing. Copy it again, or choose other times.")
    try:
        if path.suffix.lower() in XDMF:
            _check_xdmf(path)
        with (
            _vtk_lock,
            _quietly(),
            pyvista.vtk_verbosity("off"),
            pyvista.VtkErrorCatcher(send_to_logging=False, emit_warnings=False) as caught,
        ):
            suffix = ".xdmf" if path.suffix.lower() in XDMF else path.suffix.lower()
            yield pyvista.get_reader(path, suffix)  # type: ignore[no-untyped-call]
        # The legacy reader only warns of a short read.
        for event in caught.events:
            if re.search("(?i)error|premature|cannot read", f"{event.kind} {event.alert}"):
                raise ValueError(str(event.alert).strip().partition("\n")[0][:200])
    except ModescopeError:
        raise
    except (OSError, ValueError, RuntimeError, IndexError, ElementTree.ParseError) as error:
        raise ModescopeError(
            f"{path} is truncated or damaged ({error}). Copy or write it again."
        ) from error


def _check_xdmf(path: Path) -> None:
    """VTK's reader can crash on what its index points to, so that is opened here first."""
    wanted: dict[str, list[str]] = {}
    for item in ElementTree.parse(path).iter("DataItem"):
        if item.get("Format", "").upper().startswith("HDF"):
            name, _, key = (item.text or "").strip().rpartition(":")
            wanted.setdefault(name, []).append(key)
    for name, keys in wanted.items():
        with open_hdf5(path.parent / name, f"part of {path.name}") as file:
            for key in keys:
                if not file.id.links.exists(key.encode()):
                    raise KeyError(f"it lacks {key}")


def load_step(step: Step, only: str | None = None) -> Any:
    """The grid of one step; with `only`, other arrays are skipped where the reader can."""
    import pyvista

    parts = []
    for path in step.files:
        with vtk_reader(path) as reader:
            if step.within is not None:
                reader.set_active_time_point(step.within)
            elif only and isinstance(reader, pyvista.PointCellDataSelection):
                for name in set(reader.point_array_names) - {only}:
                    reader.disable_point_array(name)
                for name in set(reader.cell_array_names) - {only}:
                    reader.disable_cell_array(name)
            grid = reader.read()
            if isinstance(grid, pyvista.MultiBlock):
                grid = grid["internal"] if "internal" in grid.keys() else grid.combine()  # noqa: SIM118
            if not grid.n_cells:
                raise ValueError("it has no cells")
            parts.append(grid)
    return parts[0] if len(parts) == 1 else pyvista.MultiBlock(parts).combine()
