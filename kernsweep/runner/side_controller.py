"""The process behind a `Side`: it plans a run, compiles it, and measures the rounds it is sent.

The messages hold only built-in types, since a side may be another commit of kernsweep itself.
"""

import gc
import signal
import sys
from contextlib import closing, suppress
from dataclasses import replace
from multiprocessing.connection import Connection

from kernsweep.errors import StoreError, UsageError
from kernsweep.execute.process.fork_server import ForkServers
from kernsweep.records import Result
from kernsweep.system.process_name import adopt_name
from kernsweep.text import say


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt, EOFError, ConnectionError),
        Connection(int(sys.argv[1])) as connection,
        closing(ForkServers()) as servers,
    ):
        _serve(connection, servers)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    gc.freeze()  # The collections at exit would spend half a second on torch's objects.
    return 0


def _with_limit(result: Result) -> Result:
    """Notes how often a verdict may be looked at, which every later comparison must allow for."""
    limit = result.point.max_repeats
    return replace(result, info={**result.info, "max_repeats": str(limit)}) if limit else result


def _serve(connection: Connection, servers: ForkServers) -> None:
    # Imported only now, so that the fork server imports torch at the same time.
    from kernsweep.execute.session import SessionContext, open_session
    from kernsweep.plan.planner import make_plan
    from kernsweep.report.terminal.progress import SweepProgress
    from kernsweep.runner.running import new_run
    from kernsweep.store.recorder import Recorder, import_ahead

    request, run = connection.recv(), None
    adopt_name(request.get("caller"))
    try:
        plan = make_plan(request["overrides"], auto_repeats=True)
        connection.recv()  # The caller decides which side's run is the older.
        run, points = new_run(plan), {point.point_id: point for point in plan.points}
        say(f"Run {run.id} measures {request['name']}")
        connection.send(
            {
                "output_dir": str(run.output_dir.resolve()),
                "run_id": run.id,
                "planned": [point.key for point in plan.points],
                "max_repeats": {i: p.max_repeats for i, p in points.items() if p.max_repeats},
                "remote": plan.executor not in ("local", "inline"),
            }
        )
        context = SessionContext(plan.points, run.path / "logs", servers, lambda _: None, say)
        with Recorder(run, plan.points) as recorder:
            with closing(open_session(plan, replace(context, sessions_on_host=2))) as session:
                session.compile_ahead(list(points.values()))
            if plan.executor == "local":
                plan = replace(
                    plan, executor_settings={**plan.executor_settings, "compile_ahead": 0}
                )
            import_ahead()  # In the recorder's thread, it could slow the other side's timed calls.
            connection.send({"compiled": True})
            while keys := connection.recv().get("measure"):
                run.set_planned(len({*keys, *recorder.rows, *(p.key for p in plan.points)}))
                progress = SweepProgress(len(keys), 0, live=False)
                # Closing the session ends its workers and frees the GPU. The fork server stays.
                with closing(open_session(plan, context)) as session:
                    session.submit([replace(points[i], repeat=repeat) for i, repeat in keys])
                    while result := session.take():
                        row = recorder.record(_with_limit(result))
                        if result.status.failed or not result.point.repeat:
                            progress.finished(row)
                connection.send({"rows": [recorder.rows[key] for key in keys]})
        connection.send({"finished": True})
    except (UsageError, StoreError, ChildProcessError) as error:
        broke_off = run is not None or not isinstance(error, UsageError)
        connection.send({"refusal": str(error), "broke_off": broke_off})
