"""People's data, from memory or from files, as columns of numbers."""

from lossmap.tables.memory import as_table
from lossmap.tables.selection import Selection, select, split_rows
from lossmap.tables.table import Table, find_column, require_column

__all__ = ["Selection", "Table", "as_table", "find_column", "require_column", "select", "split_rows"]
