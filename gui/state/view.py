"""Which part of the data is being looked at."""

from dataclasses import dataclass, replace

import numpy as np

from modescope.core.data.dataset import Dataset


@dataclass(frozen=True)
class View:
    """`component` None is the length of a vector. A volume is cut across `slice_axis`."""

    run: str = ""
    field: str = ""
    component: int | None = None
    k: int = 20
    frame: int = 0
    plane: int = 0
    slice_axis: int = 2
    slice_position: float = 0.5

    @classmethod
    def first(cls, dataset: Dataset) -> "View":
        """A run that the bases have not seen, late enough for something to have happened."""
        run = (dataset.split("test") or dataset.split("validation") or dataset.runs)[0]
        thinnest = int(np.ptp(dataset.mesh.bounds, axis=0)[::-1].argmin())
        return cls(
            run.name,
            next(iter(dataset.fields)),
            frame=max(0, round(2 * len(run.times) / 3) - 1),
            slice_axis=2 - thinnest if dataset.mesh.dimension == 3 else 2,
        )

    def within(self, dataset: Dataset, rank: int | None) -> "View":
        """The nearest view that exists in `dataset`, with `rank` modes if that is known."""
        names = [run.name for run in dataset.runs]
        run = self.run if self.run in names else names[0]
        field = self.field if self.field in dataset.fields else next(iter(dataset.fields))
        has_component = self.component in range(dataset.fields[field].components)
        return replace(
            self,
            run=run,
            field=field,
            component=self.component if has_component else None,
            k=max(1, min(self.k, rank or self.k)),
            frame=max(0, min(self.frame, len(dataset.run(run).times) - 1)),
            plane=max(0, min(self.plane, dataset.planes - 1)),
        )
