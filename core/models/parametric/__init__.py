"""Models that predict fields from the parameters of a simulation."""

from modescope.core.models.parametric.base import Estimate, ParametricModel
from modescope.core.models.parametric.mlp import PaperModel, fit_mlp
from modescope.core.models.parametric.surrogate import Surrogate, fit_surrogate

__all__ = ["Estimate", "PaperModel", "ParametricModel", "Surrogate", "fit_mlp", "fit_surrogate"]
