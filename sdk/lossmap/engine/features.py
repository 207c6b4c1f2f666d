"""The columns that a model reads, where it has a list of them and no formula."""

from collections.abc import Mapping, Sequence

from lossmap.tables import Table, require_column
from lossmap_kernels.errors import InputError, listing


def feature_names(listed: Sequence[str] | None, table: Table, taken: Mapping[str, str]) -> list[str]:
    """By default, the numeric columns that no field has `taken`."""
    if listed is None:
        if not (features := table.feature_names(taken.values())):
            raise InputError(
                f"model: no numeric column is left to be a feature. Columns: {listing(table.names)}. Add one."
            )
        return features
    features = [require_column(table, name, "model.features") for name in listed]
    if (target := taken.get("target")) in features:
        raise InputError(
            f"model.features: column {target!r} is also the target. Remove it from the features."
        )
    if len(set(features)) < len(features):
        repeated = next(name for name in features if features.count(name) > 1)
        raise InputError(f"model.features: column {repeated!r} is listed twice. List it once.")
    return features
