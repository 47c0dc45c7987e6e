"""Recognises a `conf/` that another Hydra application owns, to say how to keep out of it."""

from collections.abc import Iterator
from contextlib import contextmanager

from kernsweep.errors import UsageError
from kernsweep.plan.config.keys import GROUPS
from kernsweep.project.folders import ProjectFolders

# Mistakes in these are as a rule the user's own typos.
_MOST_WRITTEN = ("conf/experiment/", "conf/kernel/", "conf/shape/", "conf/kernsweep.")


@contextmanager
def naming_the_way_out(folders: ProjectFolders) -> Iterator[None]:
    """Adds the advice to an error in a file of `conf/` that may not be meant for kernsweep."""
    try:
        yield
    except UsageError as error:
        message = str(error).removeprefix(f"{folders.root}/")
        if not message.startswith("conf/") or not (advice := folders.way_out("conf")):
            raise
        names = {entry.stem for entry in folders.conf.glob("[!._]*")}
        if message.startswith(_MOST_WRITTEN) and names <= {*GROUPS, "kernsweep"}:
            raise
        raise UsageError(f"{error}\n{advice}") from None
