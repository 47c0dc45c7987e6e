"""The points that wait for one GPU, or for the CPU, and the workers that measure them."""

import sys
from collections import deque
from collections.abc import Mapping, Sequence

from kernsweep.devices.cuda.neighbours import allows_neighbours
from kernsweep.devices.gpu_lock import POLL_S, GpuLock
from kernsweep.devices.machine import describe_machine
from kernsweep.execute.local.compile_pool import CompilePool
from kernsweep.execute.order import grouped, problem_of, worker_kind
from kernsweep.execute.process.capacity import usable_cores
from kernsweep.execute.process.fork_server import ForkServer
from kernsweep.execute.process.handle import WorkerHandle
from kernsweep.execute.process.worker import Assignment
from kernsweep.execute.session import SessionContext
from kernsweep.records import Placement, Point
from kernsweep.system.python_env import PythonEnv
from kernsweep.toolchains import COMPILERS, environment_for, libraries_for


class DeviceQueue:
    """Workers live until points of another `worker_kind`, or another sweep, need the device."""

    def __init__(self, placement: Placement, workers: int, context: SessionContext) -> None:
        self._machine = describe_machine(placement)
        self.lock = GpuLock(self._machine, context.say)
        self._placement, self._context = placement, context
        # Two workers on one GPU would time each other.
        self._most_workers = 1 if placement.on_gpu else workers
        self._workers: list[WorkerHandle] = []
        self._kind: object = None  # of those workers
        self._waiting: dict[object, deque[Point]] = {}  # by kind; none is empty

    @property
    def busy(self) -> list[WorkerHandle]:
        return [worker for worker in self._workers if worker.busy]

    @property
    def finished(self) -> bool:
        return not self._waiting and not self.busy

    def add(self, points: Sequence[Point]) -> None:
        for point in points:
            self._waiting.setdefault(worker_kind(point), deque()).append(point)
        for python, own in grouped(points, PythonEnv.of).items():
            server = self._server_of(python)
            distinct = {(p.backend, p.toolchain): p for p in own if not p.skip_reason}
            server.preload(name for point in distinct.values() for name in libraries_for(point))
            # A plugin that imports a compiler at its top has imported it here too.
            server.preload(name for name in COMPILERS if name in sys.modules)

    def _server_of(self, python: PythonEnv | None) -> ForkServer:
        return self._context.servers.with_environment(environment_for(self._placement), python)

    def feed(self, pools: Mapping[str | None, CompilePool]) -> None:
        """Give a point to each worker that has none. Each value of `python` has its pool."""
        if not self._take_turn(pools):
            return
        if self._waiting and not self.busy:
            kind = self._next_kind()
            count = min(self._most_workers, len(self._waiting[kind]))
            if kind != self._kind or count > len(self._workers):
                self._replace_workers(kind, count)
        for worker in self._workers:
            if (waiting := self._waiting.get(self._kind)) and not worker.busy:
                if point := pools[waiting[0].python].take_from(waiting):
                    self._context.started(point)
                    following = problem_of(waiting[0]) if waiting else None
                    worker.submit(point, rival_follows=following == problem_of(point))
                else:
                    worker.start()  # It opens the device meanwhile.
                if not waiting:
                    del self._waiting[self._kind]

    def _next_kind(self) -> object:
        return self._kind if self._kind in self._waiting else next(iter(self._waiting))

    def _take_turn(self, pools: Mapping[str | None, CompilePool]) -> bool:
        """Hand the GPU over, or ask for it, as is due. Returns whether this queue has it."""
        if self.lock.held and not self.lock.wanted and not any(w.paused for w in self.busy):
            return True
        if self.busy:
            self._share_while_compiling(*self.busy)
            return self.lock.held
        ready = bool(self._waiting) and self._has_compiled_point(pools)
        if self.lock.turn_is_over or not ready:
            self.leave_gpu()
        if ready:
            return self.lock.try_in_line()
        # If nobody else wants the GPU, the worker opens it while the pool compiles.
        return bool(self._waiting) and self.lock.try_if_free()

    def _has_compiled_point(self, pools: Mapping[str | None, CompilePool]) -> bool:
        waiting = self._waiting[self._next_kind()]
        return pools[waiting[0].python].ready_in(waiting) is not None

    def _share_while_compiling(self, worker: WorkerHandle) -> None:
        if worker.paused:
            if self.lock.held:
                self.lock.release()
            if self.lock.try_in_line():
                worker.end_pause()
        elif self.lock.turn_is_over and allows_neighbours(self._machine):
            worker.ask_to_pause(every_s=POLL_S)

    def leave_gpu(self) -> None:
        """End the workers too, so that the next sweep finds all of the GPU's memory free."""
        try:
            self._stop_workers()
        finally:
            self.lock.release()

    def _replace_workers(self, kind: object, count: int) -> None:
        """All are new, since each one's share of the cores depends on their number."""
        self._stop_workers()
        self._kind = kind
        threads = max(usable_cores() // count, 1) if count > 1 else None
        placement, job = self._placement, self._context.job
        python = PythonEnv.of(self._waiting[kind][0])
        server, machine = self._server_of(python), describe_machine(placement, python)
        for number in range(placement.index, placement.index + count):
            log = (self._context.log_dir / f"worker-{number}.log").resolve()
            assignment = Assignment(placement, machine, log, job, count, threads)
            self._workers.append(WorkerHandle(server, assignment))

    def _stop_workers(self) -> None:
        while self._workers:
            self._workers.pop().close()
