"""Makes a Plan: from overrides, or from the points of an earlier run."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import yaml

from kernsweep.errors import UsageError, suggest
from kernsweep.plan.command import named_settings, tuning_settings
from kernsweep.plan.config.axes import DELETED, Axis, command_line_axes
from kernsweep.plan.config.foreign import naming_the_way_out
from kernsweep.plan.config.keys import (
    COMPONENTS,
    PLUGIN_SECTIONS,
    all_readers,
    declared_keys,
    unknown_key,
)
from kernsweep.plan.config.memo import Memo
from kernsweep.plan.config.settings import Settings, Value, nest
from kernsweep.plan.grid import Grid
from kernsweep.plan.grid.presets import preset_name
from kernsweep.plan.grid.spaces import require_apart
from kernsweep.plan.points import PointMaker, told_apart_by_gpu
from kernsweep.plan.pythons import IMPORT_IN_BUILDER, lacks_a_module
from kernsweep.plan.selection import Selection, Selector
from kernsweep.plugin.base import backends
from kernsweep.plugin.discovery import discover
from kernsweep.plugin.output import stdout_to_stderr
from kernsweep.project.folders import current_folders, from_here, project_root
from kernsweep.records import Plan, Point

_FAST_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_ROOT_CONFIG = re.compile(r"(?<!experiment/)\bkernsweep\.ya?ml:\d+$")
_RUN_KEYS = ("baseline", "repeats", "max_repeats", "output_dir", "executor.", "search.")


def make_plan(
    overrides: Sequence[str],
    *,
    config_dirs: Sequence[Path] = (),
    multirun: bool = True,
    auto_repeats: bool = False,
    may_search: bool = False,
) -> Plan:
    """Validate every point of a grid. Raises UsageError, and neither runs nor writes anything.

    `auto_repeats` makes `repeats=auto` the default, as it is where two commits are compared.
    `may_search` says that the caller carries out a search, whose plan has only its first points.
    """
    with naming_the_way_out(current_folders()):
        return _make_plan(overrides, config_dirs, multirun, auto_repeats, may_search)


def _make_plan(
    overrides: Sequence[str],
    config_dirs: Sequence[Path],
    multirun: bool,
    auto_repeats: bool,
    may_search: bool,
) -> Plan:
    selector = Selector(discover(), config_dirs)
    grids = _grids(selector, overrides, multirun)
    searches = any(grid.searches for grid in grids)
    if searches and not may_search:
        raise UsageError("only a sweep can search. Give this command its options, and search=none.")
    points: dict[tuple[str, int], Point] = {}
    setups: dict[str, Point] = {}
    rounds: dict[tuple[str, int], int] = {}
    count = 0
    whole_run: dict[str, Any] = {}
    run_keys = [key for key in all_readers() if key.startswith(_RUN_KEYS)]
    first: Settings = {}
    presets: list[str | None] = []
    with stdout_to_stderr():
        for grid, selections in [(grid, grid.check()) for grid in grids]:
            baselines = {name for selection in selections for name in backends(selection.kernel)}
            presets += map(preset_name, selections)
            rounds_of = Memo(run_keys, partial(_rounds, whole_run, baselines, auto_repeats))
            for selection, settings, case in grid.combinations():
                first = first or settings
                repeats, max_repeats = rounds_of(settings, selection)
                if not max_repeats and not _is_from_root(settings["max_repeats"]):
                    selector.notices["max_repeats has no effect without repeats=auto"] = None
                for point in grid.points(selection, settings, case):
                    if searches:
                        require_apart(point, setups)
                    count += point.search["budget"] - 1 if point.search else 0
                    points.setdefault(key := (point.point_id, point.device_index), point)
                    if point.counts:  # An override can make one point of several cases.
                        counts = {**(points[key].counts or {}), **point.counts}
                        points[key] = replace(points[key], counts=counts)
                    if max_repeats and max_repeats > (points[key].max_repeats or 0):
                        points[key] = replace(points[key], max_repeats=max_repeats)
                    count += max(repeats - rounds.get(key, 0), 0)
                    rounds[key] = max(repeats, rounds.get(key, 0))
                grid.require_within_limit(count)
            for rule in grid.idle_exclusions:
                origin = next(iter(rule.wanted.values())).origin
                selector.notices[f"{origin or 'exclude'}: this exclusion matches no point"] = None
    if not points:
        raise UsageError("the grid is empty: no kernel has the backend, or `exclude` took all")

    planned = told_apart_by_gpu(list(points.values()))
    for idle in [] if searches else _typed_search_settings(first):
        selector.notices[f"{idle} has no effect without a search, such as search=auto"] = None
    if searches and not any(point.search for point in planned):
        advice = "Declare a backend's `space`, or list values: options.NAME=a,b."
        selector.notices[f"There is no space to search. {advice}"] = None
    return Plan(
        points=_in_rounds(planned, list(rounds.values())),
        expectations=tuple(r.over(planned) for g in grids for r in g.experiment.expect_rules),
        executor=whole_run["executor"],
        executor_settings=_section(whole_run, "executor."),
        output_dir=_output_dir(whole_run["output_dir"], first["output_dir"]),
        config_yaml=_as_yaml(first, planned[0], grids[0]),
        notices=_notices(selector, planned),
        search=whole_run["search"],
        search_settings=_section(whole_run, "search."),
        command=_command(overrides, config_dirs, multirun),
        presets=tuple(filter(None, dict.fromkeys(presets))),
    )


def _output_dir(folder: str, value: Value) -> str:
    """A file's folder starts from the project's root, and a typed one from the current folder."""
    return str(from_here(project_root(), folder)) if value.origin else folder


def _command(overrides: Sequence[str], config_dirs: Sequence[Path], multirun: bool) -> str:
    flags = [*(["-m"] if multirun else []), *(f"--config-dir={folder}" for folder in config_dirs)]
    return f"python -m kernsweep {shlex.join([*overrides, *flags])}"


def _section(whole_run: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {k.removeprefix(prefix): v for k, v in whole_run.items() if k.startswith(prefix)}


def _typed_search_settings(settings: Settings) -> list[str]:
    keys = [key for key in all_readers() if key in settings and key.startswith("search.")]
    return [key for key in keys if settings[key].origin is None]


def _in_rounds(points: Sequence[Point], rounds: Sequence[int]) -> tuple[Point, ...]:
    """Every point's first round, then the second of those that want one, and so on."""
    return tuple(
        replace(point, repeat=repeat) if repeat else point
        for repeat in range(max(rounds))
        for point, wanted in zip(points, rounds, strict=True)
        if repeat < wanted
    )


