"""Print a stored run."""

from argparse import ArgumentParser, Namespace
from typing import Any

from kernsweep.cli.arguments import add_stored_run, output_dir
from kernsweep.cli.printing import console, print_json, print_table
from kernsweep.report.export import as_csv, as_markdown, pairs, winners
from kernsweep.report.ranking import all_speedups, conditions, varying
from kernsweep.report.table import print_comparison
from kernsweep.report.text import duration, say
from kernsweep.store.reader import rows_of
from kernsweep.store.runs import find_run

_HEADINGS = ("kernel", "shape", "backend", "time", "speedup", "notes")


def configure(parser: ArgumentParser) -> None:
    add_stored_run(parser)
    parser.add_argument("--format", choices=["table", "markdown", "csv", "json"], default="table")
    parser.add_argument(
        "--json",
        dest="format",
        action="store_const",
        const="json",
        help="the same as --format json",
    )
    parser.add_argument("--best", action="store_true", help="only each shape's fastest backend")


def run(arguments: Namespace) -> int:
    rows = rows_of(find_run(output_dir(arguments), arguments.run))
    records = winners(rows) if arguments.best else rows
    if not records:
        say("The run has no point with a checked time.")
    if arguments.format == "json":
        print_json(records)
    elif arguments.format == "csv":
        print(as_csv(records), end="")
    elif arguments.format == "table" and not arguments.best:
        print_comparison(rows, console())
    else:
        ratios = all_speedups(rows)
        swept = varying([conditions(row) for row in rows])
        lines = [
            _line(r, r.get("speedup") or ratios.get(r.get("point_id", "")), swept) for r in records
        ]
        if arguments.format == "markdown":
            print(as_markdown(_HEADINGS, lines), end="")
        else:
            print_table(_HEADINGS, lines)
    return 0


def _line(record: dict[str, Any], speedup: float | None, swept: list[str]) -> list[str]:
    tuned = {key: value for key, value in record["config"].items() if key in swept}
    how = [record["dtype"], record["timer"], record["cache"], pairs(tuned)]
    how += [f"seed={record['seed']}"] * ("seed" in swept)
    shape = (record["case"], pairs(record["dims"]), pairs(record["params"]), *how)
    return [
        record["kernel"],
        " ".join(filter(None, shape)),
        f"{record['backend']} {pairs(record['options'])}".strip(),
        duration(record["median_us"]) if record["median_us"] else record["status"],
        f"{speedup:.2f}×" if speedup else "",
        record.get("message") or " ".join(record["flags"]),
    ]
