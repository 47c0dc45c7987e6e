"""Reads stored rows back: as one table, or as the rows of one run."""

import os
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from kernsweep.errors import StoreError, StoreWarning, UsageError, suggest
from kernsweep.locations import expanded
from kernsweep.project.folders import from_here, project_root
from kernsweep.store.catalog import find_runs, partition_of, parts_in
from kernsweep.store.journal import read_journal
from kernsweep.store.parts import read_part, rows_in_part
from kernsweep.store.rows import rows_in
from kernsweep.store.runs import RunFolder
from kernsweep.store.schema import COMMON_DIMS, SCHEMA, Row, key_of, pandas_metadata, table_of
from kernsweep.text import plural

Folder = str | os.PathLike[str]


def load(
    output_dir: Folder | Iterable[Folder] | None = None,
    *,
    kernel: str | Iterable[str] | None = None,
    run: str | Iterable[str] | None = None,
) -> pa.Table:
    """The stored rows of one or several output directories, oldest first.

    The default is `outputs` in the project's root.
    There is a column for each dimension. `kernel` and `run` each take one name or several, and the
    files of the others stay unread. A run is an id, a unique prefix, `latest` or `latest~N`.

    Rows that the Parquet files lack come from the run's journal: those of a running or killed
    sweep, and with a warning those of a file that is missing, damaged or in a newer format.
    """
    import pyarrow.compute as pc  # slow to import, and the reading commands need none of it

    if output_dir is None:
        output_dir = from_here(project_root(), "outputs")
    folders = [_output_dir(name) for name in _several(output_dir)]
    kernels = None if kernel is None else set(_several(kernel))
    runs = None if run is None else {found.id for found in find_runs(folders, _several(run))}
    tables = [SCHEMA.empty_table()]
    for folder in folders:
        names = {file.parent.name for file in folder.glob("runs/*/journal.jsonl")}
        begun = [RunFolder(folder, name) for name in sorted(names) if runs is None or name in runs]
        # In this order, a run that ends meanwhile is still read whole.
        open_runs = {each for each in begun if each.unpublished.exists()}
        parts = parts_in(folder, runs)
        published = _published(parts, kernels)
        tables += published.values()
        sizes: dict[str | None, dict[Path, int]] = defaultdict(dict)
        for path in parts:
            if path in published:
                sizes[partition_of(path)[1]][path] = len(published[path])
            elif not _may_hold(path, kernels):
                sizes[partition_of(path)[1]][path] = rows_in_part(path)
        for each in begun:
            if rows := _unpublished(each, each in open_runs, sizes[each.id], kernels):
                tables.append(table_of(rows))
    table = pa.concat_tables(tables)
    for column, wanted in (("kernel", kernels), ("run_id", runs)):
        if wanted is not None:
            table = table.filter(pc.is_in(table[column], pa.array(wanted, pa.string())))
    if kernels:
        _require_known(kernels, table, folders)
    return with_dimension_columns(_latest_of_each(table))


def rows_of(run: RunFolder, without: Collection[str] = ()) -> list[Row]:
    """One run's rows, oldest first. Leaving out unused columns saves time."""
    return next(rows_of_each([run], without))


def rows_of_each(runs: Sequence[RunFolder], without: Collection[str] = ()) -> Iterator[list[Row]]:
    """`rows_of` for one run after another, from a single listing of the files."""
    columns = [name for name in SCHEMA.names if name not in without]
    # In this order, a run that ends meanwhile is still read whole.
    open_runs = {run for run in runs if run.unpublished.exists()}
    parts: dict[tuple[Path, str | None], list[Path]] = defaultdict(list)
    for folder in {run.output_dir for run in runs}:
        for path in parts_in(folder, {run.id for run in runs}):
            parts[folder, partition_of(path)[1]].append(path)
    for run in runs:
        paths = sorted(parts[run.output_dir, run.id] + parts[run.output_dir, None])
        published = _published(paths)
        rows = [row for table in published.values() for row in rows_in(table.select(columns))]
        sizes = {path: len(table) for path, table in published.items() if partition_of(path)[1]}
        rows += _unpublished(run, run in open_runs, sizes)
        rows.sort(key=lambda row: row["started_at"])
        yield list({key_of(row): row for row in rows if row["run_id"] == run.id}.values())