def config_yaml(overrides: Sequence[str], *, config_dirs: Sequence[Path] = ()) -> str:
    """The composed config of a grid's first point, with its axes; or the root's, given nothing."""
    if overrides:
        return make_plan(overrides, config_dirs=config_dirs, may_search=True).config_yaml
    with naming_the_way_out(current_folders()):
        root = Selector(discover(), config_dirs).tree.compose({})
    return _dump(nest({key: value.data for key, value in root.items()}))


def asked_again(selector: Selector, point: Point) -> tuple[Selection, Settings]:
    """The selection and the settings that give this point, under today's plugins."""
    asked = {"python": None, "pass": "forward"} | named_settings(point) | tuning_settings(point)
    groups = [group for group in COMPONENTS if group in asked]
    choices = {g: selector.tree.option_named(g, asked.pop(g)) for g in groups}
    selection = selector.select(choices)
    if not selection.backends:
        raise UsageError(f"kernel '{point.kernel}' no longer has a backend '{point.backend}'")
    declared = declared_keys(selection.kernel, selection.backends)
    if gone := [k for k in asked if k.startswith(PLUGIN_SECTIONS) and k not in declared]:
        raise unknown_key(gone[0], {point.kernel: declared})
    asked |= {"description": point.description, "baseline": point.baseline}
    settings = selection.settings | {key: Value(data) for key, data in asked.items()}
    return selection, settings


def replan(plan: Plan, points: Sequence[Point], project_dir: Path) -> Plan:
    """The same points under today's plugins, whose new fields take their defaults."""
    selector = Selector(discover(project_dir))
    maker = cache(partial(PointMaker, selector))
    fresh: list[Point] = []
    with stdout_to_stderr():
        for point in points:
            selection, settings = asked_again(selector, point)
            again = maker(selection).points(settings, point.experiment, point.case)
            kept = {n: getattr(point, n) for n in ("repeat", "max_repeats", "counts", "search")}
            fresh += [replace(p, **kept) for p in again]
    fresh = told_apart_by_gpu(fresh)
    ids = {old.point_id: new.point_id for old, new in zip(points, fresh, strict=True)}
    expectations = [
        replace(expectation, point_ids=tuple(ids[i] for i in expectation.point_ids if i in ids))
        for expectation in plan.expectations
        if len(points) == len(plan.points) or expectation.min_speedup is None
    ]
    return replace(
        plan,
        points=tuple(fresh),
        expectations=tuple(expectations),
        notices=_notices(selector, fresh),
    )


