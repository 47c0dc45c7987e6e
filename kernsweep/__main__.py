import gc
import sys
from pathlib import Path
from typing import NoReturn

from kernsweep.cli import main
from kernsweep.project.folders import project_root


def run() -> NoReturn:
    code = main()
    gc.freeze()  # The collections at exit would spend half a second on torch's objects.
    sys.exit(code)


if __name__ == "__main__":
    if sys.path[0] == str(Path.cwd()):  # From a subfolder, import what the root would.
        sys.path[0] = str(project_root())
    run()
