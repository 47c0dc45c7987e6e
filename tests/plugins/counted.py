"""Problems that note each time they draw inputs or run their reference, and keep state or none."""

from pathlib import Path

import torch

from kernsweep import Kernel, kernel

STATE = {"offset": 0.0}


def note(problem, step):
    with Path("notes").open("a") as file:
        print(problem.name, step, file=file)


class Counted(Kernel):
    mutates = (0,)

    def inputs(self):
        note(self, "inputs")
        rows = torch.randn(64, 40, device=self.device)
        return rows[:, 3:35].T, rows[0, 35:], 2.0

    def reference(self, x, neighbour, factor):
        note(self, "reference")
        return x.mul_(factor) + self.offset()

    def offset(self):
        return 0.0


@kernel(name="pure", pure=True)
class Pure(Counted):
    pass


@kernel(name="undeclared")
class Undeclared(Counted):
    pass


@kernel(name="holds-weights", pure=True)
class HoldsWeights(Counted):
    def inputs(self):
        self.bias = torch.randn(64, device=self.device)
        return super().inputs()

    def offset(self):
        return self.bias


@kernel(name="global-weights")
class GlobalWeights(Counted):
    def inputs(self):
        STATE["bias"] = torch.randn(64, device=self.device)
        return super().inputs()

    def offset(self):
        return STATE["bias"]


@kernel(name="global-mode")
class GlobalMode(Counted):
    def offset(self):
        return STATE["offset"]


@kernel(name="falsely-pure", pure=True)
class FalselyPure(GlobalMode):
    pass


def right(problem, turn: int = 0):
    STATE["offset"] = float(turn)
    assert problem.gpu.sms > 0  # Asking must not count as state that the problem holds.

    def call(x, neighbour, factor):
        assert (x.stride(), x.storage_offset()) == ((1, 40), 3)
        assert x.untyped_storage().data_ptr() == neighbour.untyped_storage().data_ptr()
        return x.mul_(factor) + problem.offset()

    return call


for each in (Pure, Undeclared, HoldsWeights, GlobalWeights, GlobalMode, FalselyPure):
    each.backend("right")(right)


@Pure.backend("wrong")
def remembers_its_answer(problem):
    answers = []
    return lambda x, _, factor: (answers.append(x.mul_(factor).clone()), answers[0].clone())[1]


@GlobalWeights.backend("wrong")
def keeps_its_first_weights(problem):
    seen = []
    return lambda x, _, factor: (seen.append(problem.offset()), x.mul_(factor) + seen[0])[1]


@GlobalMode.backend("wrong")
def ignores_its_mode(problem):
    earlier, STATE["offset"] = STATE["offset"], 7.0
    return lambda x, _, factor: x.mul_(factor) + earlier


@kernel(name="conjugate", pure=True)
class Conjugate(Kernel):
    def inputs(self):
        return (torch.randn(64, dtype=torch.complex64, device=self.device).conj(),)

    def reference(self, x):
        return x * 2


Conjugate.backend("right")(lambda problem, turn=0: problem.reference)
Conjugate.backend("wrong")(lambda problem: lambda x: (x.conj() if x.is_conj() else x) * 2)