def _grids(selector: Selector, overrides: Sequence[str], multirun: bool) -> list[Grid]:
    typed = command_line_axes(overrides, selector.globbable)
    multirun |= any(
        axis.name == "experiment" and (axis.size > 1 or _names_one(axis)) for axis in typed
    )
    swept = [] if multirun else [axis.name for axis in typed if axis.size > 1]
    _refuse_sweeps([name for name in swept if not name.startswith("options.")])
    grids = _grid_of_each_experiment(selector, typed)
    _refuse_sweeps([] if all(grid.searches for grid in grids) else swept)
    return grids


def _names_one(experiment: Axis) -> bool:
    return experiment.choices[0].get("experiment", Value(None)).data not in (None, DELETED)


def _refuse_sweeps(swept: Sequence[str]) -> None:
    if swept:
        raise UsageError(f"{swept[0]} has several values. Add -m (--multirun) to sweep them.")


def _grid_of_each_experiment(selector: Selector, typed: Sequence[Axis]) -> list[Grid]:
    others = [axis for axis in typed if axis.name != "experiment"]
    if (named := next((axis for axis in typed if axis.name == "experiment"), None)) is None:
        return [Grid(selector, None, others)]
    if named.size > 1000:
        raise UsageError("experiment takes names of files in conf/experiment")
    names = [choice.get("experiment", Value({})).data for choice in named.choices]
    options = [
        None if name is None or name is DELETED else selector.tree.option_named("experiment", name)
        for name in names
    ]
    return [Grid(selector, option, others) for option in options]


def _rounds(
    whole_run: dict[str, Any],
    baselines: set[str],
    auto_repeats: bool,
    settings: Settings,
    selection: Selection,
) -> tuple[int, int | None]:
    """A point's planned rounds, and its `max_repeats` if further ones may follow.

    Its run-wide settings must match, or else join, `whole_run`.
    """
    if (baseline := selection.read("baseline", settings)) not in baselines:
        hint = suggest(baseline, baselines)
        raise settings["baseline"].error(f"baseline '{baseline}' is no backend. {hint}")
    keys = [key for key in selection.readers if key.startswith(("executor.", "search."))]
    own = {group: selection.name(group) for group in ("executor", "search")}
    own |= {key: selection.read(key, settings) for key in ("output_dir", *keys)}
    if not own["output_dir"] or "\0" in own["output_dir"]:
        raise UsageError("output_dir must be the path of a folder")
    for key, value in own.items():
        if whole_run.setdefault(key, value) != value:
            hint = f". List them in brackets: '{key}=[0,1]'" if key == "executor.gpus" else ""
            raise UsageError(f"{key} applies to the whole run, and cannot be swept{hint}")
    repeats, most = (selection.read(key, settings) for key in ("repeats", "max_repeats"))
    # A project's root config is often a copy of ours, so its `repeats: 1` asks for nothing.
    unset = repeats == 1 and _is_from_root(settings["repeats"])
    if repeats == "auto" or (auto_repeats and unset and own["executor"] != "inline"):
        return 1, most
    return repeats, None


def _is_from_root(value: Value) -> bool:
    return bool(_ROOT_CONFIG.search(value.origin or ""))


def _notices(selector: Selector, points: Sequence[Point]) -> tuple[str, ...]:
    skipped = [f"Skipping {b.message}" for b in selector.catalog.broken_files]
    if any(map(lacks_a_module, skipped)) and any(point.python for point in points):
        skipped.append(IMPORT_IN_BUILDER)
    return (*skipped, *selector.notices)


def _as_yaml(settings: Settings, point: Point, grid: Grid) -> str:
    names = {f"{group}.name": settings[f"{group}.name"].data for group in COMPONENTS}
    resolved = named_settings(point) | tuning_settings(point)
    if point.search:
        resolved |= {f"options.{name}": axis for name, axis in point.search["space"].items()}
    scalars = {k: settings[k].data for k in all_readers() if k in settings and k not in resolved}
    config = nest(names | {k: v for k, v in (resolved | scalars).items() if k not in COMPONENTS})
    if grid.name:
        config["experiment"] = grid.name
    if not (swept := grid.swept()):
        return _dump(config)
    for key in [key for key in swept if isinstance(resolved.get(key), str)]:
        swept[key] = [str(v) if isinstance(v, int | float) else v for v in swept[key]]  # as typed
    # A long axis is nearly always one of integers, which libyaml writes alike and much sooner.
    integers = all(type(item) is int for items in swept.values() for item in items)
    return _dump(config) + _dump({"sweep": swept}, _FAST_DUMPER if integers else yaml.SafeDumper)


def _dump(config: dict[str, Any], dumper: Any = yaml.SafeDumper) -> str:
    plain = json.loads(json.dumps(config, default=str))
    text: str = yaml.dump(plain, Dumper=dumper, sort_keys=False)
    return text
