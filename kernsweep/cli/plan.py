"""Validate a grid, and print a summary and its points. Nothing runs, and nothing is written."""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from kernsweep.cli.arguments import add_format, add_grid
from kernsweep.cli.printing import print_json
from kernsweep.project.folders import project_root
from kernsweep.report.document import Block, render
from kernsweep.report.terminal import grid
from kernsweep.runner.revision import commit_of, planning
from kernsweep.text import say

_MOST_POINTS_ON_A_TERMINAL = 20


def configure(parser: ArgumentParser) -> None:
    add_grid(parser)
    add_format(parser, ["table", "markdown", "json"])
    parser.add_argument(
        "--against", metavar="GIT_REF", help="list what was added and removed since this commit"
    )


def run(arguments: Namespace) -> int:
    if arguments.against is not None:
        return _against(arguments)
    entries = _entries(arguments)
    if arguments.format == "json":
        print_json(entries)
        return 0
    blocks, points = list(grid.summary(entries)), grid.first_round(entries)
    if arguments.format == "markdown":
        blocks.append(grid.listing(points, "The points", folded=True))
    elif sys.stdout.isatty() and len(points) > _MOST_POINTS_ON_A_TERMINAL:
        # They would push the summary off the screen.
        blocks.append("To list the points too, send this to a pipe or a file: `| less`.")
    else:
        blocks.append("\n".join(map(grid.line, points)))
    print(render(blocks, arguments.format), end="")
    return 0


def _entries(arguments: Namespace) -> list[grid.PlannedPoint]:
    from kernsweep.plan.planner import make_plan

    plan = make_plan(arguments.overrides, config_dirs=arguments.config_dir, may_search=True)
    for notice in plan.notices:
        say(notice)
    return [grid.entry_of(point) for point in plan.points]


def _against(arguments: Namespace) -> int:
    from kernsweep.runner.checkout import at_commit

    with at_commit(commit_of(arguments.against), project_root()) as side:
        folder = side.folder
        folders = [f"--config-dir={_counterpart(path, folder)}" for path in arguments.config_dir]
        with closing(planning(folder, [*folders, *arguments.overrides], side.variables)) as then:
            entries = _entries(arguments)
            before = then.answer()
    changed = grid.changes(before.entries, entries)
    refusal = before.refusal and f"At {arguments.against} there is no such grid: {before.refusal}"
    if arguments.format == "json":
        print_json(changed)
        if refusal:
            say(refusal)
        return 0
    answer, *listings = grid.change_summary(changed, arguments.against)
    blocks: list[Block] = [answer, refusal or "", *grid.summary(entries), *listings]
    print(render(blocks, arguments.format), end="")
    return 0


def _counterpart(path: Path, folder: Path) -> Path:
    """A folder of the project as it was then. One outside it stays as it is."""
    here, path = project_root(), path.resolve()
    return folder / path.relative_to(here) if path.is_relative_to(here) else path
