"""The reader of each kind of source."""

from collections.abc import Iterator

from modescope.core.data.dataset import Dataset
from modescope.core.errors import ModescopeError
from modescope.core.formats import native
from modescope.core.formats.arrays.reader import arrays_in, read_arrays, with_frames
from modescope.core.formats.arrays.roles import Role, assign_roles
from modescope.core.formats.arrays.store import Stored
from modescope.core.formats.bout.reader import read_output
from modescope.core.formats.gbs.reader import read_results
from modescope.core.formats.openfoam.reader import read_case
from modescope.core.formats.source import ImportOptions, Simulation, narrow
from modescope.core.formats.vtk_series import read_series
from modescope.core.importing.sources import KINDS, Source


def read_source(source: Source, options: ImportOptions) -> Iterator[Simulation]:
    for option, kind in (
        ("density", "openfoam"),
        ("remove_hydrostatic", "openfoam"),
        ("grid", "bout"),
        ("axes", "arrays"),
    ):
        if getattr(options, option) and source.kind != kind:
            raise ModescopeError(
                f"{source.path} is {KINDS[source.kind]} data, and --{option.replace('_', '-')} is "
                f"for {KINDS[kind]}. Leave it out."
            )
    if source.kind == "openfoam":
        yield read_case(source.path, options)
    elif source.kind == "gbs":
        yield read_results(source.files, options)
    elif source.kind == "bout":
        yield read_output(source.path, options)
    elif source.kind == "vtk":
        yield read_series(source.files, options)
    elif source.kind == "arrays":
        yield from read_arrays(source.path, _arrays(source), options)
    else:
        mesh = native.read_mesh(source.path)
        whole = source.files in ((), (source.path.with_name(native.MESH_FILE),))
        runs = native.read_dataset(source.path).runs if whole else [native.read_run(source.path)]
        for run in runs:
            yield Simulation(mesh, narrow(run, options), Dataset(mesh, [run]).fields)


def _arrays(source: Source) -> dict[str, Stored]:
    if source.fault:
        raise ModescopeError(source.fault)
    arrays = arrays_in(source.files, source.path if source.one_of_many else None)
    return with_frames(arrays, source.frames) if source.frames else arrays


def array_roles(source: Source, options: ImportOptions) -> dict[str, Role]:
    if source.kind != "arrays":
        return {}
    return assign_roles(_arrays(source), options.axes)
