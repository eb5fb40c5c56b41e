"""The parametric models, and the parameters they are asked about."""

from dataclasses import asdict

from PySide6.QtCore import Signal

from modescope.core import scripts
from modescope.core.analysis.rank_sweep import RankSweep, sweep_ranks
from modescope.core.data.run import Run
from modescope.core.errors import ModescopeError
from modescope.core.figures.parameters import Dial
from modescope.core.figures.profiles import MODEL_NAMES
from modescope.core.models.parametric import ParametricModel, fit_mlp, fit_surrogate
from modescope.core.models.parametric.mlp import Angle
from modescope.core.models.parametric.restore import suits, with_data, without_data
from modescope.core.models.parametric.space import ParameterSpace
from modescope.core.models.storage import Tree
from modescope.core.progress import Progress, Report
from modescope.gui.state.profile_line import ProfileLine
from modescope.gui.state.state import Feature, State

Query = dict[str, float]
_SWEEP = "rank sweep"


class Parametric(Feature):
    """Models are fitted when a panel first asks for them, and dropped when the splits change.

    A project's models are used at once, and dropped if the bases then show that the data differ.
    """

    name = "parametric"
    query_changed = Signal()

    def __init__(self, state: State, stored: Tree) -> None:
        super().__init__(state, stored)
        self.kind: str = stored.get("kind", "surrogate")
        self.angle: Angle = stored.get("angle", "sine")
        self.query: Query = dict(state.run.parameters)
        self.query.update({k: v for k, v in stored.get("query", {}).items() if k in self.query})
        self._settled_query = self.query
        ends = stored.get("ends")
        self.profile = ProfileLine(self, ends and (tuple(ends[0]), tuple(ends[1])))
        self._asked: set[str] = set()
        self._models: dict[str, ParametricModel] = {}
        self._kept: dict[str, Tree] = {}
        """The models as a project keeps them."""
        self._predicted: tuple[ParametricModel, Query, Run] | None = None
        self.sweep: RankSweep | None = None
        self.space: ParameterSpace | None = None
        self.dials: list[Dial] = []
        self._forget_models()
        models = stored.get("models", {})
        self._kept = {kind: tree for kind, tree in models.items() if suits(tree, state.dataset)}
        if self._kept and stored["sweep"]:
            self.sweep = RankSweep(**stored["sweep"])
        self._basis: str = stored.get("basis", "")
        self._unconfirmed = bool(self._kept)
        state.sources["Prediction from parameters"] = self.prediction
        self.changed.connect(state.sources_changed)
        self.query_changed.connect(state.sources_changed)
        state.dataset_changed.connect(self._forget_models)

    def to_tree(self) -> Tree:
        return {
            "kind": self.kind,
            "angle": self.angle,
            "query": self.query,
            "ends": self.profile.ends,
            "models": dict(self._kept),
            "sweep": self.sweep and asdict(self.sweep),
            "basis": self._basis,
        }

    def reduction_changed(self) -> None:
        if key := self.state.basis_key:
            if self._unconfirmed and key != self._basis:
                self._forget_models()
            self._basis, self._unconfirmed = key, False

    def model(self, kind: str | None = None) -> ParametricModel | None:
        """The model of `kind`, or the chosen one; None while it is fitted, which this starts."""
        kind = kind or self.kind
        if kind not in self._asked and self.space is not None:
            self.fit(kind)
        return self._models.get(kind)

    def why_no_model(self, kind: str | None = None) -> str:
        kind = kind or self.kind
        if self.space is None:
            return self._problem
        return "fitting the model…" if self.fitting(kind) else "not fitted: press Fit"

    def fitting(self, kind: str) -> bool:
        return self.state.jobs.busy(f"fit {kind}")

    def fit(self, kind: str) -> None:
        """Fit the model of `kind`, or take it from the project."""
        dataset, angle, kept = self.state.dataset, self.angle, self._kept.get(kind)

        def work(progress: Report) -> ParametricModel:
            if kept:
                return with_data(kind, kept, dataset)
            if kind == "mlp":
                return fit_mlp(dataset, angle=angle, progress=progress)
            return fit_surrogate(dataset, progress=progress)

        def keep(model: ParametricModel) -> None:
            self._models[kind] = model
            if tree := without_data(model):
                self._kept[kind] = tree
            self.changed.emit()

        self._asked.add(kind)
        label = "" if kept else f"Fitting: {MODEL_NAMES[kind]}"
        self.state.jobs.submit(f"fit {kind}", work, keep, label=label, stopped=self.changed.emit)
        self.changed.emit()

    def choose(self, kind: str, angle: Angle) -> None:
        """Choose the model that Parameters, Restart and Verify use."""

        def apply(choice: tuple[str, Angle]) -> None:
            if choice[1] != self.angle:
                self._forget("mlp", _SWEEP)
                self.sweep = None
            self.kind, self.angle = choice
            self.changed.emit()

        self.state.edit("change of model", apply, (self.kind, self.angle), (kind, angle))

    def prediction(self) -> tuple[Run, int] | None:
        """The chosen model's run at the query, not yet computed, and the frame on show."""
        if (model := self.model()) is None:
            return None
        if self._predicted is None or self._predicted[:2] != (model, self.query):
            self._predicted = model, self.query, model.predict(self.query)
        return self._predicted[2], model.nearest_frame(self.state.time)

    def move_query(self, values: Query) -> None:
        """Follow a drag; `settle_query` makes it one step that can be undone."""
        if (query := self.query | values) != self.query:
            self.query = query
            self.query_changed.emit()

    def settle_query(self, values: Query | None = None) -> None:
        def apply(query: Query) -> None:
            self.query = self._settled_query = query
            self.query_changed.emit()

        self.move_query(values or {})
        self.state.edit("change of parameters", apply, self._settled_query, self.query)

    def matching_run(self) -> Run | None:
        """A simulation with exactly the query's parameters, the selected one first."""
        runs = self.state.run, *self.state.dataset.runs
        return next((run for run in runs if run.parameters == self.query), None)

    @property
    def dragging_query(self) -> bool:
        return self.query != self._settled_query

    def start_sweep(self) -> None:
        dataset, angle = self.state.dataset, self.angle

        def keep(sweep: RankSweep | None) -> None:
            self.sweep = sweep or self.sweep
            self.changed.emit()

        def report(step: Progress) -> None:
            if step.detail is not None:
                keep(step.detail)

        self.state.jobs.submit(
            _SWEEP,
            lambda progress: sweep_ranks(dataset, angle=angle, progress=progress),
            keep,
            label="Training at each rank",
            report=report,
            stopped=self.changed.emit,
        )
        self.changed.emit()

    @property
    def sweeping(self) -> bool:
        return self.state.jobs.busy(_SWEEP)

    def script(self, body: str, *imports: str, kind: str | None = None) -> str:
        """A script that makes `dataset`, `model` and `parameters` again, then runs `body`."""
        kind = kind or self.kind
        options = f", angle={self.angle!r}" * (kind == "mlp")
        start = f"model = fit_{kind}(dataset{options})\nparameters = {self.query!r}\n"
        lines = [f"from modescope.core import fit_{kind}", *imports]
        return scripts.data_script(self.state.dataset, start + body, lines)

    def _forget(self, *keys: str) -> None:
        for key in keys:
            self._asked.discard(key)
            self._models.pop(key, None)
            self._kept.pop(key, None)
            self.state.jobs.cancel(f"fit {key}" if key in MODEL_NAMES else key)

    def _forget_models(self) -> None:
        self._predicted, self.sweep, self.space, self.dials = None, None, None, []
        try:
            self.space = ParameterSpace.of(self.state.dataset)
            self.dials = Dial.all_of(self.state.dataset, self.space)
        except ModescopeError as error:
            self._problem = str(error)
        self._unconfirmed = False
        self._forget(*MODEL_NAMES, _SWEEP)
        self.changed.emit()
