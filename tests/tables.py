"""What the tests of tables share."""

from lossmap.settings import Settings
from lossmap.tables import read_table, select

SETTINGS = Settings()


def numbers(table, names=None, **options):
    """The named columns, by default all that a linear model would take, as lists."""
    chosen = select(table, table.feature_names() if names is None else names, **options)
    return {name: values.tolist() for name, values in chosen.columns.items()}


def read(folder, content, **limits):
    path = folder / "table"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, Settings(**limits) if limits else SETTINGS, "table")
