"""The one way out: a state as a Modescope or VTK file, or as a solver's restart."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from modescope.core.data.mesh import Mesh
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.files import PathLike, atomic_output, check_output
from modescope.core.formats.native import write_run
from modescope.core.formats.refine import refined
from modescope.core.formats.source import EXPORT_NOTE, check_density
from modescope.core.formats.state import Request, State, checked_frame
from modescope.core.formats.vtk_export import vtk_suffix, write_vtk
from modescope.core.progress import Progress, Report, ignore, stage


@dataclass(frozen=True)
class ExportFormat:
    """One row of `FORMATS`.

    suffix: empty for a folder. template: what the user must supply, if anything.
    confirmed: whether the solver has restarted from such an output; None where there is no solver.
    """

    label: str
    suffix: str
    template: str = ""
    template_is_folder: bool = False
    confirmed: bool | None = None
    remark: str = ""

    @property
    def needs_template(self) -> bool:
        return bool(self.template)


FORMATS = {
    "h5": ExportFormat("Modescope run (HDF5)", ".h5"),
    "vtk": ExportFormat("ParaView (VTK)", ".vtu"),
    "openfoam": ExportFormat(
        "OpenFOAM case",
        "",
        "a case folder with its mesh",
        template_is_folder=True,
        confirmed=True,
        remark="OpenFOAM v2412 has restarted from this format.",
    ),
    "bout": ExportFormat(
        "BOUT++ / Hermes-3 restart",
        "",
        "a folder with the BOUT.restart.*.nc files of a short run of the target case",
        template_is_folder=True,
        confirmed=False,
        remark="No BOUT++ or Hermes-3 run has confirmed this format: check the first steps.",
    ),
    "gbs": ExportFormat(
        "GBS restart",
        ".h5",
        "a restart file of the target case",
        confirmed=False,
        remark="No GBS run has confirmed this format: check the first steps.",
    ),
}


def export_state(
    path: PathLike,
    mesh: Mesh,
    run: Run,
    format: str,
    *,
    template: PathLike | None = None,
    frame: int = -1,
    refine: int = 1,
    planes: int | None = None,
    density: float | None = None,
    variables: Mapping[str, str] | None = None,
    grid: PathLike | None = None,
    layout: str | None = None,
    overwrite: bool = False,
    progress: Report = ignore,
) -> list[str]:
    """Write one frame of `run`, whole or not at all. Returns notes that the user should read.

    A restart is a copy of `template`, on the template's grid and planes; the template is only read.
    refine, planes (h5, vtk): cut every cell `refine` times along each side; the number of planes.
    density (openfoam): kg/m^3, to turn a pressure in Pa into a kinematic one.
    variables: template variable -> field, or "keep", where the names do not say so themselves.
    grid (bout): the template's grid file. layout (gbs): axes and ghost cells, such as "z,x,y:2".
    """
    if format not in FORMATS:
        raise ModescopeError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    kind = FORMATS[format]
    check_density(density)
    target = check_output(path, overwrite, [run.path] if run.path else [])
    if kind.needs_template != (template is not None):
        remedy = (
            f"Give --template: {kind.template}." if kind.template else "Give a solver's --format."
        )
        raise ModescopeError(
            f"{format} {'needs a' if kind.template else 'takes no'} template. {remedy}"
        )
    progress(Progress(0, "Checking the state"))
    if template is None:
        mesh, run = refined(mesh, checked_frame(mesh, run, frame), refine, planes)
        writing = stage(progress, 0.3, 1)
        if format == "h5":
            write_run(target, run, mesh, overwrite=overwrite, progress=writing)
            return []
        # The dot in a name such as B0_0.06 starts no ending.
        has_ending = target.suffix[1:].isalpha() or target.suffix.lower() == ".h5"
        named = target if has_ending else target.with_name(target.name + vtk_suffix(mesh))
        write_vtk(named, mesh, run, overwrite=overwrite, progress=writing)
        return [] if named == target else [f"Written as {named}: ParaView goes by the ending."]
    if refine != 1 or planes is not None:
        raise ModescopeError(
            "A restart takes its grid and planes from the template. Leave out --refine and "
            "--planes, and give a template that has the finer grid."
        )
    writer = import_module(f"modescope.core.formats.{format}.restart")
    source = _checked_template(Path(template).expanduser().resolve(), target, kind)
    if target.is_dir() and any(target.iterdir()) and not (target / EXPORT_NOTE).exists():
        raise ModescopeError(
            f"{target} is not an earlier export, so it is not replaced. Choose another folder."
        )
    state = State.of(mesh, run, frame)
    with atomic_output(target, overwrite) as draft:
        grid_file = None if grid is None else Path(grid).expanduser()
        request = Request(draft, source, variables or {}, density, grid_file, layout, progress)
        writer.write_restart(state, request)
        if not kind.confirmed:
            request.notes.append(kind.remark)
        if format == "openfoam" and " " in str(target.resolve()):
            request.notes.append("OpenFOAM refuses paths with spaces: move the case to run it.")
        if draft.is_dir():
            values = ", ".join(f"{name} = {value:g}" for name, value in run.parameters.items())
            heading = f"Exported by Modescope: {run.name} at time {state.time:g}. {values}"
            lines = [heading.strip(), *run.notes, *request.notes]
            (draft / EXPORT_NOTE).write_text("\n".join(lines) + "\n", encoding="utf-8")
        progress(Progress(1))
    return request.notes


def _checked_template(template: Path, target: Path, kind: ExportFormat) -> Path:
    if not template.exists():
        raise ModescopeError(f"{template}: there is no such template. Give {kind.template}.")
    if kind.template_is_folder and template.is_file():
        template = template.parent
    if target.resolve().is_relative_to(template) or template.is_relative_to(target.resolve()):
        raise ModescopeError(
            f"{target} would change the template {template}, which is only ever copied. "
            "Choose a place outside it."
        )
    return template
