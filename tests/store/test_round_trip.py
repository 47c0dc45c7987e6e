import json
import tempfile
from dataclasses import asdict, replace
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st
from project import CHECKOUT

import kernsweep
from kernsweep.records import Flag, Machine, Plan, Point, Result, Source, Status, Timing
from kernsweep.store.recorder import Recorder
from kernsweep.store.runs import create_run

TEXT = st.text(max_size=12)
INTEGER = st.integers(0, 2**63 - 1)
NUMBER = st.floats(allow_nan=False)
TIME = st.floats(1e-3, 1e12)


def maps(values):
    return st.dictionaries(TEXT, values, max_size=3)


POINTS = st.builds(
    Point,
    kernel=st.sampled_from(["a", "b-2"]),
    dims=st.dictionaries(st.sampled_from(["m", "n", "rows", "seed"]), INTEGER),
    **dict.fromkeys(("params", "options", "config"), maps(TEXT)),
    **dict.fromkeys(
        ("point_id", "backend", "dtype", "device", "timer", "profiler", "command"), TEXT
    ),
    **dict.fromkeys(("experiment", "case", "description"), st.none() | TEXT),
    **dict.fromkeys(("seed", "repeat"), INTEGER),
    **dict.fromkeys(("timeout_s", "compile_timeout_s"), TIME),
    source=st.builds(Source, st.just("."), st.just(()), st.just(()), TEXT),
)
TIMINGS = st.builds(Timing, *[TIME] * 6, st.lists(TIME, max_size=5).map(tuple), NUMBER)
RESULTS = st.sampled_from(Status).flatmap(
    lambda status: st.builds(
        Result,
        point=POINTS,
        status=st.just(status),
        timing=TIMINGS if status is Status.OK else st.none(),
        machine=st.builds(Machine, TEXT, maps(TEXT)),
        started_at=st.datetimes(datetime(1970, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
        message=st.none() | TEXT,
        flags=st.lists(st.sampled_from(Flag), unique=True).map(tuple),
        **dict.fromkeys(("flops", "bytes", "max_error", "compile_s"), st.none() | NUMBER),
        peak_memory_bytes=st.none() | INTEGER,
        metrics=maps(NUMBER),
        info=maps(TEXT),
    )
)


def stored(result):
    """The row from the journal while the run is open, and from Parquet after it."""
    with tempfile.TemporaryDirectory() as folder:
        plan = Plan(
            points=(result.point,),
            executor="local",
            executor_settings={},
            output_dir=folder,
            config_yaml="",
        )
        run = create_run(plan, {})
        assert run.plan() == plan
        with Recorder(run) as recorder:
            recorder.record(result)
            during = kernsweep.load(folder)
        after = kernsweep.load(folder)
    assert during.equals(after)
    (row,) = after.to_pylist(maps_as_pydicts="strict")
    return row


@settings(max_examples=60)
@given(RESULTS)
def test_any_result_comes_back_unchanged(result):
    row = stored(result)
    given = asdict(result.point) | asdict(result) | asdict(result.machine)
    given |= asdict(result.timing) if result.timing else {}
    given |= {"config": result.point.config, "source_hash": result.point.source.hash}
    assert result.info.items() <= row.pop("info").items()
    for name in given.keys() & row.keys():
        assert row[name] == (
            list(given[name]) if isinstance(given[name], tuple) else given[name]
        ), name
    assert len(given.keys() & row.keys()) >= 27


@settings(max_examples=1)
@given(RESULTS)
def test_text_that_utf8_cannot_hold_is_spelled_out(result):
    assert stored(replace(result, message="caf\udce9"))["message"] == "caf\\udce9"


def test_a_run_stored_in_format_1_loads_whole():
    folder = CHECKOUT / "tests/store/format-1"
    (journal,) = folder.glob("runs/*/journal.jsonl")
    written = [json.loads(line) for line in journal.read_text().splitlines()]
    loaded = kernsweep.load(folder).to_pylist(maps_as_pydicts="strict")
    assert {row["status"] for row in loaded} == {"ok", "skipped", "incorrect"}
    for before, after in zip(written, loaded, strict=True):
        before["started_at"] = datetime.fromisoformat(before["started_at"])
        assert before.items() <= after.items()
