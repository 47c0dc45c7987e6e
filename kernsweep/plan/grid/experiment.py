"""The keys that describe a grid: `sweep`, `cases`, `exclude` and `expect`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from kernsweep import values
from kernsweep.errors import UsageError, suggest
from kernsweep.plan.command import named_settings, tuning_settings
from kernsweep.plan.config.axes import Axis, yaml_axis
from kernsweep.plan.config.keys import SWEEP_PREFIXES, group_key, swept_key
from kernsweep.plan.config.settings import Settings, Value, flatten, located, read
from kernsweep.plan.config.tree import ConfigTree
from kernsweep.plan.pythons import interpreter_name
from kernsweep.records import Expectation, Point, Status
from kernsweep.system.python_env import environments_root

CASE = "case"

_LIMITS: dict[str, values.Reader] = {
    "min_speedup": values.positive,
    "max_us": values.positive,
    "max_peak_memory_bytes": values.at_least(1),
    "status": values.one_of([status.value for status in Status]),
}


@dataclass(frozen=True)
class Filter:
    """Matches the points that have, for each key, the value or one of the listed values."""

    wanted: Settings

    def matches(self, point: Point) -> bool:
        actual = named_settings(point) | tuning_settings(point)
        actual |= {CASE: point.case, "profiler": point.profiler, "pass": point.timed_pass.value}

        def has(key: str, typed: Any) -> bool:
            if key == "python":
                root = environments_root(point.source.project_dir)
                return point.python == (typed and interpreter_name(str(typed), root))
            return key in actual and _equal(key, actual[key], typed)

        return all(
            any(has(key, item) for item in _items(value.data)) for key, value in self.wanted.items()
        )

    def options_among(self, names: Collection[str]) -> dict[str, list[Any]]:
        """The values that it wants for those of these options that it names."""
        return {
            n: _items(self.wanted[key].data)
            for n in names
            if (key := f"options.{n}") in self.wanted
        }

    def without(self, options: Collection[str]) -> "Filter":
        keys = {f"options.{name}" for name in options}
        return Filter({key: value for key, value in self.wanted.items() if key not in keys})


@dataclass(frozen=True)
class ExpectRule:
    """One entry of `expect`, before it is matched with points."""

    origin: str
    where: Filter
    limits: dict[str, Any]

    def over(self, points: Sequence[Point]) -> Expectation:
        ids = tuple(point.point_id for point in points if self.where.matches(point))
        if not ids:
            raise UsageError(
                f"{self.origin}: this expectation matches no point. Correct its `where`, "
                "or add '~expect' to run a part of the experiment without expectations."
            )
        return Expectation(self.origin, ids, **self.limits)


class Experiment:
    """The axes, exclusions and expectations that composed settings hold."""

    def __init__(self, settings: Settings, tree: ConfigTree) -> None:
        self._tree = tree
        if "sweep" in settings:
            raise settings["sweep"].error("`sweep` must be a mapping of keys to their values")
        # `backend: [torch, triton]` outside `sweep` picks from the group all the same.
        swept = {key: value for key, value in settings.items() if key in tree.groups}
        for key, value in settings.items():
            if key.startswith(SWEEP_PREFIXES):
                swept[swept_key(key).lstrip("+")] = value
        self.axes = [yaml_axis(key, value, tree.options) for key, value in swept.items()]
        if cases := _cases(settings.get("cases")):
            self.axes.append(Axis("cases", len(cases), lambda: cases))
        self.exclusions = [self._filter(rule) for rule in _entries(settings, "exclude")]
        self.expect_rules = [self._expect_rule(entry) for entry in _entries(settings, "expect")]
        self.filters = [*self.exclusions, *(rule.where for rule in self.expect_rules)]

    def _filter(self, rule: Value) -> Filter:
        wanted = {group_key(k): v for k, v in flatten(rule.data, "", rule.origin).items()}
        for key in wanted.keys() & self._tree.groups:
            with located(wanted[key].origin):
                names = [self._tree.option_named(key, item) for item in _items(wanted[key].data)]
            wanted[key] = Value(names, wanted[key].origin)
        for key, value in wanted.items():
            reader = values.integer if key.startswith("shape.") else None
            for item in _items(value.data) if reader or key == "dtype" else ():
                read(key, Value(item, value.origin), reader)
        return Filter(wanted)

    def _expect_rule(self, entry: Value) -> ExpectRule:
        if unknown := sorted(entry.data.keys() - {"where", *_LIMITS}):
            hint = suggest(unknown[0], ("where", *_LIMITS))
            raise entry.error(f"an expectation has no key '{unknown[0]}'. {hint}")
        where = entry.data.get("where") or {}
        given = {k: Value(data, entry.origin) for k, data in entry.data.items() if k != "where"}
        limits = {key: read(key, value, _LIMITS[key]) for key, value in given.items()}
        if not limits or not isinstance(where, dict):
            wanted = ", ".join(_LIMITS)
            raise entry.error(f"an expectation is a `where` mapping and one or more of {wanted}")
        return ExpectRule(
            entry.origin or "expect", self._filter(Value(where, entry.origin)), limits
        )


def _cases(cases: Value | None) -> list[Settings]:
    if cases is None or cases.data is None:
        return []
    named = cases.data
    if not isinstance(named, dict) or not all(isinstance(c, dict | None) for c in named.values()):
        raise cases.error("`cases` maps names to settings, as in `decode: {shape.batch: 1}`")
    return [
        flatten(case or {}, "", cases.origin) | {CASE: Value(_Name(name))}
        for name, case in named.items()
    ]


@dataclass(frozen=True)
class _Name:
    """A case's name. It is no string, so that it is not interpolated and no override makes one."""

    text: str


def case_name(settings: Settings) -> str | None:
    name = settings[CASE].data if CASE in settings else None
    return str(name.text) if isinstance(name, _Name) else None


def _entries(settings: Settings, key: str) -> list[Value]:
    if key not in settings or settings[key].data is None:
        return []
    entries = _items(settings[key].data)
    if not all(isinstance(entry, dict) and entry for entry in entries):
        raise settings[key].error(f"`{key}` must be a list of mappings")
    return [Value(entry, getattr(entry, "origin", None)) for entry in entries]


def _items(data: Any) -> list[Any]:
    return data if isinstance(data, list) else [data]


def _equal(key: str, actual: Any, typed: Any) -> bool:
    reader = values.dtype if key == "dtype" else values.reader_for(type(actual))
    try:
        return bool(values.plain(reader(typed)) == actual)
    except ValueError:
        return False
