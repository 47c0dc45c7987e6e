"""The main script of a process in another Python environment, which has no kernsweep installed.

It makes single packages of the controller importable, and never a folder of them, since that
would bring the controller's torch or Triton along. Then it calls one of kernsweep's functions.
"""

import json
import os
import pkgutil
import sys
from collections.abc import Mapping
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from typing import TypedDict

VARIABLE = "KERNSWEEP_GUEST"  # holds a Loan as JSON, and marks the process and its children


class Loan(TypedDict):
    """What the controller lends. A package is given by the folder that holds it."""

    kernsweep: str
    project_dir: str
    pure: dict[str, str]  # packages for any Python
    compiled: dict[str, str]  # packages for a Python with this `abi`
    abi: str


class _Lender:
    """An import hook that finds only the packages that it is given."""

    def __init__(self, folders: Mapping[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def _main() -> None:
    loan: Loan = json.loads(os.environ[VARIABLE])
    spares = loan["pure"] | (loan["compiled"] if loan["abi"] == EXTENSION_SUFFIXES[0] else {})
    # Both ends must run one kernsweep. For all else, the environment's own copy wins.
    sys.meta_path.insert(0, _Lender({"kernsweep": loan["kernsweep"]}))
    sys.meta_path.append(_Lender(spares))
    sys.path.append(loan["project_dir"])
    sys.exit(pkgutil.resolve_name(sys.argv.pop(1))())


if __name__ == "__main__":
    _main()
