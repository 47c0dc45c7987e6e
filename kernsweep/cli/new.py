"""Write a working plugin to kernels/NAME.py."""

from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from kernsweep.errors import UsageError
from kernsweep.project.folders import current_folders, from_here

_TEMPLATE = '''\
import torch

from kernsweep import Cost, Kernel, dim, kernel{imports}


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

_CUDA_BACKEND = """

@{cls}.backend("cuda", toolchain="cuda")
def build_cuda(problem: {cls}, block: int = 256):  # options.block
    module = load_cuda("{source}", defines={{"ELEMENT": problem.dtype, "BLOCK": block}})

    def call(x):
        y = torch.empty_like(x)
        module.scale[(problem.n + block - 1) // block, block](x, y, problem.factor, problem.n)
        return y

    return call
"""

_CUDA_SOURCE = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// ELEMENT and BLOCK come from the builder's `defines`.
extern "C" __global__ void scale(const ELEMENT* x, ELEMENT* y, float factor, long long n) {
  long long i = (long long)blockIdx.x * BLOCK + threadIdx.x;
  if (i < n) y[i] = ELEMENT(float(x[i]) * factor);
}
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="in kebab-case, such as fused-add")
    parser.add_argument(
        "--cuda", action="store_true", help="add a backend in CUDA C++, in kernels/_NAME.cu"
    )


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
    folders = current_folders()
    file = from_here(folders.root, folders.name_of("kernels")) / f"{name.replace('-', '_')}.py"
    texts = {file: _TEMPLATE.format(name=name, cls=cls, imports="")}
    if arguments.cuda:
        source = file.with_name(f"_{file.stem}.cu")
        fields = {"name": name, "cls": cls, "imports": ", load_cuda", "source": source.name}
        texts = {file: (_TEMPLATE + _CUDA_BACKEND).format(**fields), source: _CUDA_SOURCE}
    _write_all(texts)
    written = " and ".join(map(str, texts))
    print(f"Wrote {written}. Try it:\n  python -m kernsweep kernel={name} shape.n=64k,1M -m")
    return 0


def _write_all(texts: dict[Path, str]) -> None:
    """Write all of the files or none, and replace no file."""
    with ExitStack() as undo:
        for file, text in texts.items():
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("x") as opened:
                    undo.callback(file.unlink)
                    opened.write(text)
            except OSError as error:
                raise UsageError(f"cannot write {file}: {error.strerror}") from None
        undo.pop_all()
