"""What training a network needs from a study, small enough to send to another machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from modescope.core.errors import ModescopeError
from modescope.core.models.sensing.live import LiveFitter
from modescope.core.models.sensing.network import Network
from modescope.core.models.sensing.tracks import Tracks

if TYPE_CHECKING:
    from modescope.core.models.sensing.model import SensorModel

PRESETS = ("default", "quick", "paper")


def check_choices(preset: str, inputs: Sequence[str], parameter_names: Sequence[str]) -> None:
    if preset not in PRESETS:
        raise ModescopeError(f"There is no preset {preset!r}. Choose {', '.join(PRESETS)}.")
    for name in inputs:
        if name not in parameter_names:
            names = ", ".join(parameter_names) or "none"
            raise ModescopeError(f"There is no parameter {name!r}. The data have: {names}.")


@dataclass(frozen=True, eq=False)
class Course:
    """The training runs (in `fitter`), the validation runs if any, and how to train.

    inputs: those of the `parameter_names` that the network is given.
    """

    fitter: LiveFitter
    validation: Tracks | None
    parameter_names: tuple[str, ...]
    preset: str = "default"
    inputs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choices(self.preset, self.inputs, self.parameter_names)

    @property
    def given(self) -> list[int]:
        """The columns of the `inputs` among the parameters."""
        return [self.parameter_names.index(name) for name in self.inputs]

    @cached_property
    def split(self) -> tuple[Tracks, Tracks]:
        """The frames to learn from, and those that pick the best weights.

        Without validation runs, an eighth of the training runs or their last quarter serves.
        """
        tracks = self.fitter.tracks
        if self.validation is not None:
            return tracks, self.validation
        fold = tracks.folds()
        out = fold == fold.max()
        if len(tracks) >= 3:
            out = np.isin(tracks.owner, np.unique(tracks.owner[out])[::2])
        return tracks.keep(out if out.all() else ~out), tracks.keep(out)


@dataclass(frozen=True, eq=False)
class TrainingReport:
    """The state of training after `step` of at most `steps`.

    training, validation: losses; the mean relative error in the leading modes, or for the paper's
    recipe the mean squared error of scaled coefficients. `validation` is None between checks.
    network, model: usable ones, where this step made them.
    """

    step: int
    steps: int
    training: float
    validation: float | None = None
    network: Network | None = None
    model: "SensorModel | None" = None
