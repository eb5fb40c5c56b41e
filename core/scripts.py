"""Scripts that reproduce what the window shows, using `modescope.core` alone."""

from collections.abc import Iterable
from pprint import pformat

from modescope.core.data.dataset import Dataset
from modescope.core.models.reduction import Reduction


def script(reduction: Reduction, body: str, imports: Iterable[str] = ()) -> str:
    """A script that makes `dataset` and `reduction` again, and then runs `body`.

    Names from the data must reach `body` through `repr`, so that they stay text.
    """
    pods = reduction.pods.values()
    ranks = {pod.rank for pod in pods}
    rank = ranks.pop() if len(ranks) == 1 else None
    fit = f"reduction = Reduction.fit(dataset, {rank}, centre={all(pod.centre for pod in pods)})\n"
    imports = ["from modescope.core import Reduction", *imports]
    return data_script(reduction.dataset, fit + body, imports)


def data_script(dataset: Dataset, body: str, imports: Iterable[str] = ()) -> str:
    """The same for a `body` that needs only `dataset`."""
    lines = [
        "import os",
        "",
        "# As in the window: training amplifies the rounding that depends on this.",
        'os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")',
        "",
        "from modescope.core import open_dataset",
        *imports,
        "",
        f"splits = {pformat({run.name: run.split for run in dataset.runs}, sort_dicts=False)}",
        f"dataset = open_dataset({dataset.source!r}).with_splits(splits)",
    ]
    return "\n".join(lines) + "\n" + body
