"""Scripts that reproduce what the window shows, using `modescope.core` alone."""

from collections.abc import Iterable
from pprint import pformat

from modescope.core.models.reduction import Reduction


def script(reduction: Reduction, body: str, imports: Iterable[str] = ()) -> str:
    """A script that makes `dataset` and `reduction` again, and then runs `body`.

    Names from the data must reach `body` through `repr`, so that they stay text.
    """
    dataset = reduction.dataset
    pods = reduction.pods.values()
    ranks = {pod.rank for pod in pods}
    rank = ranks.pop() if len(ranks) == 1 else None
    lines = [
        "from modescope.core import Reduction, open_dataset",
        *imports,
        "",
        f"splits = {pformat({run.name: run.split for run in dataset.runs}, sort_dicts=False)}",
        f"dataset = open_dataset({dataset.source!r}).with_splits(splits)",
        f"reduction = Reduction.fit(dataset, {rank}, centre={all(pod.centre for pod in pods)})",
    ]
    return "\n".join(lines) + "\n" + body
