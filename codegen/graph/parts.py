"""The primitives that move values along a row. They compute nothing, and have no C++.

They are typed as a choice among their sources is. compiler/lowering.py turns them into addresses.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen.formats.dtypes import Array
from codegen.graph.primitive import Primitive


def _moving(name: str) -> Primitive:
    def first(x: Any, *others: Any) -> Any:
        return x

    return Primitive(name, "{0}", first, first, integer="{0}", selects=True)


# SPREAD repeats a value that does not vary along a row, over the node's width.
PARTS = SLICE, CONCAT, INTERLEAVE, SPREAD = tuple(
    map(_moving, ("slice", "concat", "interleave", "spread"))
)


def arranged(
    primitive: Primitive, sources: Sequence[Array], start: int, step: int, width: int
) -> Array:
    """The sources have equally many rows. Each has its full width, except that of a SPREAD."""
    if primitive is SLICE:
        return sources[0][:, start::step][:, :width]
    if primitive is SPREAD:
        return np.broadcast_to(sources[0], (len(sources[0]), width))
    if primitive is CONCAT:
        return np.concatenate(sources, -1)
    return np.stack(sources, -1).reshape(len(sources[0]), width)
