"""How the portable TileLang products bring a tile into shared memory."""

from typing import Any

import tilelang.language as T


def load_settings(matrix: T.Tensor, bulk: bool) -> dict[str, Any]:
    """The keywords of `T.copy`. With `bulk`, it uses the copy engine.

    Rows that are no multiple of 4 bytes load by the element. If there is only one such row,
    TileLang would try asynchronous copies, and fail to compile.
    """
    is_odd = int(matrix.shape[-1]) * matrix.dtype.bits % 32
    return {"disable_tma": not bulk, "coalesced_width": 1 if is_odd else None}
