"""The call of rotary embedding."""

from typing import Any

from codegen.runtime.call import Op
from codegen.runtime.host import call_plan


def rotate(op: Op, /, x: Any, cos: Any, sin: Any, *, out: Any = None, dtype: object = None) -> Any:
    """The tables broadcast to x's shape with the last axis halved."""
    return call_plan(op, {"x": x, "cos": cos, "sin": sin}, out, dtype)


CALLS = {"rope": rotate, "rope_interleaved": rotate}