def with_dimension_columns(table: pa.Table) -> pa.Table:
    """The table with a column for each dimension, called `dim_NAME` where the name is taken."""
    import pyarrow.compute as pc

    names = {name for chunk in table["dims"].chunks for name in chunk.keys.unique().to_pylist()}
    added = []
    for name in sorted(names - set(COMMON_DIMS)):
        column = name
        while column in table.column_names or (column != name and column in names):
            column = f"dim_{column}"
        table = table.append_column(column, pc.map_lookup(table["dims"], name, "first"))
        added.append(column)
    return table.replace_schema_metadata(pandas_metadata(added))


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given)


def _output_dir(name: Folder) -> Path:
    folder = expanded(name)
    if folder.name == "results" and not (folder / "results").exists():
        folder = folder.parent
    if not folder.is_dir():
        raise StoreError(f"there is no output directory {folder}")
    return folder


def _may_hold(part: Path, kernels: set[str] | None) -> bool:
    """A file that was copied out of its partition may hold any kernel."""
    return kernels is None or partition_of(part)[0] in {None, *kernels}


def _published(parts: Iterable[Path], kernels: set[str] | None = None) -> dict[Path, pa.Table]:
    """The files that may hold these kernels. A damaged one only gives a warning."""
    tables = {}
    for path in parts:
        if _may_hold(path, kernels):
            try:
                tables[path] = read_part(path)
            except StoreError as error:
                warnings.warn(str(error), StoreWarning, stacklevel=3)
    return tables


def _unpublished(
    run: RunFolder, is_open: bool, sizes: Mapping[Path, int], kernels: set[str] | None = None
) -> list[Row]:
    """The journal's rows, unless Parquet files with these numbers of rows hold them all."""
    distinct = {Path(*path.parts[-3:]): size for path, size in sizes.items()}  # less any copies
    with suppress(StoreError):
        if not is_open and sum(distinct.values()) >= run.planned():
            return []
    try:
        rows = [row for row in read_journal(run.journal).values() if row["run_id"] == run.id]
    except StoreError as error:
        warnings.warn(str(error), StoreWarning, stacklevel=3)
        return []
    rows = [row for row in rows if kernels is None or row["kernel"] in kernels]
    published = sum(size for path, size in distinct.items() if _may_hold(path, kernels))
    if len(rows) > published and not (is_open or run.unpublished.exists()):
        warnings.warn(
            f"The Parquet files of run {run.id} lack {plural(len(rows) - published, 'row')}, so "
            f"its journal was read. To write them again: {run.command('resume')}",
            StoreWarning,
            stacklevel=3,
        )
    return rows


def _require_known(kernels: set[str], found: pa.Table, folders: list[Path]) -> None:
    known = {name for folder in folders for p in parts_in(folder) if (name := partition_of(p)[0])}
    known |= set(found["kernel"].unique().to_pylist())
    if (name := min(kernels - known, default=None)) is not None:
        raise UsageError(f"no stored run has a kernel '{name}'. {suggest(name, known)}")


def _latest_of_each(table: pa.Table) -> pa.Table:
    """The table without duplicates: a row can be in a journal and a file, or in two copies."""
    import pyarrow.compute as pc

    order = pc.sort_indices(table["started_at"])
    keys = table.select(["run_id", "point_id", "repeat"]).take(order)
    places = keys.append_column("place", pa.array(range(len(keys)), pa.int64()))
    last = places.group_by(keys.column_names).aggregate([("place", "max")])["place_max"]
    return table.take(order.take(last.sort()))
