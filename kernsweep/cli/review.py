"""Measure the experiments that this branch affects, at its base and as they are now, and compare.

Rounds of the two alternate until each point is decided (repeats=auto). Exits 1 if a point is
slower or newly fails, if an expectation is missed, or if a renamed kernel could not be compared.
Under --strict, so does any point at which a slowdown could hide.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path

from kernsweep.cli.arguments import add_build, add_format, add_judging, add_output_dir, add_strict
from kernsweep.plan.config.output_dir import project_output_dir
from kernsweep.project.folders import folders_of
from kernsweep.report.compare.review import reviewed
from kernsweep.report.document import Block, Heading, render
from kernsweep.report.terminal import grid
from kernsweep.runner.affected import (
    Affected,
    affected,
    dropped,
    experiment_files,
    no_longer_timed,
    project_near,
    removed_points,
)
from kernsweep.runner.checkout import Build, Checkout, with_working_tree
from kernsweep.runner.review import Novelty, measure, novelty_of
from kernsweep.runner.revision import fork_point
from kernsweep.runner.side import Refusal


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("base", metavar="GIT_REF", help="the branch that this one will join")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="such as max_repeats=8")
    parser.add_argument("--plan", action="store_true", help="say what would run; run nothing")
    add_build(parser)
    add_output_dir(parser)
    add_format(parser, ["table", "markdown"])
    add_judging(parser)
    add_strict(parser)


def run(arguments: Namespace) -> int:
    def show(blocks: Iterable[Block]) -> None:
        print(render(blocks, arguments.format), flush=True)

    commit, failed = fork_point(arguments.base), False
    project_dir = project_near(Path.cwd())
    arguments.output_dir = arguments.output_dir or project_output_dir(project_dir).resolve()
    build = Build(arguments.build, Path.cwd()) if arguments.build else None
    with with_working_tree(commit, project_dir, build) as (base, today):
        experiments = list(affected(base, today, commit, arguments.overrides))
        if not experiments:
            show([_nothing_to_review(commit, project_dir)])
            failed = arguments.strict and not experiment_files(project_dir)
        if gone := dropped(base, today, arguments.overrides):
            show([f"Experiments that this branch removes go unmeasured: {', '.join(gone)}."])
        for experiment in experiments:
            if arguments.plan:
                changed = grid.changes(experiment.before.entries, experiment.after.entries)
                blocks = [*grid.summary(experiment.after.entries)]
                blocks += grid.change_summary(changed, commit[:12])
            else:
                blocks, regressed = _measured(experiment, base, today, arguments)
                if untimed := no_longer_timed(experiment):
                    blocks.insert(0, f"Not compared: it no longer times {', '.join(untimed)}.")
                title = "Points that this branch removes go unmeasured"
                blocks.append(grid.listing(removed_points(experiment), title, folded=False))
                failed |= regressed or (arguments.strict and bool(untimed))
            if experiment.doubt:
                blocks.append(f"It counts because {experiment.doubt} changed, which it may read.")
            show([Heading(experiment.name), *blocks])
    return int(failed)


def _nothing_to_review(commit: str, project_dir: Path) -> str:
    conf = folders_of(project_dir).name_of("conf")
    if experiment_files(project_dir):
        return f"No experiment in {conf}/experiment has changed since {commit[:12]}."
    return (
        f"There is no experiment in {conf}/experiment, so nothing was reviewed. "
        "Write one, or name a built-in one with experiment=NAME."
    )


def _measured(
    experiment: Affected, base: Checkout, today: Checkout, arguments: Namespace
) -> tuple[list[Block], bool]:
    judging = arguments.threshold, arguments.noise_floor
    runs = measure(experiment, base, today, arguments.output_dir, *judging)
    if isinstance(runs.new, Refusal):
        return [f"It could not be measured: {runs.new.cause}"], True
    if not isinstance(runs.base, Refusal):
        return reviewed(runs.base, runs.new, *judging, strict=arguments.strict)
    broke_off, cause = runs.base.broke_off, runs.base.cause
    novelty = Novelty.OTHER if broke_off else novelty_of(experiment, base, today)
    if novelty is Novelty.ADDED:
        return reviewed(
            f"All of it is new, so the base was not measured: {cause}", runs.new, *judging
        )
    why = f"Nothing was compared. The base was not measured: {cause}"
    if renamed := novelty is Novelty.REPLACING:
        why += " Kernels or backends of the base are gone, as after a rename."
    blocks, failed = reviewed(why, runs.new, *judging)
    # A base that has the grid, but broke off, fails even a review that is not strict.
    return blocks, failed or broke_off or renamed or arguments.strict
