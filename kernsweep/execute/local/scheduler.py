"""The loop that keeps workers and the compile pool busy, for one value of `device`."""

from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain, zip_longest
from multiprocessing.connection import wait

from kernsweep.devices.gpu_lock import POLL_S
from kernsweep.execute.local import Local
from kernsweep.execute.local.compile_pool import CompilePool, pool_size
from kernsweep.execute.local.device_queue import DeviceQueue
from kernsweep.execute.order import grouped, in_order
from kernsweep.execute.process.handle import WorkerHandle
from kernsweep.execute.session import SessionContext
from kernsweep.records import Placement, Point, Result
from kernsweep.system.python_env import PythonEnv
from kernsweep.toolchains import environment_for

# Whether to go on waiting for the pool depends on the time too.
_LONGEST_WAIT_S = 0.5


class Scheduler:
    """A queue for each GPU, or one for the CPU, and the compile pools that they share."""

    def __init__(self, device: str, settings: Local, context: SessionContext) -> None:
        self.device, self._settings, self._context = device, settings, context
        placement = Placement.named(device)
        # Each environment has compilers of its own, so each gets a pool, and a share of the cores.
        pythons = dict.fromkeys(map(PythonEnv.of, context.planned)) or {None: None}
        size = pool_size(settings, placement, context)
        size = size and max(size // len(pythons), 1)
        self._pools: dict[str | None, CompilePool] = {}
        for number, python in enumerate(pythons):
            server = context.servers.with_environment(environment_for(placement), python)
            pool = CompilePool(size, server, context.log_dir, first_log=number * size)
            self._pools[python.name if python else None] = pool
        self._queues: dict[Placement, DeviceQueue] = {}

    @property
    def finished(self) -> bool:
        return all(queue.finished for queue in self._queues.values())

    def add(self, points: Sequence[Point]) -> None:
        shares = grouped(in_order(points), lambda point: point.placement)
        for placement, share in shares.items():
            if placement not in self._queues:
                workers = self._settings.workers
                self._queues[placement] = DeviceQueue(placement, workers, self._context)
            self._queues[placement].add(share)
        upcoming = filter(None, chain(*zip_longest(*shares.values())))
        for python, own in grouped(upcoming, lambda point: point.python).items():
            self._pools[python].add(own)

    def compile(self) -> None:
        """Import the compilers and let the pools finish, without taking any GPU's lock."""
        for pool in self._pools.values():
            pool.server.import_now()
        while busy := self._advance_pools(paused=False):
            wait([each.connection for each in busy], _LONGEST_WAIT_S)

    def _advance_pools(self, *, paused: bool) -> list[WorkerHandle]:
        """Returns the processes that are compiling."""
        for pool in self._pools.values():
            pool.advance(paused=paused)
        workers = (each for pool in self._pools.values() for each in pool.workers)
        return [each for each in workers if each.busy and not paused]

    def step(self) -> list[Result]:
        """Hand out points, wait for news from any process, and return what has finished."""
        queues = self._queues.values()
        # Busy compilers would slow the host's part of a timed call.
        timing = any(worker.timing for queue in queues for worker in queue.busy)
        compiling = self._advance_pools(paused=timing)
        # An earlier version waits for one GPU while it holds another, and does not say so.
        in_line = any(queue.lock.waiting for queue in queues)
        for queue in queues:
            if in_line and queue.finished:
                queue.leave_gpu()
            queue.feed(self._pools)
        workers = [worker for queue in queues for worker in queue.busy if not worker.paused]
        watched = workers + compiling
        contested = any(queue.lock.waiting or queue.lock.wanted for queue in queues)
        longest_s = POLL_S if contested else _LONGEST_WAIT_S if watched else 0
        patience_s = min([longest_s, *(each.seconds_left() for each in watched)])
        wait([each.connection for each in watched], max(patience_s, 0))
        results = [result for worker in workers if (result := worker.poll())]
        return [self._pools[result.point.python].noted_in(result) for result in results]

    def close(self) -> None:
        with ExitStack() as closing:
            for queue in self._queues.values():
                closing.callback(queue.leave_gpu)
            for pool in self._pools.values():
                pool.close()
