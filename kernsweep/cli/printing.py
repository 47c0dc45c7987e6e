"""What commands write to stdout."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from kernsweep.report.text import printable


def console() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def print_json(items: Iterable[Any]) -> None:
    lines = ",\n".join(json.dumps(_finite(item)) for item in items)
    print(f"[\n{lines}\n]" if lines else "[]")


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are spelled as text."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console().print(table)
