import pytest

from lossmap_kernels.models.formula.objective import FormulaObjective


@pytest.fixture
def rows_summed(monkeypatch):
    """Rows times points, for each call of the primitive but those of a slice."""
    counts, sums = [], FormulaObjective.sums

    def counted(self, terms, points):
        counts.append(len(self.rows) * points.shape[1])
        return sums(self, terms, points)

    monkeypatch.setattr(FormulaObjective, "sums", counted)
    return counts


@pytest.fixture
def exporting(monkeypatch):
    """Even the least work on a PyTorch module is worth a graph."""
    monkeypatch.setattr("lossmap.engine.network.pytorch._WORTH_EXPORTING", 0)
