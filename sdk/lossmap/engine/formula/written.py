"""What formulas and Python functions share: a loss that is a graph, which the request may write out."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from lossmap.engine.formula.intent import read_as_requested
from lossmap.engine.formula.names import Reading
from lossmap.engine.model import Model
from lossmap.schema.request import Loss
from lossmap.tables.column import Column
from lossmap_kernels.errors import InputError, about, listing
from lossmap_kernels.objective import Rows
from lossmap_kernels.symbolic.anatomy import has_bare_kink
from lossmap_kernels.symbolic.graph import ONE, Node, column
from lossmap_kernels.symbolic.losses import LOSSES, OBJECTIVE, OWN_LOSS, LossKind, RowLoss, row_loss


class WrittenModel(Model):
    """A kind calls `read_own_loss`, and then sets these three."""

    prediction: Node
    parameter_leaves: Mapping[str, Node]
    column_leaves: Mapping[str, Node]
    """Numbered from 1, as the inputs of `Rows` are. The target is column 0."""
    _own: Reading | None = None

    def read_own_loss(self, parameters: Collection[str]) -> None:
        """It may add to the model's columns and `parameters`."""
        request = self.request
        if not (request.loss and request.loss.formula is not None):
            return
        known = ["prediction", "target", *parameters]
        with about("loss"):
            reading = read_as_requested(request.loss.formula, request, self.sources, known)
        if "prediction" not in reading.parameters:
            raise InputError(
                f"loss: the formula does not use 'prediction', but {listing(reading.parameters)}. Write one "
                "row's term, such as '(prediction - target)^2'."
            )
        if reading.categorical:
            raise InputError("loss: only the model may have groups or compare texts. Move that there.")
        self._own, self.loss_columns = reading, reading.columns
        self.loss_parameters = [name for name in reading.parameters if name not in known]

    def choose_loss(self, target: Column | None) -> Loss:
        if self.request.objective is not None:
            return Loss(formula="prediction")
        given = self.request.loss
        return given if given and given.name in (None, "nll") else super().choose_loss(target)

    def loss_kind(self, loss: Loss) -> LossKind:
        if loss.name:
            return LOSSES[loss.name]
        if self.request.objective is not None:
            return replace(OBJECTIVE, smooth=not has_bare_kink(self.prediction))
        kind = OWN_LOSS if "target" in self.taken else replace(OWN_LOSS, target="none")
        return replace(kind, smooth=not has_bare_kink(self._own_term(), closed=self.prediction))

    def row_loss(self, rows: Rows, loss: Loss) -> RowLoss:
        sigma = ONE if rows.sigma is None else column(1 + len(rows.inputs))
        weights = ONE if rows.weights is None else column(1 + len(rows.inputs) + (sigma is not ONE))
        if loss.name:
            return row_loss(loss.name, loss.option, self.prediction, column(0), sigma, weights)
        return RowLoss.general(self._own_term(), self.prediction).weighted(weights)

    def _own_term(self) -> Node:
        if self._own is None:
            return self.prediction
        leaves = {**self.parameter_leaves, "prediction": self.prediction, "target": column(0)}
        return self._own.graph(leaves, self.column_leaves)
