"""The kinds `formula`, `linear` and `logistic`."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from lossmap.engine.formula import prediction
from lossmap.engine.formula.groups import Groups, check_texts
from lossmap.engine.formula.intent import read_for_fitting
from lossmap.engine.formula.names import Reading, read_linear, weight
from lossmap.engine.formula.written import WrittenModel
from lossmap.engine.model import Sources
from lossmap.engine.roles import assign_roles, declared_names
from lossmap.schema.request import Axis, LinearModel, Loss, Request
from lossmap.tables import Selection
from lossmap_kernels.arrays import Array
from lossmap_kernels.errors import about
from lossmap_kernels.models.formula.design import form_for
from lossmap_kernels.models.formula.general import GeneralObjective
from lossmap_kernels.models.formula.objective import MAX_FUSED, FormulaObjective
from lossmap_kernels.models.formula.recipe import recipe
from lossmap_kernels.models.formula.rescaling import absorbs
from lossmap_kernels.objective import Objective, Rows
from lossmap_kernels.objective.grouped import Grouped
from lossmap_kernels.solvers.grid import Grid
from lossmap_kernels.symbolic.formula import spell
from lossmap_kernels.symbolic.graph import column, mask, parameter
from lossmap_kernels.symbolic.losses import LOSSES, LossKind

_FEW_FEATURES = 3
_FEW_UNDER_KINKS, _MANY_PARAMETERS = 4, 40
_MANY_ROWS = 30_000


class FormulaModel(WrittenModel):
    predict = staticmethod(prediction.predict)
    restore = staticmethod(prediction.restore)

    def __init__(self, request: Request, sources: Sources, taken: Mapping[str, str]) -> None:
        super().__init__(request, sources, taken)
        self._reading = reading = self._read()
        self.formula, self.family = reading.text, reading.family
        self.columns, self.categorical = reading.columns, reading.categorical
        self.read_own_loss(reading.parameters)
        self._groups = (
            Groups(reading.grouped, super().select(), sources.settings) if reading.grouped else None
        )
        written = [*reading.parameters, *self.loss_parameters]
        self._give_roles(written, request)
        self._build_graph()
        if frequency := self._lone_axis():
            grid = {"grid": [Axis(name=frequency)], "profile": "rest"}
            self._give_roles(written, request.model_copy(update=grid))
            self._build_graph()

    def _read(self) -> Reading:
        request, sources = self.request, self.sources
        if request.objective is not None:
            with about("objective"):
                return read_for_fitting(request.objective, request, sources, self.taken)
        if isinstance(request.model, str):
            return read_for_fitting(request.model, request, sources, self.taken)
        return read_linear(cast(LinearModel, request.model), sources.table, self.taken, sources.settings)

    def _give_roles(self, written: list[str], request: Request) -> None:
        """The *slots* are the graph's parameters. With groups, each may stand for many."""
        groups = self._groups
        if groups:
            self.roles = assign_roles(request, groups.parameters(written), groups.families)
            self._slots = written
        else:
            self.roles = assign_roles(request, written)
            self._slots = [*self.roles.moving, *(name for name in written if name in self.roles.fixed)]
        self.is_slow = len(self.roles.profiled) > self._quickly_refitted(request)

    def _quickly_refitted(self, request: Request) -> float:
        """So many parameters, at each of the usual number of cells."""
        name = request.loss.name if request.loss else "mse"
        if name in LOSSES and not LOSSES[name].smooth:
            return _FEW_UNDER_KINKS
        if self._groups:
            return _MANY_PARAMETERS
        if request.objective is not None or name in (None, "nll"):  # These take whole Hessians.
            return MAX_FUSED
        return _MANY_PARAMETERS if getattr(request.penalty, "l1", 0) else np.inf

    def _lone_axis(self) -> str | None:
        """The frequency of a wave along many rows whose origin is far away, as that of Julian dates is.

        The wave's other parameters turn with it, so a map of them would be slow and would show nothing.
        """
        if self.request.grid or self._groups or self.sources.table.rows < _MANY_ROWS:
            return None
        moving, names = self.roles.moving, {leaf: name for name, leaf in self.column_leaves.items()}
        for step in recipe(self.prediction, mask(range(len(moving))), 0):
            is_wave = step.goal == "frequency" and moving[step.parameter] not in declared_names(self.request)
            if is_wave and (values := self.select().columns.get(names[step.reference])) is not None:
                return moving[step.parameter] if abs(values.mean()) > 5 * np.ptp(values) else None
        return None

    def _build_graph(self) -> None:
        # A linear model's many fixed terms are summed once, into one more column.
        held = [name for name in self.columns if self.family and weight(name) in self.roles.fixed]
        self._folded = dict.fromkeys(held if len(held) > _FEW_FEATURES else ())
        unfolded = (name for name in self.columns if name not in self._folded)
        inputs = dict.fromkeys([*unfolded, *self._reading.tests, *self.loss_columns])
        self.column_leaves = {name: column(k) for k, name in enumerate(inputs, start=1)}
        self.parameter_leaves = {name: parameter(k) for k, name in enumerate(self._slots)}
        summed = {name: leaf for name, leaf in self.column_leaves.items() if name not in self._folded}
        offset = column(len(inputs) + 1) if self._folded else None
        self.prediction = self._reading.graph(self.parameter_leaves, summed, offset)

    def select(self) -> Selection:
        return self._groups.selection if self._groups else super().select()

    def arrays(self, selection: Selection, kind: LossKind) -> tuple[tuple[Array, ...], Array]:
        _, targets = super().arrays(selection, kind)
        check_texts(self._reading, selection)
        known = selection.columns | self._reading.test_values(selection)
        inputs = [known[name] for name in self.column_leaves]
        if self._folded:
            with np.errstate(all="ignore"):
                terms = (self.roles.fixed[weight(name)] * selection.columns[name] for name in self._folded)
                inputs.append(np.asarray(sum(terms)))
        if self._groups:
            inputs.append(self._groups.codes.astype(float))
        return tuple(inputs), targets

    def objective(self, rows: Rows, loss: Loss, reference: Array) -> Objective:
        roles, row, kind = self.roles, self.row_loss(rows, loss), self.loss_kind(loss)
        is_direct = self.request.method == "direct"
        if self._groups is None:
            form = form_for(row, kind, len(reference))
            fixed = np.array([roles.fixed[name] for name in self._slots[len(reference) :]])
            return form(rows, kind, reference, loss=row, fixed=fixed, is_direct=is_direct)
        form = GeneralObjective if row.is_general else FormulaObjective
        pooled = form(
            rows, kind, np.zeros(len(self._slots)), loss=row, fixed=np.empty(0), is_direct=is_direct
        )
        places = self._groups.places(self._slots, [*roles.moving, *roles.fixed])
        fixed = np.array([*roles.fixed.values()])
        return Grouped(rows, kind, reference, pooled=pooled, places=places, fixed=fixed)

    def rescalings(self, grid: Grid, point: Array) -> list[str]:
        sample, cures = grid.objective.over(slice(None, None, 1 + len(grid.objective.rows) // 20_000)), []
        if not isinstance(sample, FormulaObjective):  # A penalty or groups would tell the two forms apart.
            return []
        for name, leaf in [each for each in self.column_leaves.items() if each[0] in self.columns][:8]:
            values, text = sample.columns[leaf.value], spell(name)
            mean, deviation = float(values.mean()), float(values.std())
            if 0 < deviation < np.inf and (abs(mean) > 2 * deviation or not 0.1 < deviation < 10):
                shifts, scales = absorbs(sample, self.prediction, leaf, point, grid.free)
                if shifts:
                    digits = 3 + int(np.log10(1 + abs(mean) / deviation))
                    text = f"({text} {'-' if mean > 0 else '+'} {float(f'{abs(mean):.{digits}g}'):.15g})"
                if scales:
                    text += f"/{deviation if shifts else np.hypot(mean, deviation):.3g}"
                cures += [f"{text} for {spell(name)}"] * (shifts or scales)
        return cures
