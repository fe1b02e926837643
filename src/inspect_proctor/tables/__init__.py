"""The one reader of users' tables: CSV, TSV, JSON Lines, JSON and xlsx, as people save them."""

from inspect_proctor.tables.parse_cell import id_text, match_ids
from inspect_proctor.tables.read_table import read_table, table_of
from inspect_proctor.tables.rows import Column, Row, Table
from inspect_proctor.tables.write_csv import write_csv

__all__ = ["Column", "Row", "Table", "id_text", "match_ids", "read_table", "table_of", "write_csv"]
