"""Reads every stored row back as one table."""

import os
import warnings
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kernsweep.errors import StoreError
from kernsweep.locations import expanded
from kernsweep.store.journal import read_journal
from kernsweep.store.parts import read_part
from kernsweep.store.runs import RunFolder
from kernsweep.store.schema import (
    COMMON_DIMS,
    NULLABLE_INTEGERS,
    SCHEMA,
    Row,
    pandas_metadata,
    table_of,
)


def load(output_dir: str | os.PathLike[str] = "outputs") -> pa.Table:
    """Every stored row, oldest first, with a column for each dimension.

    Rows that a running or killed sweep has not yet published come from its journal. A file that
    is damaged, or in a newer format, is left out with a warning that names it.
    """
    folder = expanded(output_dir)
    if folder.name == "results" and not (folder / "results").exists():
        folder = folder.parent
    if not folder.is_dir():
        raise StoreError(f"there is no output directory {folder}")

    return with_dimension_columns(_read(folder, None))


def rows_of(run: RunFolder) -> list[Row]:
    rows: list[Row] = _read(run.output_dir, run.id).to_pylist(maps_as_pydicts="strict")
    return [row | {"started_at": row["started_at"].isoformat()} for row in rows]


def _read(folder: Path, run_id: str | None) -> pa.Table:
    # In this order, a run that ends meanwhile is still read whole.
    open_runs = [
        RunFolder(folder, file.parent.name)
        for file in folder.glob(f"runs/{run_id or '*'}/unpublished")
    ]
    below = f"*/by_run={run_id}" if run_id else "**"
    tables = []
    for path in sorted(folder.glob(f"results/{below}/*.parquet")):
        try:
            tables.append(read_part(path))
        except StoreError as error:
            warnings.warn(str(error), stacklevel=3)
    table = pa.concat_tables([SCHEMA.empty_table(), *tables])
    for run in open_runs:
        try:
            recent = table_of(list(read_journal(run.journal).values()))
        except StoreError as error:
            warnings.warn(str(error), stacklevel=3)
            continue
        superseded = pc.is_in(_keys(table), value_set=_keys(recent).combine_chunks())
        table = pa.concat_tables([table.filter(pc.invert(superseded)), recent])
    return table.sort_by("started_at")


def with_dimension_columns(table: pa.Table) -> pa.Table:
    names = {name for chunk in table["dims"].chunks for name in chunk.keys.unique().to_pylist()}
    added = []
    for name in sorted(names - set(COMMON_DIMS)):
        column = name
        while column in table.column_names or (column != name and column in names):
            column = f"dim_{column}"
        table = table.append_column(column, pc.map_lookup(table["dims"], name, "first"))
        added.append(column)
    return table.replace_schema_metadata(pandas_metadata([*NULLABLE_INTEGERS, *added]))


def _keys(table: pa.Table) -> pa.ChunkedArray:
    repeat = table["repeat"].cast(pa.string())
    return pc.binary_join_element_wise(table["run_id"], table["point_id"], repeat, "/")
