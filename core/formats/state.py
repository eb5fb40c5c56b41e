"""What every restart writer is given: one checked frame, and the user's choices."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from modescope.core.arrays import Array
from modescope.core.data.dataset import Dataset
from modescope.core.data.mesh import Mesh
from modescope.core.data.run import FieldInfo, Run
from modescope.core.errors import ModescopeError
from modescope.core.formats.source import input_name
from modescope.core.formats.transform import Transform
from modescope.core.parallel import map_here
from modescope.core.progress import Report, ignore

MISMATCH = "Check the copy before you run it"
"""Begins the note that says that a template is set up for other parameters than the state."""


def checked_frame(mesh: Mesh, run: Run, frame: int) -> Run:
    """One frame in memory: shaped for `mesh`, finite, and positive where it was a logarithm."""
    if not -len(run.times) <= frame < len(run.times):
        raise ModescopeError(
            f"{run.name} has no frame {frame}. Choose one from 0 to {len(run.times) - 1}."
        )
    info, index = Dataset(mesh, [run]).fields, frame % len(run.times)
    one = slice(index, index + 1)
    fields = dict(zip(run.fields, map_here(run.read, list(run.fields), one), strict=True))
    for name, values in fields.items():
        if "log" in info[name].transform:
            require_positive(name, values)
    std = {name: frames[one] for name, frames in run.std.items()}
    return replace(run, times=run.times[one], fields=fields, info=info, std=std)


@dataclass(frozen=True)
class State:
    """All fields at one time, in double precision, finite and shaped for `mesh`."""

    mesh: Mesh
    time: float
    values: Mapping[str, Array]
    info: Mapping[str, FieldInfo]
    parameters: Mapping[str, float]

    @classmethod
    def of(cls, mesh: Mesh, run: Run, frame: int) -> "State":
        one = checked_frame(mesh, run, frame)
        values = {name: np.asarray(frames[:][0], float) for name, frames in one.fields.items()}
        return cls(mesh, float(one.times[0]), values, one.info, run.parameters)

    def transform(self, name: str) -> Transform:
        return Transform.parse(self.info[name].transform)

    def find(self, *names: str) -> str | None:
        """The field that has, or was imported from, one of `names`; exact spelling goes first."""
        for fold in (str, str.lower):
            for wanted in names:
                for name, info in self.info.items():
                    if fold(wanted) in (fold(name), fold(info.source_name)):
                        return name
        return None


@dataclass(frozen=True)
class Request:
    """A restart to write at `draft` from `template`. Writers add to `notes` what users must know.

    variables: template variable -> field, or "keep". See `export_state` for the rest.
    """

    draft: Path
    template: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    density: float | None = None
    grid: Path | None = None
    layout: str | None = None
    progress: Report = ignore
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def compare(self, state: State, inputs: Mapping[str, float]) -> None:
        """Say whether the template's `inputs`, which are never changed, suit the state."""
        unseen = []
        for name, value in state.parameters.items():
            own = {key: held for key, held in inputs.items() if input_name(key) == name}
            if not own:
                unseen.append(f"{name} = {value:.6g}")
            elif not np.isclose(list(own.values()), value, rtol=0.01, atol=0).any():
                key = next(iter(own))
                self.note(
                    f"{MISMATCH}: the state is for {name} = {value:.6g}, but the template has "
                    f"{own[key]:.6g} in {key}."
                )
        if unseen:
            self.note(f"Check that the template is set up for {', '.join(unseen)}.")

    def check_variables(self, state: State, in_template: list[str]) -> None:
        for variable, name in self.variables.items():
            if variable not in in_template:
                raise ModescopeError(
                    f"{self.template} has no variable {variable!r}. "
                    f"Choose from {', '.join(in_template)}."
                )
            if name != "keep" and name.rpartition(":")[2] not in state.values:
                raise ModescopeError(
                    f"The state has no field {name!r}. Choose from {', '.join(state.values)}."
                )

    def report(self, state: State, written: Mapping[str, str], in_template: list[str]) -> None:
        """Say what was written from what, and what was kept; refuse if that is everything."""
        if not written:
            raise ModescopeError(
                f"{self.template}: none of its variables ({', '.join(in_template)}) matches the "
                f"fields {', '.join(state.values)}. Pair them with --variable VARIABLE=FIELD."
            )
        pairs = [v if v == origin else f"{v} from {origin}" for v, origin in written.items()]
        self.notes.insert(0, f"Written: {', '.join(pairs)}.")
        if kept := [variable for variable in in_template if variable not in written]:
            self.notes.insert(1, f"Kept as in the template: {', '.join(kept)}.")


def require_positive(name: str, values: Array) -> Array:
    if (lowest := values.min()) <= 0:
        raise ModescopeError(
            f"The field {name} falls to {lowest:g} ({np.count_nonzero(values <= 0)} values), and a "
            "solver needs it positive. Choose another time, or parameters nearer the training runs."
        )
    return values
