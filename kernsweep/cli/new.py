"""Write a working plugin to kernels/NAME.py."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from kernsweep.errors import UsageError

_TEMPLATE = '''\
import torch

from kernsweep import Cost, Kernel, dim, kernel


@kernel(name="{name}", description="Multiply a vector by a constant.")
class {cls}(Kernel):
    n: int = dim(1_048_576)  # shape.n
    factor: float = 2.0  # kernel.factor

    def inputs(self):
        return (torch.randn(self.n, dtype=self.dtype, device=self.device),)

    def reference(self, x):
        """Every backend is checked against this, and the `torch` backend times it."""
        return x * self.factor

    def cost(self):
        return Cost(flops=self.n, bytes=2 * self.n * self.dtype.itemsize)


@{cls}.backend("chunked")
def build_chunked(problem: {cls}, chunks: int = 4):  # options.chunks
    # Import Triton or TileLang, compile and allocate here. Only the returned function is timed.
    return lambda x: torch.cat([part * problem.factor for part in x.chunk(chunks)])
'''


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="in kebab-case, such as fused-add")


def run(arguments: Namespace) -> int:
    from kernsweep.plugin.discovery import discover
    from kernsweep.plugin.registry import KERNEL_NAME, file_of

    name = arguments.name
    if not KERNEL_NAME.fullmatch(name):
        raise UsageError(f"a kernel's name is kebab-case, such as 'fused-add2'; got {name!r}")
    if taken := discover().kernels.get(name):
        raise UsageError(f"there is already a kernel '{name}', in {file_of(taken.__module__)}")
    cls = name.title().replace("-", "")
    if cls in ("Cost", "Kernel", "True", "False", "None"):
        cls += "Problem"
    file = Path("kernels", f"{name.replace('-', '_')}.py")
    try:
        file.parent.mkdir(exist_ok=True)
        with file.open("x") as plugin:
            plugin.write(_TEMPLATE.format(name=name, cls=cls))
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
    print(f"Wrote {file}. Try it:\n  python -m kernsweep kernel={name} shape.n=64k,1M -m")
    return 0
