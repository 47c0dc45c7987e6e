"""Rows for other programs: the winners, and CSV and Markdown in which users' text stays text."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from kernsweep.report.ranking import contests, ranked, speedups
from kernsweep.report.text import printable
from kernsweep.store.schema import Row

_PROBLEM = (
    "kernel",
    "case",
    "dims",
    "params",
    "dtype",
    "device",
    "device_name",
    "timer",
    "cache",
    "seed",
    "config",
)


def winners(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """For each problem that has a checked time, the fastest backend and how to configure it."""
    entries = []
    for contest in contests(rows):
        for best in ranked(contest)[:1]:
            entry = {name: best[name] for name in (*_PROBLEM, "shape_label", "backend", "options")}
            entry["autotune"] = json.loads(best["info"].get("autotune", "null"))
            entry["median_us"] = best["median_us"]
            entry["speedup"] = speedups(contest).get(best["point_id"])
            entries.append(entry | {"flags": best["flags"]})
    return entries


def pairs(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items() if value != "null")


def as_csv(records: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([list(record) for record in records[:1]])
    writer.writerows([_csv_cell(value) for value in record.values()] for record in records)
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    # A spreadsheet takes a cell that starts so for a formula.
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def as_markdown(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    table = [headings, ["---"] * len(headings), *([_escaped(c) for c in line] for line in lines)]
    return "".join(f"| {' | '.join(line)} |\n" for line in table)


def _escaped(text: str) -> str:
    one_line = " ".join(printable(text).split())
    entities = one_line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", entities)
