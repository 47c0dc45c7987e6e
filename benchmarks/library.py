"""The built-in kernels against their best peers, and against their targets, as Markdown.

    python benchmarks/library.py [PART...] [KEY=VALUE...] [--output-dir DIR]

One sweep checks and times every part, as CUPTI spans with a cold cache and default options. Each
table is printed once its points are measured. Exits 1 if a target is missed or a point fails.

Needs a GPU and the extra `cupti`, except for the part `compile-time`. The parts `backward` and
`cross-entropy` need `liger-kernel`. The part `topk` compiles its rivals from the headers of a
wheel, which it never imports: pip install --no-deps flashinfer-python==0.7.8.post1
"""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from benchmarks._library import compile_time
from benchmarks._library.parts import PARTS, Part, in_measuring_order
from benchmarks._library.report import Report, Target, table
from benchmarks._library.results import Results
from benchmarks._library.sweeping import measure

COMPILE_TIME = "compile-time"
NAMES = (*PARTS, COMPILE_TIME)


def measured_reports(
    names: Sequence[str], overrides: Sequence[str], output_dir: Path | None
) -> Iterator[tuple[str, Report]]:
    """Each part's report, as soon as its rows are in. If the sweep dies, the rest have gaps."""
    if not (waiting := {name: part for name, part in PARTS.items() if name in names}):
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        cases = in_measuring_order(waiting.values())
        for results in measure(cases, Path(folder), output_dir or Path(folder), overrides):
            for name in [name for name, part in waiting.items() if results.covers(part.cases())]:
                yield name, report_of(waiting.pop(name), results)
    for name, part in waiting.items():
        yield name, report_of(part, results)


def report_of(part: Part, results: Results) -> Report:
    """The part's own report, with the machine, and with its failures as one more target."""
    report, cases = part.report(results), part.cases()
    caption = f"{report.caption} Times are in µs{results.machine()}."
    failed = [c.point_name(name) for c in cases for name in c.backends if results.failed(c, name)]
    targets = list(report.targets)
    if failed:
        targets.append(Target("failed points", len(failed), 0, at_most=True, where=failed[0]))
    return replace(report, caption=caption, targets=targets, notes=results.notes(cases))


def reports(
    names: Sequence[str], overrides: Sequence[str], output_dir: Path | None
) -> Iterator[tuple[str, Report]]:
    yield from measured_reports(names, overrides, output_dir)
    if COMPILE_TIME in names:  # Last, when no other compiler runs.
        with tempfile.TemporaryDirectory() as folder:
            yield COMPILE_TIME, compile_time.report(Path(folder))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "words",
        nargs="*",
        metavar="PART or KEY=VALUE",
        help=f"any of {', '.join(NAMES)}, and by default all; or a setting, such as timer=events",
    )
    parser.add_argument(
        "--output-dir", type=lambda name: Path(name).resolve(), help="keep the rows and logs here"
    )
    arguments = parser.parse_intermixed_args()
    overrides = [word for word in arguments.words if "=" in word]
    names = [word for word in arguments.words if "=" not in word] or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"there is no part '{unknown[0]}'. The parts are {', '.join(NAMES)}.")

    targets: list[Target] = []
    for name, report in reports(names, overrides, arguments.output_dir):
        print(f"### {name}\n\n{report.markdown()}\n", flush=True)
        targets += report.targets
    if len(names) > 1:
        print(f"### All targets\n\n{table(target.line for target in targets)}\n")
    missed = sum(not (target.is_met or target.is_stretch) for target in targets)
    print(f"Missed targets: {missed}." if missed else "No target is missed.")
    return int(bool(missed))


if __name__ == "__main__":
    raise SystemExit(main())
