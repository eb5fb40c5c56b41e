"""An ensemble of sensor groups, with one SHRED each."""

from dataclasses import asdict

from modescope.core.models.sensing.ensemble import Ranked, fit_ensemble, random_groups, rank_members
from modescope.core.models.sensing.ensemble_model import Ensemble
from modescope.core.models.sensing.sensor import Sensor
from modescope.core.models.storage import Tree
from modescope.core.progress import Progress
from modescope.gui.state.sensing.layout import Layout, Trained
from modescope.gui.state.sensing.placing import Placing
from modescope.gui.state.state import Feature, State

Groups = tuple[tuple[Sensor, ...], ...]


class Members(Feature):
    name = "ensemble"

    def __init__(self, state: State, stored: Tree) -> None:
        super().__init__(state, stored)
        self.layout = state.feature(Layout)
        self.groups: Groups = tuple(
            tuple(Sensor(**sensor) for sensor in group) for group in stored.get("groups", ())
        )
        self.ensemble: Ensemble | None = stored.get("ensemble")
        self.basis: str = stored.get("basis", "")
        self.ranking: list[Ranked] = []
        """Of the members on the current run, best first; empty until it is known."""
        self._ranked: object = None
        self._draws = 0
        for signal in (state.view_changed, self.layout.changed):
            signal.connect(self._rank)

    def to_tree(self) -> Tree:
        groups = [[asdict(sensor) for sensor in group] for group in self.groups]
        return {"groups": groups, "ensemble": self.ensemble, "basis": self.basis}

    def reduction_changed(self) -> None:
        self.state.jobs.cancel("ensemble")

    @property
    def training(self) -> bool:
        return self.state.jobs.busy("ensemble")

    def why_stale(self) -> str | None:
        if self.ensemble is None:
            return "not trained yet"
        if self.basis != self.state.basis_key:
            return "trained on another split or basis"
        if any(member.sensors not in self.groups for member in self.ensemble.members):
            return "trained for other groups"
        return None

    def set_groups(self, groups: Groups) -> None:
        self.state.edit("change of the ensemble", self._apply, self.groups, groups)

    def draw_groups(self, count: int) -> None:
        """Random groups like the present sensors, within the region allowed for placement."""
        if (study := self.layout.study) is None or not (sensors := self.layout.sensors):
            return
        region, seed = self.state.feature(Placing).region, self._draws
        self._draws += 1
        self.state.jobs.submit(
            "groups",
            lambda _: random_groups(study, count, len(sensors), sensors[0], region, seed),
            lambda groups: self.set_groups(tuple(map(tuple, groups))),
        )

    def train(self) -> None:
        if (study := self.layout.study) is None or not (groups := self.groups):
            return
        basis = self.state.basis_key

        def take(ensemble: Ensemble) -> None:
            self.ensemble, self.basis = ensemble, basis
            self._rank()

        def report(step: Progress) -> None:
            if isinstance(step.detail, Ensemble):
                take(step.detail)

        def finish(ensemble: Ensemble | None = None) -> None:
            if ensemble is not None:
                take(ensemble)
            self.state.edited.emit()
            self.changed.emit()

        self.state.jobs.submit(
            "ensemble",
            lambda progress: fit_ensemble(study, groups, progress=progress),
            finish,
            label="Training the ensemble",
            report=report,
            stopped=finish,
        )
        self.changed.emit()

    def choose(self, member: int) -> None:
        if self.ensemble is not None:
            # Members are trained with the quick preset, and seeded by their order.
            self.layout.adopt(Trained(self.ensemble.members[member], self.basis, "quick", member))

    def _apply(self, groups: Groups) -> None:
        self.state.jobs.cancel("ensemble")
        self.groups = groups
        self.changed.emit()

    def _rank(self) -> None:
        study, ensemble, run = self.layout.study, self.ensemble, self.state.run
        if self._ranked == (study, ensemble, run):
            return
        self._ranked, self.ranking = (study, ensemble, run), []
        self.state.jobs.cancel("ranking")
        if study is not None and ensemble is not None and self.basis == self.state.basis_key:
            self.state.jobs.submit(
                "ranking", lambda _: rank_members(study, ensemble, run), self._set
            )
        self.changed.emit()

    def _set(self, ranking: list[Ranked]) -> None:
        self.ranking = ranking
        self.changed.emit()
