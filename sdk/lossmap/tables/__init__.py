"""People's data, from memory or from files, as columns of numbers."""

from lossmap.tables.files import read_stream, read_table
from lossmap.tables.selection import Selection, select, split_rows
from lossmap.tables.sources import as_table
from lossmap.tables.storage import open_table, save_table, table_file
from lossmap.tables.table import Table, find_column, require_column

__all__ = [
    "Selection",
    "Table",
    "as_table",
    "find_column",
    "open_table",
    "read_stream",
    "read_table",
    "require_column",
    "save_table",
    "select",
    "split_rows",
    "table_file",
]
