"""The call of argsort."""

from collections.abc import Sequence
from typing import Any

from codegen.runtime.call import Op
from codegen.runtime.host import call_plan, outs_of


def argsort(
    op: Op,
    /,
    x: Any,
    axis: int = -1,
    descending: bool = False,
    *,
    out: Any = None,
    dtype: object = None,
) -> Any:
    def run(arrays: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
        return [call_plan(op, {"x": arrays[0], "descending": bool(descending)}, outs[0], dtype)]

    return op.along(axis, [x], outs_of(op, out), run)[0]


CALLS = {"argsort": argsort}
