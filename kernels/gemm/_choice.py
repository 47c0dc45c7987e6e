"""Which kernel a product gets, and the spaces in which to search its options."""

from collections.abc import Iterable

from kernsweep import Kernel, Unsupported

from ._hopper._plan import choose_hopper_plan
from ._plan import choose_plan
from ._product import Options, Plan, Product
from ._tiles import TILELANG_SPACE

BOTH_KERNELS_SPACE: dict[str, Iterable[int]] = TILELANG_SPACE | {
    "block_m": (8, 16, 32, 48, 64, 96, 128, 160, 256),
    "block_n": (16, 32, 64, 128, 192, 256),
    "multicast": (False, True),
}


def tilelang_plan(work: Product, options: Options) -> Plan:
    """Unless `specialize` decides, the Hopper kernel takes whatever it can."""
    if options.specialize is not False:
        try:
            return choose_hopper_plan(work, options)
        except Unsupported:
            if options.specialize or options.multicast:
                raise
    if options.multicast:
        raise Unsupported("only specialized warps multicast")
    return choose_plan(work, options, tilelang=True)


def can_overlap(problem: Kernel) -> bool:
    """Whether a launch can start before the one ahead of it ends. The interpreter's cannot."""
    return problem.gpu.capability >= 90 and problem.device.type != "cpu"
