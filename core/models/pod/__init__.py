"""Proper orthogonal decomposition: the estimator, its factorisation and its blocks."""

from modescope.core.models.pod.estimator import POD

__all__ = ["POD"]
