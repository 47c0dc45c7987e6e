"""What `capture` has found, as a preset's file and as a summary."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from kernsweep.inprocess.capture.coverage import Case, Uncovered
from kernsweep.project.folders import current_folders
from kernsweep.report.document import Block, Listing, render
from kernsweep.text import phrase

_SOURCE = "source: kernsweep.capture"
_MOST_SHOWN = 30  # cases in the summary


def is_captured(text: str) -> bool:
    """Whether a file may be replaced: it is empty, or an earlier capture."""
    return not text.strip() or _SOURCE in map(str.strip, text.splitlines())


@dataclass(repr=False)
class Captured:
    path: Path | None
    cases: list[Case] = field(default_factory=list)
    uncovered: list[Uncovered] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    @property
    def command(self) -> str | None:
        """The sweep over the preset, if it lies where a sweep can find it."""
        if self.path is None or "shape" not in self.path.parts[:-1]:
            return None
        folder = next(parent for parent in self.path.parents if parent.name == "shape")
        kernels = ",".join(dict.fromkeys(case.kernel for case in self.cases))
        name = self.path.relative_to(folder).with_suffix("").as_posix()
        words = [f"kernel={kernels}", f"shape={name}", "-m"]
        if folder.parent.resolve() != current_folders().conf.resolve():
            words.append(f"--config-dir={folder.parent}")
        return f"python -m kernsweep {shlex.join(words)}"

    def as_yaml(self) -> str:
        kernels: dict[str, dict[str, object]] = {}
        for case in self.cases:
            params = {f"kernel.{name}": value for name, value in case.params.items()}
            settings = {**case.dims, **params, "dtype": case.dtype, "preset.count": case.count}
            kernels.setdefault(case.kernel, {})[case.name] = settings
        body = yaml.safe_dump(
            {"kernels": kernels}, default_flow_style=None, sort_keys=False, width=999
        )
        rest = render([self._uncovered()], "table").splitlines()
        return f"{_SOURCE}\n{body}" + "".join(f"# {line}\n" for line in rest)

    def __repr__(self) -> str:
        lines = [
            (case.kernel, case.name, str(case.count), _problem(case))
            for case in self.cases[:_MOST_SHOWN]
        ]
        more = len(self.cases) - len(lines)
        blocks: list[Block] = [
            *self.notices,
            Listing(("kernel", "case", "calls", "problem"), lines),
            f"... and {more:,} more cases." if more else "",
            self._uncovered(),
        ]
        if not self.cases:
            blocks.append("No kernel covers an operator that ran, so no preset was written.")
        elif self.path:
            advice = self.command and f"To sweep it:\n  {self.command}"
            blocks.append(f"Wrote {self.path}. {advice or 'To sweep it, move it to conf/shape/.'}")
        return render(blocks, "table").rstrip()

    def _uncovered(self) -> Listing:
        lines = [(u.operator, str(u.count), u.largest, u.reason or "") for u in self.uncovered]
        return Listing(("operator", "calls", "largest", ""), lines, "No kernel covers:")


def _problem(case: Case) -> str:
    settings = {
        name: value for name, value in (case.dims | case.params).items() if value is not False
    }
    return phrase(*(n if v is True else f"{n}={v}" for n, v in settings.items()), case.dtype)
