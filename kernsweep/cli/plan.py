"""Validate a grid and print its points. Nothing runs, and nothing is written."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from typing import Any

from kernsweep.cli.arguments import add_grid, add_json
from kernsweep.cli.printing import print_json
from kernsweep.records import Point
from kernsweep.report.text import printable, say


def configure(parser: ArgumentParser) -> None:
    add_grid(parser)
    add_json(parser, "the points")


def run(arguments: Namespace) -> int:
    from kernsweep.plan.planner import make_plan

    plan = make_plan(arguments.overrides, config_dirs=arguments.config_dir)
    for notice in plan.notices:
        say(notice)
    if arguments.json:
        print_json(map(_entry, plan.points))
        return 0
    for point in plan.points:
        print(printable(_line(point)))
    for file in dict.fromkeys(file for point in plan.points for file in point.source_files):
        print(printable(f"runs the code in {file}"))
    skipped = sum(point.skip_reason is not None for point in plan.points)
    print(f"{len(plan.points)} point{'s' * (len(plan.points) != 1)}, {skipped} skipped")
    return 0


def _entry(point: Point) -> dict[str, Any]:
    entry = {field.name: getattr(point, field.name) for field in fields(point)}
    del entry["source"]
    return entry | {"cache": point.config.get("timer.cache"), "shape_label": point.shape_label}


def _line(point: Point) -> str:
    settings = (
        f"{name}={value}" for name, value in (*point.params.items(), *point.options.items())
    )
    words = [point.kernel, point.backend, point.shape_label, *settings]
    words += [point.dtype, point.device, point.timer]
    words += [f"seed={point.seed}"] * bool(point.seed) + [f"({point.case})"] * bool(point.case)
    skip = f"\n    skipped: {point.skip_reason}" if point.skip_reason else ""
    return " ".join(filter(None, words)) + skip
